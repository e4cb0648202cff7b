-- Turns points by a 3x3 matrix, in loops of three iterations: work for `unroll`.
local scale = tonumber(arg[1]) or 1

local function transform(matrix, from, to)
  for row = 1, 3 do
    local sum = 0.0
    for column = 1, 3 do
      sum = sum + matrix[(row - 1) * 3 + column] * from[column]
    end
    to[row] = sum
  end
end

local rotation = { 0.36, 0.48, -0.8, -0.8, 0.6, 0.0, 0.48, 0.64, 0.6 }
local points, turned = {}, {}
for i = 1, 100 do
  points[i], turned[i] = { i / 10, 1.0, -i / 20 }, { 0.0, 0.0, 0.0 }
end

for _ = 1, 30000 * scale do
  for i = 1, #points do transform(rotation, points[i], turned[i]) end
  points, turned = turned, points
end
print(("%.4f %.4f %.4f"):format(table.unpack(points[#points])))
