-- Follows a flight log: `distribute` splits the running position from the headings, which can then be vectorized.
local scale = tonumber(arg[1]) or 1
local readings, flights = 500, math.ceil(20000 * scale)

local function series(f)
  local values = {}
  for i = 1, readings do values[i] = f(i) end
  return values
end

local function zero() return 0.0 end
local east = series(function(i) return 200.0 + i % 17 end)
local north = series(function(i) return 30.0 - i % 41 end)
local position, heading_east, heading_north = series(zero), series(zero), series(zero)

local function follow(wind)
  local travelled = 0.0
  for i = 1, readings do
    local x, y = east[i] + wind, north[i]
    travelled = travelled + x -- these two need the iteration before
    position[i] = travelled
    local speed = math.sqrt(x * x + y * y) -- these three do not
    heading_east[i] = x / speed
    heading_north[i] = y / speed
  end
end

local total = 0.0
for flight = 1, flights do
  follow(flight % 50 - 25.0)
  total = total + position[readings] * heading_east[flight % readings + 1]
end
print(("total %.3f, last heading %.6f %.6f"):format(total, heading_east[readings], heading_north[readings]))
