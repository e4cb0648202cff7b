-- Compiled code elides a metatable `{__index = class}` only if it is that, and nothing else can see it.

local Default, Custom = { name = "default" }, { name = "custom" }
local ROUNDS = 4000

-- Checks each result of `case`, which is told when its code has long been hot. The results are stored
-- first, since a failed check would leave compiled code and have the interpreter find them anew.
local function check(expected, case)
  local results = {}
  for round = 1, ROUNDS do results[round] = case(round > ROUNDS - 10) end
  for round = 1, ROUNDS do assert(results[round] == expected) end
end

local function new(class, mt) return setmetatable({}, mt or { __index = class }), class end
check("custom", function() return new(Default, { __index = Custom }).name end)
check("default", function() return new(Default).name end)

check(true, function(is_late)
  local mt = { __index = Default }
  local object = setmetatable({}, mt)
  return not is_late or getmetatable(object) == mt
end)

local kept
local function leak()
  local mt = { __index = Default }
  kept = mt
  return setmetatable({}, mt)
end
check(true, function() return getmetatable(leak()) == kept end)

local function adopt(object, mt, is_late)
  setmetatable(object, mt)
  mt = nil
  if is_late then kept = object end
  return object
end
check(true, function(is_late)
  local mt = { __index = Default }
  local object = adopt({}, mt, is_late)
  return not is_late or getmetatable(object) == mt
end)

local function pair()
  local mt = { __index = Default }
  return setmetatable({}, mt), setmetatable({}, mt)
end
check(true, function()
  local a, b = pair()
  return getmetatable(a) == getmetatable(b)
end)

local function extend(is_late)
  local mt = { __index = Default }
  if is_late then mt.__index = Custom end
  return setmetatable({}, mt)
end
check(true, function(is_late) return extend(is_late).name == (is_late and "custom" or "default") end)

local function with_item()
  local mt = { __index = Default }
  mt[1] = "item"
  return setmetatable({}, mt)
end
check("item", function() return getmetatable(with_item())[1] end)

local function change_afterwards()
  local mt = { __index = Default }
  local object = setmetatable({}, mt)
  mt.__index = Custom
  return object
end
check("custom", function() return change_afterwards().name end)
