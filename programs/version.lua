-- Windows that usually fit their array, and otherwise stop at its end marker: work for `version`.
local scale = tonumber(arg[1]) or 1

local END = -1

-- Near the end of the data a window reaches past the arrays, so a check of the whole range fails.
local function mismatch(data, first, pattern, mask, width)
  local bits = 0
  for i = 1, width do
    local word = data[first + i]
    if word == END then break end
    bits = bits + ((word ~ pattern[i]) & mask[i])
  end
  return bits
end

local data, pattern, mask = {}, {}, {}
for i = 1, 2000 do data[i] = i * 7919 % 251 end
data[#data + 1] = END
for i = 1, 64 do pattern[i], mask[i] = i * 31 % 256, 255 >> i % 4 end

local total = 0
for _ = 1, 300 * scale do
  for first = 0, 1999 do total = total + mismatch(data, first, pattern, mask, #pattern) end
end
print(total)
