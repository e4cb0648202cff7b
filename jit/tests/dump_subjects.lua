-- The functions that `dumps.rs` mutates. Each takes a count, an array and further values, and has no
-- upvalue but `_ENV`. Between them they use every kind of instruction that the lifter treats specially.

return {
  function(n, t)
    local sum, last = 0, 0.5
    for i = 1, n do
      for j = #t, 1, -2 do sum = sum + t[j] * i end
      if i % 3 == 0 then last = i / 2 end
    end
    for x = 0.5, 3 do last = last + x end
    return sum, last
  end,
  function(n, t)
    local keys, sum = "", 0
    for _ = 1, n do
      for k, v in pairs({ 1, 2, a = n, b = 4 }) do keys, sum = k .. "", sum + v end
      for i, v in ipairs(t) do
        if i > 5 then break end
        sum = sum + v
      end
    end
    for k in next, t do sum = sum + k end
    return keys, sum
  end,
  function(n)
    local a, b = 1, 2
    local function first(x) a = a + x return b end
    local function second(x) return function() b = b + x + a return a end end
    for i = 1, n do
      local c = i
      local function third() c = c + 1 return c end
      a = first(i) + second(c)() + third() + a + c
      b = b % 1000
    end
    return a, b
  end,
  function(n, t, ...)
    local function rest(_, ...) return ... end
    local count, list = 0, nil
    for i = 1, n do
      list = { i, n, rest(...) }
      count = count + select("#", rest(i, ...)) + #list + #{ i, t[1], 3 }
    end
    return count, table.unpack(list)
  end,
  function(n)
    local function new(x, mt) return setmetatable({ x = x }, mt or { __index = string }) end
    local sum, object = 0, nil
    for i = 1, n do
      local mt = { __index = math }
      object = new(i, i % 4 == 0 and mt)
      object.y = object.pi or 1
      sum = sum + object.x + object.y + #("ab"):rep(2)
    end
    return sum, getmetatable(object).__index == math
  end,
  function(n)
    local closed, caught = 0, 0
    local resource = setmetatable({}, { __close = function() closed = closed + 1 end })
    local function work(i, ...)
      local _ <close> = resource
      if i % 5 == 0 then error(i) end
      return i, ...
    end
    for i = 1, n do
      local ok, value = pcall(work, i, n)
      if not ok then caught = caught + value end
      for _ in next, { 1 }, nil, resource do caught = caught + 1 end
    end
    return closed, caught
  end,
  function(n, t)
    local i, x, text = 0, 1, ""
    ::again::
    i = i + 1
    while x < 50 and t[1] ~= nil do x = x * 3 + i end
    repeat x = x // 2 until x < 10 or not t
    if x & 1 == 0 then goto even end
    text = text:sub(-4) .. x .. ","
    ::even::
    t[i % 4 + 1] = -x ~ i
    if i < n then goto again end
    return text, x, t[2]
  end,
}
