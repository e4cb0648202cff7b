-- Sums areas over a class hierarchy: inherited methods, and several classes at one call site.
local scale = tonumber(arg[1]) or 1
local rounds = math.ceil(2000 * scale)

local function class(parent)
  local new = setmetatable({}, parent)
  new.__index = new
  return new
end

local Shape = class()
function Shape:new(fields) return setmetatable(fields, self) end
function Shape:compactness() return self:area() / self:perimeter() end

local Circle = class(Shape)
function Circle:area() return math.pi * self.radius * self.radius end
function Circle:perimeter() return 2 * math.pi * self.radius end

local Rectangle = class(Shape)
function Rectangle:area() return self.width * self.height end
function Rectangle:perimeter() return 2 * (self.width + self.height) end

local Frame = class(Rectangle)
function Frame:area() return Rectangle.area(self) - self.opening:area() end

local shapes = {}
for i = 1, 500 do
  table.insert(shapes, Circle:new { radius = i / 10 })
  table.insert(shapes, Rectangle:new { width = i / 4, height = 3.0 })
  table.insert(shapes, Frame:new { width = i + 2.0, height = 4.0, opening = Circle:new { radius = 1.0 } })
end

local total = 0.0
for _ = 1, rounds do
  for i = 1, #shapes do
    total = total + shapes[i]:compactness()
  end
end
print(("mean compactness: %.6f"):format(total / rounds / #shapes))
