-- What Lua 5.1 and LuaJIT do not have.
local workload = ...

workload("integer-bits", 600000, function(n)
  local state, sum = 88172645463325252, 0
  for _ = 1, n do
    state = state ~ state << 13
    state = state ~ state >> 7
    state = state ~ state << 17
    sum = sum + (state & 0xffff) // 3
  end
  return sum
end)

workload("pack", 50000, function(n)
  local sum = 0
  for i = 1, n do
    local id, weight, name = string.unpack("<i4ds1", string.pack("<i4ds1", i, i / 2, "name"))
    sum = sum + id + weight + #name
  end
  return sum
end)

workload("utf8", 12000, function(n)
  local text, sum = ("naïve café, 東京 🌙 "):rep(n), 0
  for _, code in utf8.codes(text) do sum = sum + #utf8.char(code) end
  return sum + utf8.len(text) + utf8.codepoint(text, utf8.offset(text, n))
end)

workload("table-pack-move", 50000, function(n)
  local window, sum = table.pack(table.unpack({}, 1, 32)), 0
  for i = 1, n do
    table.move(window, 1, 31, 2)
    window[1] = i
    sum = sum + table.pack(table.unpack(window, 1, 4)).n
  end
  return sum
end)

workload("close", 300000, function(n)
  local closed = 0
  local resource = setmetatable({}, { __close = function() closed = closed + 1 end })
  for _ = 1, n do
    local _ <close> = resource
  end
  return closed
end)

workload("finalizers", 60000, function(n)
  local finalized = 0
  local meta = { __gc = function() finalized = finalized + 1 end }
  for _ = 1, n do setmetatable({}, meta) end
  collectgarbage()
  return math.min(finalized, n - 1)
end)
