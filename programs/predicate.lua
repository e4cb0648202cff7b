-- A checksum over windows of a grid whose accessor checks its arguments: work for `predicate`.
local scale = tonumber(arg[1]) or 1

local Grid = {}
Grid.__index = Grid

function Grid.new(width, height)
  local cells = {}
  for i = 1, width * height do cells[i] = i * 7919 % 251 end
  return setmetatable({ width = width, height = height, cells = cells }, Grid)
end

function Grid:get(x, y)
  if x < 1 or x > self.width then error("column out of range") end
  if y < 1 or y > self.height then error("row out of range") end
  return self.cells[(y - 1) * self.width + x]
end

local function edges(grid, y)
  local total = 0
  for x = 2, grid.width - 1 do
    total = total + (grid:get(x - 1, y) ~ grid:get(x + 1, y)) + (grid:get(x, y - 1) ~ grid:get(x, y + 1))
  end
  return total
end

local grid, total = Grid.new(200, 50), 0
for _ = 1, 600 * scale do
  for y = 2, grid.height - 1 do total = total + edges(grid, y) end
end
print(total)
