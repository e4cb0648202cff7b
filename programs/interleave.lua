-- Follows the logistic map from many growth rates, each step waiting for the last: work for `interleave`.
local scale = tonumber(arg[1]) or 1

local function count_high(rates)
  local high = 0
  for step = 1, rates do
    local rate, x = 3 + step / rates, 0.25
    for _ = 1, 1000 do
      x = rate * x * (1 - x)
    end
    if x > 0.5 then high = high + 1 end
  end
  return high
end

print(count_high(math.floor(80000 * scale)))
