-- The collector: garbage, long-lived data, weak tables and finalizers.
local workload, random = ...

workload("short-lived", 150000, function(n)
  local recent = {}
  for i = 1, n do recent[i % 64 + 1] = { id = i, position = { i, i } } end
  return #recent
end)

workload("long-lived", 30000, function(n)
  local records, sum = {}, 0
  for i = 1, n do records[i] = { id = i, name = "record" .. i, links = {} } end
  for i = 1, 2 * n do
    local record = records[random(n)]
    record.links = { records[random(n)], i }
    sum = sum + record.links[1].id
  end
  return sum
end)

workload("linked-list", 150000, function(n)
  local list, sum = nil, 0
  for i = 1, n do list = { value = i, next = list } end
  while list do sum, list = sum + list.value, list.next end
  return sum
end)

workload("large-strings", 8000, function(n)
  local block, length = ("x"):rep(30000), 0
  for i = 1, n do length = length + #(block .. i) end
  return length
end)

workload("weak-values", 100000, function(n)
  local cache, kept, sum = setmetatable({}, { __mode = "v" }), {}, 0
  for i = 1, n do
    local key = random(20000) * 3
    local entry = cache[key] or { key = key }
    cache[key], kept[i % 100], sum = entry, entry, sum + entry.key
  end
  return sum
end)

workload("weak-keys", 60000, function(n)
  local notes, kept, sum = setmetatable({}, { __mode = "k" }), {}, 0
  for i = 1, n do
    local object = {}
    notes[object], kept[i % 1000] = { size = i }, object
    sum = sum + notes[object].size
  end
  return sum
end)
