-- Random walks: coin flips become selects, and `lower-selects` gives the float ones as few branches as it can.
local scale = tonumber(arg[1]) or 1
local steps = math.ceil(3000000 * scale)

-- These need the 64-bit integers of Lua 5.4.
local MULTIPLIER <const>, INCREMENT <const> = 6364136223846793005, 1442695040888963407
local function advance(seed) return seed * MULTIPLIER + INCREMENT end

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
    x = heads and x + 0.25 or x * 0.5
    y = heads and y * 0.75 or y - 1.0
  end
  return x, y
end

-- The second choice needs the first, so they cannot share a branch.
local function gamble()
  local seed, purse, stakes = 3, 0.0, {}
  for i = 1, 8 do stakes[i] = 0.0 end
  for i = 1, steps do
    seed = advance(seed)
    local heads = seed < 0
    local stake = heads and purse * 0.125 or purse * 0.25
    stakes[i % 8 + 1] = stake
    purse = heads and stake + 1.0 or purse - stake
  end
  return purse, stakes[1]
end

print("farthest", farthest_from_home())
print("drift", ("%.6f %.6f"):format(drift()))
print("purse", ("%.6f %.6f"):format(gamble()))
