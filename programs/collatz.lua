-- Finds the longest Collatz chain: integer arithmetic and an unpredictable branch.
local scale = tonumber(arg[1]) or 1
local limit = math.ceil(200000 * scale)

local function chain_length(n)
  local length = 1
  while n ~= 1 do
    if n % 2 == 0 then
      n = n // 2
    else
      n = 3 * n + 1
    end
    length = length + 1
  end
  return length
end

local best_start, best_length = 1, 1
for start = 2, limit do
  local length = chain_length(start)
  if length > best_length then
    best_start, best_length = start, length
  end
end
print(("up to %d, the longest chain starts at %d and has %d terms"):format(limit, best_start, best_length))
