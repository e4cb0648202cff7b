-- An array that holds only one boolean while its loops get hot, then the other, and then something else.
local function count(flags)
  local set = 0
  for i = 1, #flags do
    if flags[i] then set = set + 1 end
  end
  return set
end

local function strike(flags, step, value)
  for i = step, #flags, step do flags[i] = value end
end

for _, first in ipairs { true, false } do
  local flags = { first, first }
  for i = 3, 500 do flags[i] = first end
  for _, value in ipairs { first, not first, first, 0, false, "set" } do
    local total = 0
    for round = 1, 60 do
      strike(flags, round % 7 + 2, value)
      total = total + count(flags)
    end
    print(total, flags[1], flags[2], flags[499], flags[501])
  end
end
