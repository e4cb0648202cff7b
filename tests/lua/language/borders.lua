-- `#` of a table with holes is the border that PUC Lua finds, in every tier.

local function stored(...)
  local t = {}
  for _, key in ipairs {...} do t[key] = true end
  return t
end

local function without(t, ...)
  for _, key in ipairs {...} do t[key] = nil end
  return t
end

local function appended(count)
  local t = {}
  for key = 1, count do t[key] = key end
  return t
end

local function listed(...) return {...} end

for _ = 1, 2000 do
  assert(#stored(2) == 0 and #stored(31) == 0 and #stored(2, 3) == 0)
  assert(#stored(1, 3) == 1 and #stored(1, 2, 5) == 2 and #stored(1, 2, 3, 8) == 3)
  assert(#stored(1, 2, 4) == 4 and #stored(4, 2, 1) == 4 and #stored(3, 2, 1) == 3)

  assert(#without(appended(4), 2) == 4 and #without(appended(5), 4) == 3)
  assert(#without(appended(6), 2, 4) == 1 and #without(appended(100), 1) == 100)

  assert(#{nil, 2} == 2 and #{1, nil, nil, nil, 5} == 5 and #listed(nil, nil, 3) == 3)
  assert(#without({1, 2, 3, 4, 5}, 4) == 5 and #without(listed(1, 2, 3, 4, 5), 4) == 5)
  assert(#table.pack(nil, nil, nil, nil, 5) == 5)

  local one = {1}
  one[3] = 3
  assert(#one == 1)
end

-- Whatever was done to a table, the answer is a border.
math.randomseed(1)
for _ = 1, 2000 do
  local t, size = math.random(2) == 1 and {} or {1, nil, 3}, 1 << math.random(8)
  for _ = 1, 2 * size do
    t[math.random(size)] = math.random(4) > 1 or nil
    local border = #t
    assert((border == 0 or t[border]) and t[border + 1] == nil)
  end
end
