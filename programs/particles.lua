-- Particles bounce in a box: small objects with operators, which need not be allocated.
local scale = tonumber(arg[1]) or 1
local steps = math.ceil(6000 * scale)

local Vector = {}
Vector.__index = Vector

local function vector(x, y) return setmetatable({ x = x, y = y }, Vector) end

function Vector.__add(a, b) return vector(a.x + b.x, a.y + b.y) end
function Vector.__mul(a, factor) return vector(a.x * factor, a.y * factor) end
function Vector:dot(other) return self.x * other.x + self.y * other.y end

local gravity, tick = vector(0.0, -9.8), 0.005

local function advance(particle)
  local velocity = particle.velocity + gravity * tick
  local position = particle.position + velocity * tick
  if position.y < 0 then velocity.y = math.abs(velocity.y) end
  if math.abs(position.x) > 10 then velocity.x = -velocity.x end
  particle.position, particle.velocity = position, velocity
end

local particles = {}
for i = 1, 100 do
  particles[i] = { position = vector(i / 20, 1.0 + i % 7), velocity = vector(i % 5 - 2.5, 0.0) }
end

for _ = 1, steps do
  for _, particle in ipairs(particles) do
    advance(particle)
  end
end

local energy = 0.0
for _, particle in ipairs(particles) do
  energy = energy + particle.velocity:dot(particle.velocity) / 2 - gravity:dot(particle.position)
end
print(("energy after %d steps: %.6f"):format(steps, energy))
