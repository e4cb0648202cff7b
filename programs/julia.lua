-- Draws a Julia set: float arithmetic in a loop with an early exit.
local scale = tonumber(arg[1]) or 1
local columns, rows, samples = 64, 20, math.ceil(22 * math.sqrt(scale))
local shades, max_steps = " .:-=+*#%@", 200

local function escape_time(x, y)
  for step = 1, max_steps do
    x, y = x * x - y * y - 0.8, 2 * x * y + 0.156
    if x * x + y * y > 4 then return step end
  end
  return max_steps
end

-- Each character is the average of a square of samples.
local function shade(column, row)
  local total = 0
  for i = 0, samples - 1 do
    for j = 0, samples - 1 do
      total = total + escape_time((column + i / samples) / columns * 3.2 - 1.6, (row + j / samples) / rows * 1.8 - 0.9)
    end
  end
  local index = 1 + math.floor(total * (#shades - 1) / (samples * samples * max_steps))
  return shades:sub(index, index)
end

for row = 0, rows - 1 do
  local line = {}
  for column = 0, columns - 1 do
    line[#line + 1] = shade(column, row)
  end
  print("|" .. table.concat(line) .. "|")
end
