-- Keeps many shallow coroutines suspended at once. The argument is how many.

local count = tonumber((...)) or 5000

local function counter(n)
  while true do n = n + coroutine.yield(n) end
end

local threads = {}
for i = 1, count do
  threads[i] = coroutine.create(counter)
  coroutine.resume(threads[i], i)
end
for round = 1, 3 do
  for i = 1, count do assert(select(2, coroutine.resume(threads[i], 1)) == i + round) end
end
collectgarbage()
-- PUC Lua takes 1.1 KB for each.
assert(collectgarbage("count") < 200 + 2.2 * count)
