-- A compiled loop with step 1 must not wrap around when its limit is the greatest integer.

local function count(rounds)
  local total = 0
  for _ = 1, rounds do
    for _ = math.maxinteger - 5, math.maxinteger do total = total + 1 end
  end
  return total
end

for _ = 1, 200 do assert(count(17) == 17 * 6) end
