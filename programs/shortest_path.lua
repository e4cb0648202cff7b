-- Dijkstra's algorithm across hilly ground, with a binary heap of records.
local scale = tonumber(arg[1]) or 1
local size = math.ceil(550 * math.sqrt(scale))

local function push(heap, entry)
  local i = #heap + 1
  while i > 1 and heap[i // 2].cost > entry.cost do
    heap[i] = heap[i // 2]
    i = i // 2
  end
  heap[i] = entry
end

local function pop(heap)
  local top, last = heap[1], table.remove(heap)
  local count, i = #heap, 1
  while 2 * i <= count do
    local child = 2 * i
    if child < count and heap[child + 1].cost < heap[child].cost then child = child + 1 end
    if heap[child].cost >= last.cost then break end
    heap[i], i = heap[child], child
  end
  if count > 0 then heap[i] = last end
  return top
end

local seen = {}
for y = 1, size do
  seen[y] = {}
  for x = 1, size do seen[y][x] = false end
end

local heap = {}
local function reach(x, y, cost)
  if seen[y] and seen[y][x] == false then
    seen[y][x] = true
    push(heap, { x = x, y = y, cost = cost + 1 + (x * 7 ~ y * 13) % 9 })
  end
end

reach(1, 1, 0)
repeat
  local at = pop(heap)
  reach(at.x + 1, at.y, at.cost)
  reach(at.x - 1, at.y, at.cost)
  reach(at.x, at.y + 1, at.cost)
  reach(at.x, at.y - 1, at.cost)
  local arrived = at.x == size and at.y == size
  if arrived then print(("the cheapest way across %d by %d costs %d"):format(size, size, at.cost)) end
until arrived
