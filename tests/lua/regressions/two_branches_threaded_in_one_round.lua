-- Threading the first branch moves a load into the block of the second, which is threaded too.

local Class = {}
Class.__index = Class
function Class:bump(x)
  self.x = self.x + x
  return self
end

local a, b = setmetatable({x = 1, y = 0}, {__index = Class}), setmetatable({w = 1, x = 7, y = 2}, Class)

local function run(o)
  for _ = 1, 37 do
    o:bump(5):bump(1)
    a:bump(8):bump(1)
  end
end

for _ = 1, 100 do run(b) end
run(a)
assert(a.x == 1 + 101 * 37 * 9 + 37 * 6 and b.x == 7 + 100 * 37 * 6)
