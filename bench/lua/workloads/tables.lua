-- Tables as lists, queues and maps.
local workload, random = ...
local unpack = table.unpack or unpack

local function list_of(n, element)
  local list = {}
  for i = 1, n do list[i] = element(i) end
  return list
end

workload("sort-numbers", 50000, function(n)
  local list = list_of(n, function() return random(1000000) end)
  table.sort(list)
  return list[math.ceil(n / 2)]
end)

workload("sort-strings", 25000, function(n)
  local list = list_of(n, function() return "key" .. random(1000000) end)
  table.sort(list)
  return tonumber(list[math.ceil(n / 2)]:sub(4))
end)

workload("sort-records", 15000, function(n)
  local list = list_of(n, function() return { score = random(1000000) } end)
  table.sort(list, function(a, b) return a.score > b.score end)
  return list[math.ceil(n / 2)].score
end)

workload("stack", 200000, function(n)
  local stack, sum = {}, 0
  for i = 1, n do table.insert(stack, i) end
  while #stack > 0 do sum = sum + table.remove(stack) end
  return sum
end)

workload("insert-middle", 20000, function(n)
  local list, sum = list_of(100, function(i) return i end), 0
  for i = 1, n do
    table.insert(list, i % 100 + 1, i)
    sum = sum + table.remove(list, 1)
  end
  return sum
end)

workload("queue", 400000, function(n)
  local queue, first, last, sum = {}, 1, 0, 0
  for i = 1, n do
    last = last + 1
    queue[last] = i
    if last - first > 500 then
      sum, queue[first], first = sum + queue[first], nil, first + 1
    end
  end
  return sum
end)

workload("fill-backwards", 300000, function(n)
  local list, sum = {}, 0
  for i = n, 0, -1 do list[i] = i end
  for i = 0, n do sum = sum + list[i] end
  return sum
end)

workload("small-lists", 50000, function(n)
  local length = 0
  for i = 1, n do
    local list = {}
    for j = 1, i % 12 do list[#list + 1] = j end
    length = length + #list
  end
  return length
end)

workload("unpack", 200000, function(n)
  local sum = 0
  for i = 1, n do
    local a, _, c = unpack { i, 2, 3, 4 }
    sum = sum + a + c
  end
  return sum
end)

-- Inserts, finds and deletes keys of one kind.
local function map_workload(name, size, key)
  workload(name, size, function(n)
    local keys, map, sum = list_of(n, key), {}, 0
    for i = 1, n do map[keys[i]] = i end
    for _ = 1, 3 do
      for i = 1, n do sum = sum + map[keys[i]] end
    end
    for i = 1, n do map[keys[i]] = nil end
    return sum
  end)
end

map_workload("string-keys", 50000, function(i) return "key" .. i end)
map_workload("long-string-keys", 30000, function(i) return "a key that is far too long to be a short string " .. i end)
map_workload("sparse-keys", 100000, function() return random(1000000000) end)
map_workload("float-keys", 80000, function(i) return i + 0.5 end)
map_workload("table-keys", 80000, function() return {} end)
map_workload("mixed-keys", 50000, function(i)
  local kinds = { -i, i / 4, i % 2 == 0, print, function() return i end }
  return kinds[i % 5 + 1]
end)

workload("small-maps", 40000, function(n)
  local names, count = list_of(40, function(i) return "field" .. i end), 0
  for _ = 1, n do
    local map = {}
    for _ = 1, 5 do map[names[random(40)]] = true end
    if map.field7 then count = count + 1 end
  end
  return count
end)

workload("cache-churn", 150000, function(n)
  local names, cache, hits = list_of(5000, function(i) return "entry" .. i end), {}, 0
  for i = 1, n do
    cache[names[i % 5000 + 1]], cache[names[(i - 300) % 5000 + 1]] = i, nil
    if cache[names[i * 7 % 5000 + 1]] then hits = hits + 1 end
  end
  return hits
end)

workload("pairs", 600000, function(n)
  local map, sum = {}, 0
  for i = 1, 1000 do map["key" .. i] = i end
  for _ = 1, n / 1000 do
    for _, value in pairs(map) do sum = sum + value end
  end
  return sum
end)

workload("ipairs", 700000, function(n)
  local list, sum = list_of(100, function(i) return i end), 0
  for _ = 1, n / 100 do
    for i, value in ipairs(list) do sum = sum + i * value end
  end
  return sum
end)

workload("next", 400000, function(n)
  local record, sum = { a = 1, b = 2, c = 3, d = 4, e = 5, 6, 7, 8 }, 0
  for _ = 1, n / 8 do
    local key, value = next(record)
    while key do sum, key, value = sum + value, next(record, key) end
  end
  return sum
end)

workload("deep-copy", 10000, function(n)
  local function copy(value)
    if type(value) ~= "table" then return value end
    local result = {}
    for key, item in pairs(value) do result[key] = copy(item) end
    return result
  end
  local settings = { name = "x", size = { width = 1, height = 2 }, tags = { "a", "b", "c" }, on = true }
  for _ = 1, n do
    settings = copy(settings)
    settings.size.width = settings.size.width + 1
  end
  return settings.size.width
end)
