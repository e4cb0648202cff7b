-- Random walks: coin flips become selects, and `lower-selects` gives the float ones as few branches as it can.
local scale = tonumber(arg[1]) or 1
local steps = math.ceil(3000000 * scale)

local function advance(seed)
  return seed * 6364136223846793005 + 1442695040888963407
end

-- Integer choices stay conditional moves, so there is no branch to mispredict.
local function farthest_from_home()
  local seed, position, farthest = 1, 0, 0
  for _ = 1, steps do
    seed = advance(seed)
    position = position + (seed < 0 and 1 or -1)
    farthest = math.max(farthest, math.abs(position))
  end
  return farthest
end

-- The two choices are independent, so one branch serves both.
local function drift()
  local seed, x, y = 2, 0.0, 0.0
  for _ = 1, steps do
    seed = advance(seed)
    local heads = seed < 0
    x = x + (heads and 0.25 or -0.125)
    y = y + (heads and -0.5 or 0.75)
  end
  return x, y
end

-- The second choice needs the first, so they cannot share a branch.
local function gamble()
  local seed, purse = 3, 0.0
  for _ = 1, steps do
    seed = advance(seed)
    local heads = seed < 0
    local stake = heads and 1.5 or 0.5
    local winnings = stake * 0.75 + purse * 1e-9
    purse = purse + (heads and winnings or -1.0)
  end
  return purse
end

print("farthest", farthest_from_home())
print("drift", drift())
print("purse", ("%.3f"):format(gamble()))
