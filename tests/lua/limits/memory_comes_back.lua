-- Habits of long-lived programs, none of which may make the heap grow with time.

local function kilobytes()
  collectgarbage()
  return collectgarbage("count")
end

-- Checks that `work` leaves at most `allowed` kilobytes more alive, counting what it returns.
local function keeps_at_most(allowed, name, work)
  local before = kilobytes()
  local result = work()
  local growth = kilobytes() - before
  assert(growth <= allowed, ("%s kept %d KB"):format(name, growth // 1))
  return result
end

keeps_at_most(200, "reading unset globals", function()
  for i = 1, 30000 do assert(load("return unset" .. i)() == nil) end
end)

keeps_at_most(200, "setting and clearing globals", function()
  for i = 1, 30000 do assert(load(("g%d = 1 local v = g%d g%d = nil return v"):format(i, i, i))() == 1) end
end)

keeps_at_most(200, "missing members of a class", function()
  local class = {}
  class.__index = class
  local object = setmetatable({}, class)
  for i = 1, 30000 do
    assert(load("return (...).missing" .. i)(object) == nil)
    if i % 100 == 0 then class["method" .. i] = i end
  end
  -- Names that were watched while absent, or refused, are still found once they are there.
  local read = load("local o = ... return o.missing1, o.missing30000")
  for _ = 1, 1000 do assert(read(object) == nil) end
  class.missing1, class.missing30000 = 1, 2
  assert(select(2, read(object)) == 2 and read(object) == 1)
  return object
end)

local function filled(count)
  local array = {}
  for i = 1, count do array[i] = i end
  return array
end

local stack = keeps_at_most(20, "an array emptied from its end", function()
  local array = filled(100000)
  for i = #array, 11, -1 do array[i] = nil end
  return array
end)
assert(#stack == 10 and stack[10] == 10 and stack[11] == nil)

keeps_at_most(20, "an array emptied from its start", function()
  local array = filled(100000)
  for i = 1, #array do array[i] = nil end
  return array
end)

-- An array may shrink under a traversal, a hot loop or a constructor.
local array, visited = filled(1000), 0
array.name = "last"
local key = next(array)
while key do
  array[key], visited = nil, visited + 1
  if key == 1000 then collectgarbage() end
  key = next(array, key)
end
assert(visited == 1001)

array = filled(3000)
for i = 1, 30000 do
  array[1] = array[1] + 1
  if i == 20000 then
    for j = #array, 2, -1 do array[j] = nil end
    collectgarbage()
  end
end
assert(array[1] == 30001 and #array == 1)

array = load("return {collectgarbage()," .. ("7,"):rep(999) .. "}")()
assert(#array == 1000 and array[1000] == 7)

-- Stepping once a frame keeps up with the garbage, whether or not the collector also runs by itself.
for _, mode in ipairs {"generational", "incremental"} do
  for _, state in ipairs {"stop", "restart"} do
    for _, step in ipairs {0, 1} do
      collectgarbage(mode)
      collectgarbage(state)
      local start, entities = kilobytes(), {}
      for frame = 1, 150 do
        for i = 1, 3000 do entities[i] = {x = frame, y = i} end
        collectgarbage("step", step)
        assert(collectgarbage("count") < start + 12000, ("%s %s %d"):format(mode, state, step))
      end
    end
  end
end

-- Steps alone find old garbage.
collectgarbage("generational")
local weak = setmetatable({{}}, {__mode = "v"})
do
  local old <const> = weak[1]
  collectgarbage()
end
for _ = 1, 1000 do collectgarbage("step") end
assert(weak[1] == nil)
