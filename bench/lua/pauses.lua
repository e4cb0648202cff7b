-- Prints the collector's pauses, in seconds, as a program with a large live heap sees them.
--
-- The program works in steps of a few microseconds. A step that takes much longer was paused.
local live_kib = tonumber(...) * 1024
local SHORTEST_PAUSE = 1e-4
local BRANCHING = 1000

local function record(id) return { id = id, name = "record " .. id, tags = { id, id + 1 } } end

local groups, count = {}, 0
local function grow()
  while collectgarbage("count") < live_kib do
    local group = {}
    for i = 1, BRANCHING do group[i] = record(count + i) end
    groups[#groups + 1], count = group, count + BRANCHING
  end
end
for _ = 1, 2 do
  grow()
  collectgarbage()
end

-- Every record is replaced twice, so the old generation has to be collected as well.
local clock, pauses = os.clock, {}
local id, last = count, clock()
for _ = 1, 2 do
  for _, group in ipairs(groups) do
    for i = 1, BRANCHING do
      id = id + 1
      group[i] = record(id)
      if i % 20 == 0 then
        local now = clock()
        if now - last >= SHORTEST_PAUSE then pauses[#pauses + 1] = now - last end
        last = now
      end
    end
  end
end
print(table.concat(pauses, "\n"))
