-- Loops, goto, constants, closures and varargs.
-- Each case runs often enough to be compiled in eager mode.
local function case(body) for _ = 1, 12 do body() end end
local function fails(expected, body, ...)
  local ok, message = pcall(body, ...)
  assert(not ok and tostring(message):find(expected, 1, true), message)
end
local function refused(source, expected)
  local chunk, message = load(source)
  assert(not chunk and message:find(expected, 1, true), message)
end

local function values(first, last, step)
  local seen = {}
  for value = first, last, step do seen[#seen + 1] = tostring(value) end
  return table.concat(seen, " ")
end
case(function()
  assert(values(1, 3.9, 1) == "1 2 3" and values(3, 0.5, -1) == "3 2 1" and values(1, 0, 1) == "")
  assert(values(1.0, 2, 1) == "1.0 2.0" and values(1, 2, 0.5) == "1.0 1.5 2.0" and values(1, 0 / 0, 1) == "")
  assert(values(math.maxinteger - 1, math.huge, 1) == "9223372036854775806 9223372036854775807")
  assert(values(math.mininteger, math.maxinteger, math.maxinteger) == "-9223372036854775808 -1 9223372036854775806")
  fails("'for' step is zero", values, 1, 2, 0)
  fails("'for' limit", values, 1, {}, 1)
end)

case(function()
  local steps, trace = 0, ""
  goto second
  ::first::
  steps, trace = steps + 1, trace .. "a"
  ::second::
  steps, trace = steps + 1, trace .. "b"
  for i = 1, 3 do
    if i == 2 then goto continue end
    trace = trace .. i
    ::continue::
  end
  if steps < 6 then goto first end
  assert(trace == "b13ab13ab13ab13")
end)

case(function()
  local counters, shared = {}, 0
  for i = 1, 3 do
    local own = i * 10
    counters[i] = function() own, shared, i = own + 1, shared + 1, i + 100 return own + i end
  end
  assert(counters[1]() == 112 and counters[1]() == 213 and counters[3]() == 134 and shared == 3)
  local x = 1
  local function bump() x = x + 1 return 10 end
  assert(x + bump() == 12)
end)

case(function()
  local function count(...) return select("#", ...) end
  local function rotate(first, ...) if ... then return count(...), ... end return first end
  assert(count() == 0 and count(nil) == 1 and count(rotate(1, 2, 3)) == 3 and count(rotate(1), rotate(1)) == 2)
  assert(count((rotate(1, 2, 3))) == 1 and #{ rotate(1, 2, 3) } == 3 and select(-1, rotate(1, 2, 3)) == 3)
  local function ninth(_, _, _, _, _, _, _, _, value) return value end
  assert(ninth(1, 2, 3, 4, 5, 6, 7, 8, 9) == 9 and ninth(1, 2, 3, 4, 5, 6, 7, 8) == nil)
  assert(count(table.unpack({}, 1, 1000)) == 1000)
end)

local function countdown(n) if n == 0 then return "done" end return countdown(n - 1) end
assert(countdown(2000000) == "done")
local callable = setmetatable({}, { __call = function(self, n) if n == 0 then return "done" end return self(n - 1) end })
assert(callable(1100000) == "done")

refused("local x <const> = 1; x = 2", "attempt to assign to const variable 'x'")
refused("local x <close> = nil; local function f() x = 2 end", "attempt to assign to const variable 'x'")
refused("goto skip; local x; ::skip:: print(x)", "jumps into the scope of local 'x'")
refused("do ::inner:: end goto inner", "no visible label 'inner'")
refused("break", "break outside loop")
