-- Lists whose length varies keep their values and their count through calls, returns, `select`,
-- `table.pack` and `table.unpack`, also when they outgrow all that a hot function has seen.
local source = {1, nil, "x", 2.5, false, nil, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20}
local function take(n) return table.unpack(source, 1, n) end
local function unless_empty(first, ...)
  if first == nil then return nil end
  return first, ...
end
local function rest(_, _, ...) return ... end
local function repack(...)
  local packed = table.pack(...)
  return table.unpack(packed, 1, packed.n)
end
local function describe(...)
  local parts = {}
  for i = 1, select("#", ...) do parts[i] = tostring((select(i, ...))) end
  return select("#", ...) .. ":" .. table.concat(parts, ",")
end
local function all(n)
  return describe(unless_empty(take(n))) .. " " .. describe(rest(take(n))) .. " " .. describe(0, repack(take(n)))
    .. " " .. describe(select(3, 0, take(n))) .. " " .. table.pack(take(n)).n
end
local first = {}
for round = 1, 3000 do
  local n = round % 4
  local text = all(n)
  first[n] = first[n] or text
  assert(text == first[n], text)
end
for _, n in ipairs {0, 1, 2, 3, 4, 7, 8, 9, 17, 20, 22, 3} do print(all(n)) end
setmetatable(source, {__index = function(_, i) return -i end})
print(all(3))
print(all(22))
