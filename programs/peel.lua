-- Weighted sums that start as the integer 0 and go on as floats: work for `peel`.
local scale = tonumber(arg[1]) or 1

local function score(weights, features)
  local sum = 0
  for i = 1, #weights do
    sum = sum + weights[i] * features[i]
  end
  return sum
end

local weights, samples = {}, {}
for i = 1, 24 do weights[i] = (i % 5 - 2) / 4 end
for s = 1, 200 do
  local features = {}
  for i = 1, #weights do features[i] = (s * i % 17) / 8 end
  samples[s] = features
end

local accepted = 0
for round = 1, 12000 * scale do
  local threshold = round % 7 / 4
  for s = 1, #samples do
    if score(weights, samples[s]) > threshold then accepted = accepted + 1 end
  end
end
print(accepted)
