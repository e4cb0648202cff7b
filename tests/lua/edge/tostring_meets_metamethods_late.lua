-- A hot `tostring` of any value heeds `__name` and `__tostring` once they appear.
local meta = {}
local object = setmetatable({}, meta)
local function show(value) return tostring(value) end
local expected = string.format("table: %p", object)
for _ = 1, 3000 do
  assert(show(object) == expected and show(nil) == "nil" and show(true) == "true" and show(1.5) == "1.5")
end
meta.__name = ("Long"):rep(20)
print(show(object) == string.format("%s: %p", meta.__name, object))
meta.__tostring = function() return 42 end
print(show(object), math.type(show(object)))
meta.__tostring = function() return {} end
print(pcall(tostring, object))
