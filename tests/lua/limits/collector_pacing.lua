-- The heap stays in proportion to what is live, by as much as the collector's parameters say.

-- The highest size in kilobytes while `work` is called so many times.
local function peak(times, work)
  collectgarbage()
  local highest = 0
  for i = 1, times do
    work(i)
    if i % 64 == 0 then highest = math.max(highest, collectgarbage("count")) end
  end
  return highest
end

local finalizable, cache = { __gc = function() end }, setmetatable({}, { __mode = "k" })

-- The minor multiplier sets how much garbage may wait for a minor collection. This comes first, since
-- the nursery of a larger heap also depends on how quick the machine is.
local function waiting(multiplier)
  collectgarbage("generational", multiplier, 100)
  local highest = peak(4000, function(i) cache[1] = { i } end)
  collectgarbage()
  return highest - collectgarbage("count")
end
assert(waiting(1) < waiting(100) / 3)
collectgarbage("generational", 20, 100)

assert(peak(20000, function(i) cache[1] = { i } end) < 200)
assert(peak(10000, function() setmetatable({ ("x"):rep(5000) }, finalizable) end) < 8000)
assert(peak(100000, function(i) cache[{}] = { i } end) < 8000)

-- Arrays that are kept after they have been emptied do not count as live with the size that they had.
local emptied = {}
assert(peak(1024, function(i)
  local array = {}
  for k = 1, 5000 do array[k] = k end
  for k = 5000, 1, -1 do array[k] = nil end
  emptied[i] = array
end) < 8000)

-- Each record lives long enough to become old.
local COUNT <const> = 60000
local records = {}
local function replace(i) records[i % COUNT + 1] = { i, i, i, i, i, i } end
for i = 1, COUNT do replace(i) end
collectgarbage()
local live = collectgarbage("count")

local function growth(...)
  collectgarbage(...)
  return peak(5 * COUNT, replace) / live
end
assert(growth("generational", 1, 100) < 2.8)
assert(growth("generational", 1, 25) < 2)
assert(growth("generational", 1, 300) > 3.5)
assert(growth("incremental", 120) < 2)
assert(growth("incremental", 400) > 3)
