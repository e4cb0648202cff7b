-- The table library, on plain arrays and through metamethods.

local fails, gives = dofile "../../checks.lua"

local function proxy(items)
  return setmetatable({}, { __index = items, __newindex = items, __len = function() return #items end })
end

for _, wrap in ipairs { function(items) return items end, proxy } do
  local list = wrap { "b" }
  table.insert(list, 2.5)
  table.insert(list, 1, "a")
  table.insert(list, 4, 7)
  gives("a,b,2.5,7|b2.5|", table.concat(list, ","), table.concat(list, nil, 2, 3), table.concat(list, ",", 3, 2))
  gives("a|7|nil|2", table.remove(list, 1), table.remove(list), table.remove(list, 3), #list)
  gives("nil|b|2.5|nil", table.unpack(list, 0, 3))
  fails("bad argument #2 to 'table.insert' (position out of bounds)", table.insert, list, 4, 0)
  fails("bad argument #2 to 'table.remove' (position out of bounds)", table.remove, list, 4)
  fails("wrong number of arguments to 'insert'", table.insert, list)
  fails("invalid value (nil) at index 3 in table for 'concat'", table.concat, list, "", 1, 3)
  gives("nil", table.remove(wrap {}))

  gives("1|1|2|3|4", table.unpack(table.move(wrap { 1, 2, 3, 4 }, 1, 4, 2)))
  gives("3|4|3|4", table.unpack(table.move(wrap { 1, 2, 3, 4 }, 3, 4, 1)))
  gives("x|1|2", table.unpack(table.move(wrap { 1, 2 }, 1, 2, 2, wrap { "x" })))
  gives("2|nil", table.unpack(table.move(wrap { 1, 2 }, 2, 3, 1), 1, 2))

  math.randomseed(1)
  for _, make in ipairs {
    function() return math.random(-50, 50) end,
    function() return math.random() - 0.5 end,
    function() return math.random(2) == 1 and math.random(9) or math.random() * 9 end,
    function() return ("a\0"):rep(math.random(0, 6)) .. math.random(99) end,
  } do
    for _, length in ipairs { 0, 1, 2, 3, 4, 9, 300 } do
      local items, counts = {}, {}
      for i = 1, length do
        items[i] = make()
        counts[items[i]] = (counts[items[i]] or 0) + 1
      end
      table.sort(wrap(items))
      for i = 2, length do assert(items[i - 1] <= items[i]) end
      table.sort(wrap(items), function(a, b) return a > b end)
      for i = 2, length do assert(items[i - 1] >= items[i]) end
      for _, item in ipairs(items) do counts[item] = counts[item] - 1 end
      for _, count in pairs(counts) do assert(count == 0) end
    end
  end
end

-- A hole in an array still consults __index.
gives("1,x,3", table.concat(setmetatable({ 1, nil, 3 }, { __index = function() return "x" end }), ",", 1, 3))

local packed = table.pack(nil, 2, nil)
gives("3|nil|2", packed.n, packed[1], packed[2])
fails("too many results to unpack", table.unpack, {}, 1, 1e7)
fails("bad argument #1 to 'table.insert' (table expected, got string)", table.insert, "text", 1)
fails("destination wrap around", table.move, {}, 1, 2, math.maxinteger)

-- Ties come out as in PUC Lua.
local words = { "pear", "fig", "plum", "kiwi", "yam", "lime", "nut", "date", "pea" }
table.sort(words, function(a, b) return #a < #b end)
gives("pea nut yam fig kiwi plum lime date pear", table.concat(words, " "))

fails("invalid order function for sorting", table.sort, { 1, 1, 1, 1, 1 }, function(a, b) return a <= b end)
fails("attempt to compare", table.sort, { 1, "2", 3 })
fails("function expected, got number", table.sort, { 1, 2 }, 3)

-- The comparison may empty the array and collect it.
local doomed = {}
for i = 1, 50 do doomed[i] = { i } end
fails("attempt to index", table.sort, doomed, function(a, b)
  for i = 1, 50 do doomed[i] = nil end
  collectgarbage()
  return a[1] < b[1]
end)
