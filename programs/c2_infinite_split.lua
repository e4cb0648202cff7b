-- The loop nest on which HotSpot's C2 split one load for ever (JDK-8287284).
-- docs/c2-infinite-split.md follows it through the optimizer, with and without the progress rule.
local scale = tonumber(arg[1]) or 1
local cnt

local function run()
  local j = 0
  repeat
    j = cnt
    local k = 0
    while k < 20000 do
      cnt = cnt + 2
      k = k + 1
    end
    j = j + 1
  until j >= 10
end

-- The original test, repeated so that it lasts until `run` has been compiled.
for _ = 1, math.max(1, 300 * scale) do
  cnt = 1
  for _ = 1, 10 do
    run()
  end
end
print(cnt)
