-- Coroutines whose own code is compiled, and makes real calls between its yields.
local wrap, yield = coroutine.wrap, coroutine.yield

local function work(x)
  for i = 1, 12 do x = (x * 31 + i) % 1009 end
  return #("%d"):format(x) + x
end

local function digest(generator, ...)
  local hash = 0
  for v in generator, ... do hash = (hash * 33 + v) % 1000003 end
  return hash
end

do -- Recursion, with a yield at every level.
  local function tree(depth) return depth > 0 and { left = tree(depth - 1), right = tree(depth - 1), value = depth } end
  local function walk(node)
    if not node then return 0 end
    local below = walk(node.left)
    yield(work(node.value + below))
    return below + 1 + walk(node.right)
  end
  print(digest(wrap(function() walk(tree(11)) end)))
end

do -- Temporaries, varargs, tail calls and nested loops wait across a yield.
  local function relay(...) return yield(...) end
  local function tail(x, ...) if x % 3 == 0 then return relay(work(x), ...) end return (relay(x)) end
  local co = wrap(function(...)
    local sum = 0
    for i = 1, 40 do
      for j = 60, 1, -2 do
        for k, v in ipairs { i, j } do
          sum = sum + work(i) * (1 + tail(v + k, ...)) + select("#", ...)
          if j == 30 and i % 7 == 0 then goto next_row end
        end
      end
      ::next_row::
    end
    return nil, sum
  end)
  local count, v, sum = 0, co("a", "b")
  while v do count = count + 1 v, sum = co(count < 2000 and count % 5 or 0.5) end
  print(count, sum)
end

do -- A helper that is compiled first, and then used with and without yields, also where none may happen.
  local function each(t, f) local n = 0 for i = 1, #t do n = n + work(i) f(t[i]) end return n end
  local t, sum = {}, 0
  for i = 1, 50 do t[i] = i end
  local function add(v) sum = sum + v end
  for round = 1, 60 do
    each(t, add)
    if round > 20 then sum = sum + digest(wrap(function() each(t, yield) end)) end
    if round > 40 then sum = sum + digest(wrap(function() each(t, function(v) if v % 10 == 0 then yield(v) end end) end)) end
  end
  print(sum, pcall(each, t, yield))
  print(pcall(wrap(function() table.sort({ 1, 2 }, function() each(t, yield) end) end)))
end

do -- The frames that were parked are all there.
  local function inner(i) local doubled = 2 * work(i) yield(doubled) return doubled end
  local function outer(i) return inner(i) end
  local co = coroutine.create(function() for i = 1, 3000 do assert(pcall(function() return (outer(i)) end)) end end)
  for _ = 1, 2500 do coroutine.resume(co) end
  for level = 1, 4 do
    local info = debug.getinfo(co, level, "lt")
    print(info.currentline, info.istailcall)
  end
  print(debug.getlocal(co, 1, 2))
end

do -- Yields from metamethods cannot be parked.
  local proxy = setmetatable({}, { __index = function(_, key) return yield(key) or key end })
  print(digest(wrap(function() local sum = 0 for i = 1, 2000 do sum = sum + proxy[work(sum % 100)] end end)))
end
