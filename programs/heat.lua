-- Heat spreads through a plate: a float stencil over two grids.
local scale = tonumber(arg[1]) or 1
local size, steps = 120, math.ceil(1200 * scale)

local function new_plate()
  local plate = {}
  for y = 1, size do
    local row = {}
    for x = 1, size do
      row[x] = x == 1 and 100.0 or 0.0 -- the left edge is kept hot
    end
    plate[y] = row
  end
  return plate
end

local function diffuse(from, to)
  for y = 2, size - 1 do
    local above, row, below, result = from[y - 1], from[y], from[y + 1], to[y]
    for x = 2, size - 1 do
      result[x] = (above[x] + below[x] + row[x - 1] + row[x + 1]) * 0.25
    end
  end
end

local plate, spare = new_plate(), new_plate()
for _ = 1, steps do
  diffuse(plate, spare)
  plate, spare = spare, plate
end

for x = 2, 20, 6 do
  print(("column %2d: %9.6f degrees"):format(x, plate[60][x]))
end
