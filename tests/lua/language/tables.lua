-- Random stores against a model, through every form that a table can take, and changing metatables.
-- Each case runs often enough to be compiled in eager mode.
local function case(body) for _ = 1, 12 do body() end end
math.randomseed(7)
local pool = { "a", "b", "c", ("long"):rep(20), true, false, 0, -1, 2.5, 2 ^ 53, {}, {}, print, math.mininteger }
for i = 1, 80 do pool[#pool + 1] = i end
for i = 1, 60 do pool[#pool + 1] = "key" .. i end

local function compare(t, model)
  local seen = 0
  for _, value in pairs(t) do seen = seen + (value ~= nil and 1 or 0) end
  for index, key in ipairs(pool) do
    assert(t[key] == model[index].value)
    if t[key] ~= nil then seen = seen - 1 end
  end
  assert(seen == 0 and (#t == 0 or t[#t] ~= nil) and t[#t + 1] == nil)
end

for round = 1, 60 do
  local t, model = round % 2 == 0 and {} or { a = nil, b = nil }, {}
  for index = 1, #pool do model[index] = {} end
  local low = math.random(#pool - 5)
  local high = math.random(low, #pool)
  for step = 1, 300 do
    local index = math.random(low, high)
    local value = ({ step, step + 0.5, false, pool, nil })[math.random(round % 5 + 1)]
    local key = pool[index]
    t[math.type(key) and step % 3 == 0 and key + 0.0 or key], model[index].value = value, value
    if step % 50 == 0 then compare(t, model) end
  end
  for key in pairs(t) do
    t[key] = nil
    if round % 20 == 0 then collectgarbage("step") end
  end
  assert(next(t) == nil)
end

case(function()
  local Base = { kind = "base" }
  local Derived = setmetatable({}, { __index = Base })
  local function new() return setmetatable({}, { __index = Derived }) end
  local function kind(object) return object.kind end
  local a, b = new(), new()
  for _ = 1, 8 do assert(kind(a) == "base" and kind(new()) == "base") end
  Derived.kind = "derived"
  assert(kind(a) == "derived" and getmetatable(a) ~= getmetatable(b) and getmetatable(a).__index == Derived)
  getmetatable(a).__index = Base
  assert(kind(a) == "base" and kind(b) == "derived" and kind(new()) == "derived")
  Derived.kind, b.kind = nil, "own"
  assert(kind(b) == "own")
  b.kind = nil
  setmetatable(Derived, { __index = function(holder, key) return holder == Derived and key end })
  assert(kind(b) == "kind")
  getmetatable(b).__newindex = function(self, key, value) rawset(self, key, value .. "!") end
  b.kind = "set"
  assert(kind(b) == "set!")
end)

-- A float is no key to go on from, even if the table has its integer.
local function after(t, key) return (next(t, key)) end
for _ = 1, 1000 do assert(after({ 1, 2 }, 1) == 2 and after({ [0.5] = 1 }, 0.5) == nil) end
assert(not pcall(after, { 1 }, 1.0) and not pcall(after, { [1 << 40] = 1 }, 2.0 ^ 40))
assert(not pcall(function() for _ in next, { 1, 2 }, 1.0 do end end))
