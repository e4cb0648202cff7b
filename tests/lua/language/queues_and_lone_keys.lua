-- `next` skips what a queue has removed, and a table's only small key takes no array. Neither may lose an entry.

local function count(t)
  local n = 0
  for _ in pairs(t) do n = n + 1 end
  return n
end

-- Keys of each type leave in the order in which they came, and some come back.
local objects = setmetatable({}, {__index = function(t, i) t[i] = {} return t[i] end})
for _, key in ipairs{
  function(i) return i end, function(i) return -i end, function(i) return "k" .. i end,
  function(i) return objects[i] end,
} do
  for _, width in ipairs{1, 7, 300} do
    local q = {}
    for i = 1, 3000 do
      q[key(i)] = i
      if i > width then q[key(i - width)] = nil end
      local _, first = next(q)
      assert(first > i - width)
      if i % 97 == 0 and i > width + 5 then
        q[key(i - width - 5)] = 0
        assert(count(q) == width + 1)
        q[key(i - width - 5)] = nil
        assert(count(q) == width)
      end
    end
  end
end

-- A dictionary too large for its header to count single entries.
do
  local set, size = {}, 70000
  for i = 1, size do set[-i] = i end
  for i = 1, size - 1 do
    set[-i] = nil
    assert(next(set) == -i - 1)
  end
  for _, i in ipairs{size - 1, 40001, 3, 1} do
    set[-i] = i
    assert(next(set) == -i)
  end
  assert(count(set) == 5)
end

-- Compiled code stores in a module's fields by their address.
do
  local module = {}
  function module.first() end
  module.second = 0
  local function set(value) module.first = value end
  for i = 1, 5000 do
    set(nil)
    assert(next(module) == "second")
    set(i)
    assert(next(module) == "first")
  end
end

-- A single element is found after a gap of any length.
for gap = 0, 300 do
  local t = {}
  for i = 1, 400 do t[i] = i end
  for i = 1, 399 do if i ~= gap + 1 then t[i] = nil end end
  assert(next(t) == gap + 1 and next(t, gap + 1) == 400 and next(t, 400) == nil)
end

-- Whatever their order, two small keys end up in the array, and so are visited in ascending order.
local function fill(a, b)
  local t = {}
  t[a] = a
  assert(t[a] == a and t[b] == nil and next(t) == a and next(t, a) == nil and #t == (a == 1 and 1 or 0))
  t[b] = b
  return t
end
for _ = 1, 4 do
  for a = 1, 31 do
    for b = 1, 31 do
      if a ~= b then
        local t, low, high = fill(a, b), math.min(a, b), math.max(a, b)
        assert(t[a] == a and t[b] == b and next(t) == low and next(t, low) == high and next(t, high) == nil)
      end
    end
  end
end

-- One store fills arrays backwards, among keys that never fit, and must still ask a metatable.
local function put(t, k, v) t[k] = v end
for round = 1, 300 do
  local t, n = {}, round % 40 + 1
  for i = n, 1, -1 do put(t, i, i % 3 == 0 and {i} or i + 0.5) end
  put(t, 1000, true)
  put(t, n + 1, "last")
  assert(#t == n + 1 and count(t) == n + 2 and t[1] == 1.5 and (n < 3 or t[3][1] == 3))
  put(t, n + 1, nil)
  assert(#t == n)
  if round > 290 then
    put(setmetatable(t, {__newindex = function() end}), n + 1, 0)
    assert(t[n + 1] == nil)
  end
end

local function bytes_each(key)
  local all = {}
  for i = 1, 5000 do all[i] = false end
  collectgarbage()
  local before = collectgarbage("count")
  for i = 1, #all do all[i] = {} all[i][key] = i end
  collectgarbage()
  return (collectgarbage("count") - before) * 1024 / #all
end
assert(bytes_each(31) < 1.2 * bytes_each(1000))
