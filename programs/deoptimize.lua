-- Breaks the JIT's assumptions on purpose, one at a time. Run it with --jit-report.
local scale = tonumber(arg[1]) or 1
local rounds = math.ceil(2500 * scale)

local Item = {}
Item.__index = Item
function Item:cost() return self.price * self.count end

local basket = {}
for i = 1, 1000 do
  basket[i] = setmetatable({ price = i % 50, count = i % 3 }, Item)
end

local function total()
  local sum = 0
  for i = 1, #basket do
    sum = sum + basket[i]:cost()
  end
  return sum
end

local function phase(description)
  for _ = 2, rounds do total() end
  print(("%-36s %.2f"):format(description, total()))
end

phase("every price is an integer")

basket[500].price = 0.25
phase("one price is a float")

basket[700] = { cost = function() return -100 end }
phase("one item is of another class")

function Item:cost() return self.price * self.count * 2 end
phase("the method has been replaced")
