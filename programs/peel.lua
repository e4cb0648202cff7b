-- A body on a spring, moved with immutable vectors that start out as the caller's: work for `peel`.
local scale = tonumber(arg[1]) or 1

local Vector = {}
Vector.__index = Vector

local function vector(x, y)
  return setmetatable({ x = x, y = y }, Vector)
end

function Vector:plus(other, factor)
  return vector(self.x + other.x * factor, self.y + other.y * factor)
end

local function swing(position, velocity, steps)
  for _ = 1, steps do
    velocity = velocity:plus(position, -0.01)
    position = position:plus(velocity, 0.01)
  end
  return position, velocity
end

local bodies = {}
for i = 1, 10 do bodies[i] = { position = vector(i + 0.5, 0.0), velocity = vector(0.0, 1 / i) } end
for _ = 1, 4000 * scale do
  for _, body in ipairs(bodies) do
    body.position, body.velocity = swing(body.position, body.velocity, 100)
  end
end
print(("%.4f %.4f"):format(bodies[10].position.x, bodies[10].position.y))
