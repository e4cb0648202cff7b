-- The string functions that use no pattern or format, and arithmetic on strings.

local fails, gives = dofile "../../checks.lua"

local s = "moontide"
gives("moon|tide|e|||moontide", s:sub(1, 4), s:sub(-4), s:sub(8, 99), s:sub(5, 4), s:sub(9), s:sub(-99))
gives("moontide|", s:sub(math.mininteger, math.maxinteger), s:sub(math.maxinteger, math.mininteger))
gives("23|oo", string.sub(1234, 2, 3), s:sub(2.0, "3"))
fails("bad argument #2 to 'string.sub' (number has no integer representation)", string.sub, s, 1.5)
fails("bad argument #1 to 'string.len' (string expected, got no value)", string.len)

gives("109", s:byte())
gives("100|101", s:byte(-2, 50))
gives("", s:byte(0))
gives("", s:byte(-50))
gives("", s:byte(9))
gives("\0a\255|", string.char(0, 97, 255), string.char())
fails("bad argument #2 to 'string.char' (value out of range)", string.char, 1, 256)
fails("string slice too long", string.byte, ("x"):rep(2000000), 1, -1)

gives("A\xe9Z1|a\xc9z1|editnoom|3", ("a\xe9z1"):upper(), ("A\xc9Z1"):lower(), s:reverse(), string.len("a\0b"))
gives("ababab|ab-ab-ab|ab||,,", ("ab"):rep(3), ("ab"):rep(3, "-"), ("ab"):rep(1, "-"), s:rep(-1), (""):rep(3, ","))
for count = 1, 70 do
  local text = ("xyz"):rep(count, "--")
  assert(#text == 5 * count - 2 and select(2, text:gsub("xyz", "")) == count)
end
fails("resulting string too large", string.rep, "xx", math.maxinteger)
fails("resulting string too large", string.rep, "x", math.maxinteger, "y")

gives("11|1.5|32|2.5|1|8.0|3|-2", "10" + 1, "2" - "0.5", " 0x10 " * 2, 5 / "2", "7" % 3, "2" ^ 3, "7" // 2, -"2")
gives("table", "a" + setmetatable({}, { __add = function(_, b) return type(b) end }))
fails("attempt to add a 'string' with a 'number'", function() return "a" + 1 end)
fails("attempt to mul a 'table' with a 'string'", function() return {} * "1" end)
fails("attempt to divide by zero", function() return "1" // 0 end)
fails("attempt to perform 'n%0'", function() return "1" % 0 end)

gives("7", load(string.dump(function(a) return a + 3 end, true))(4))
fails("unable to dump given function", string.dump, print)
