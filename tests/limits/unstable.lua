-- Guesses that keep turning out wrong. The argument is the number of rounds.

local rounds = tonumber((...))

local values = {1, 2.5, "3", setmetatable({}, {__add = function(_, n) return n end})}
local objects = {}
for i = 1, 100 do objects[i] = {["key" .. i] = true, x = i} end

local function work(round)
  local sum = 0
  for i = 1, 200 do
    sum = sum + (values[(round + i // 150) % 4 + 1] + 1) + objects[(round + i // 150) % 100 + 1].x + step(i)
  end
  return sum
end

for round = 1, rounds do
  step = function(i) return i + round end
  if round % 7 == 0 then _G["global" .. round] = true end
  if round % 11 == 0 then setmetatable(_G, {}) end
  assert(work(round) > 200 * round)
end
