-- Loads functions that are each hot for a moment, and checks that they leave nothing behind.
-- The argument is how many.

local count = tonumber((...)) or 200

local function churn(first, last)
  for i = first, last do
    local f = load("local t = {key" .. i .. " = 0} for i = 1, 2000 do t.key" .. i .. " = i end return t")
    assert(f()["key" .. i] == 2000)
  end
  collectgarbage()
  collectgarbage()
  return collectgarbage("count")
end

local early = churn(1, count // 10)
assert(churn(count // 10 + 1, count) < early + 32)
