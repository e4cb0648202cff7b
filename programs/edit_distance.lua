-- The edit distance between two strands of DNA: string bytes and dynamic programming.
local scale = tonumber(arg[1]) or 1
local length = math.ceil(2200 * math.sqrt(scale))

local function strand(seed)
  local bases = {}
  for i = 1, length do
    seed = seed * 48271 % 2147483647
    local base = seed % 4 + 1
    bases[i] = ("ACGT"):sub(base, base)
  end
  return table.concat(bases)
end

local function distance(a, b)
  local previous, current = {}, {}
  for j = 0, #b do
    previous[j] = j
  end
  for i = 1, #a do
    current[0] = i
    for j = 1, #b do
      local change = a:byte(i) == b:byte(j) and 0 or 1
      current[j] = math.min(previous[j] + 1, current[j - 1] + 1, previous[j - 1] + change)
    end
    previous, current = current, previous
  end
  return previous[#b]
end

print(("%d edits turn one strand of %d bases into the other"):format(distance(strand(1), strand(2)), length))
