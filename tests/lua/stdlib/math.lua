-- The math library.

local fails, gives = dofile "../../checks.lua"

local min, max = math.mininteger, math.maxinteger

gives("3|-4|4|0|1e+100|7", math.floor(3.7), math.floor(-3.2), math.ceil(3.2), math.ceil(-0.5), math.floor(1e100),
  math.floor("7.5"))
assert(math.floor(max) == max and math.type(math.floor(2 ^ 63)) == "float" and math.floor(-2 ^ 63) == min)
gives("3|0.0|" .. min, math.abs(-3), math.abs(-0.0), math.abs(min))
gives("-1|1|0|-1.5|1.0", math.fmod(-7, 3), math.fmod(7, -3), math.fmod(min, -1), math.fmod(-5.5, 2), math.fmod("7", 2))
fails("bad argument #2 to 'math.fmod' (zero)", math.fmod, 1, 0)
fails("bad argument #1 to 'math.fmod' (number expected, got nil)", math.fmod, nil, {})
gives("-3|-0.25", math.modf(-3.25))
gives("inf|0.0", math.modf(math.huge))
gives("5|0.0", math.modf(5))
gives("2.5|1|1.0|" .. max, math.max(1, 2.5, 2), math.min(1, 1.0), math.max(1.0, 1), math.min(2 ^ 63, max))
fails("bad argument #1 to 'math.max' (value expected)", math.max)
gives("3|nil|8|nil", math.tointeger(3.0), math.tointeger(3.5), math.tointeger("8"), math.tointeger({}))
gives("integer|float|nil|true|false", math.type(1), math.type(1.0), math.type("1"), math.ult(1, -1), math.ult(-1, 1))
gives("3.0|3.0|2.0|1.0|1.5", math.log(8, 2), math.log(1000, 10), math.log(9, 3), math.log(math.exp(1)), math.sqrt(2.25))
gives("180.0|45.0|135.0", math.deg(math.rad(180)), math.deg(math.atan(1)), math.deg(math.atan(1, -1)))
gives("0.5|0.5|0.5", math.sin(math.asin(0.5)), math.cos(math.acos(0.5)), math.tan(math.atan(0.5)))

-- Deprecated, but present in stock builds.
gives("8.0|2.0|1.0|0.0|0.0", math.pow(2, 3), math.log10(100), math.cosh(0), math.sinh(0), math.tanh(0))
gives("0.75|4", math.frexp(12))
gives("0.5|-1073", math.frexp(5e-324))
gives("12.0|4.9406564584125e-324|inf", math.ldexp(0.75, 4), math.ldexp(2 ^ 1000, -2074), math.ldexp(1, 5000))

-- The sequences of PUC Lua 5.4.
gives("42|0", math.randomseed(42))
gives("0.93081217803957|50|0|-7059243630996204619", math.random(), math.random(100), math.random(-5, 5), math.random(0))
math.randomseed(-1, 7)
gives("-2887163089712965516|3|891673649522", math.random(min, max), math.random(3, 3), math.random(1 << 40))
local first, second = math.randomseed()
local draw = math.random(0)
math.randomseed(first, second)
assert(math.random(0) == draw)
fails("interval is empty", math.random, 2, 1)
fails("wrong number of arguments", math.random, 1, 2, 3)

-- A call that fails uses up a draw, also in a hot loop.
local function last_draw(skip, ...)
  math.randomseed(7)
  for _ = 1, 2000 do pcall(skip, ...) end
  return math.random(0)
end
assert(last_draw(math.random, 2, 1) == last_draw(math.random))
assert(last_draw(math.random, "x") == last_draw(math.random))
assert(last_draw(math.random, 1, 2, 3) == last_draw(math.random))
assert(last_draw(function() return math.random(-1) + 1 end) == last_draw(math.random))
