-- Source that is nested very deeply is a syntax error. Source that is only long is not.

local depth = tonumber((...)) or 100000

for _, form in ipairs {
  {"return ", "(", "1", ")"},
  {"return ", "{", "", "}"},
  {"return ", "- ", "1", ""},
  {"return ", "f(", "", ")"},
  {"return ", "t[", "1", "]"},
  {"return ", "x .. ", "x", ""},
  {"return ", "x ^ ", "x", ""},
  {"", "do ", "", " end"},
  {"", "if x then ", "", " end"},
  {"", "repeat ", "", " until x"},
  {"", "return function() ", "", " end"},
  {"", "x, ", "x = 1", ""},
} do
  local f, message = load(form[1] .. form[2]:rep(depth) .. form[3] .. form[4]:rep(depth))
  assert(not f and type(message) == "string", form[2])
end

local t = {}
t.t, t[1] = t, function() return t end
assert(load("local x = ... return x" .. (" + x"):rep(depth))(1) == depth + 1)
assert(load("local x = ... return x" .. (" and x or x"):rep(depth))(1) == 1)
assert(load("local x = ... return x" .. (".t[1]()"):rep(depth))(t) == t)
assert(load("local x = ... if not x then" .. (" elseif not x then"):rep(depth) .. " else return x end")(1) == 1)

-- Nor does the collector recurse.
local list
for _ = 1, depth do list = {list} end
collectgarbage()
