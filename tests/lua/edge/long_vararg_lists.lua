-- A list of varargs is passed on whole, however long it is, with its nils in place.
local function weigh(weight, ...)
  if select("#", ...) == 0 then return 0 end
  return weight * (... or 0.5) + weigh(weight + 1, select(2, ...))
end

for length = 14, 19 do
  local list = {}
  for i = 1, length do list[i] = i % 5 ~= 0 and i * i or nil end
  print(length, weigh(1, table.unpack(list, 1, length)))
end
