-- The long-run behaviour of a random walk on a ring, by matrix multiplication.
local scale = tonumber(arg[1]) or 1
local size, steps = 100, math.ceil(60 * scale)

local function new_matrix(entry)
  local matrix = {}
  for i = 1, size do
    matrix[i] = {}
    for j = 1, size do
      matrix[i][j] = entry(i, j)
    end
  end
  return matrix
end

local function multiply(a, b)
  local product = new_matrix(function() return 0.0 end)
  for i = 1, size do
    local row = product[i]
    for k = 1, size do
      local factor, other = a[i][k], b[k]
      for j = 1, size do
        row[j] = row[j] + factor * other[j]
      end
    end
  end
  return product
end

local chances = { [0] = 0.2, [1] = 0.5, [size - 1] = 0.3 } -- stay, step forward, step back
local step = new_matrix(function(i, j) return chances[(j - i) % size] or 0.0 end)

local walk = step
for _ = 2, steps do
  walk = multiply(walk, step)
end
for j = 1, 5 do
  print(("chance of ending at %d: %.10f"):format(j, walk[1][j]))
end
