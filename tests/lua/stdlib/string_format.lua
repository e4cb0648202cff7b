-- string.format.

local fails, gives = dofile "../../checks.lua"

local function check(expected, format, ...) gives(expected, string.format(format, ...)) end

check("   42|42   |00042|+42| 42|  042", "%5d|%-5d|%05d|%+d|% d|%05.3d", 42, 42, 42, 42, 42, 42)
check("-9223372036854775808|18446744073709551615|", "%i|%u|%.0d", math.mininteger, -1, 0)
check("ff|0XFF|0x00ff|0|017|0|ffffffffffffffff", "%x|%#X|%#06x|%#x|%#o|%#o|%x", 255, 255, 255, 0, 15, 0, -1)
check("3 4 100%", "%d %d 100%%", 3.0, "4")
check("a|  \0|b  ", "%c|%3c|%-3c", 97, 0, 98)

check("0.500000|0|2|2|0.12|0.38|1.00", "%f|%.0f|%.0f|%.0f|%.2f|%.2f|%.2f", 0.5, 0.5, 1.5, 2.5, 0.125, 0.375, 1.005)
check("-0003.14|+3.|-0.0|0.000", "%08.2f|%+#.0f|%.1f|%.3f", -3.14159, 3, -0.01, 5e-324)
check("10000000000000000000000.0|0.100000000000000005551115123126", "%.1f|%.30f", 1e22, 0.1)
check("1.234500e+03|1E-300|0.00e+00|1.0e+01", "%e|%.0E|%.2e|%.1e", 1234.5, 1e-300, 0, 9.99)
check("100000|1e+06|0.0001|1e-05|0|1.50000|1e+02", "%g|%g|%g|%g|%g|%#g|%.0g", 1e5, 1e6, 1e-4, 1e-5, 0, 1.5, 99)
check("0.10000000000000001|0.1|1E+100", "%.17g|%.14g|%G", 0.1, 0.1, 1e100)
check("0x1p+0|-0X1.8P-1|0x2.0p+0|0x0p+0|0x001p+1", "%a|%A|%.1a|%a|%08a", 1, -0.75, 1.99, 0, 2)
check("  inf|-INF", "%05f|%E", math.huge, -math.huge)

check("  abc|abc  |ab|nil|1.0|a\0b", "%5s|%-5s|%.2s|%s|%s|%s", "abc", "abc", "abc", nil, 1.0, "a\0b")
local nested = setmetatable({}, { __tostring = function() return ("<%d>"):format(1) end })
check("a <1> b", "a %s %s", nested, "b")
check("(null)", "%p", 1)
assert(("table: %p"):format(string) == tostring(string))

check([["a\"\\\]] .. "\n" .. [[\13\0001\127]] .. '\200"', "%q", 'a"\\\n\r\0001\127\200')
check("0x8000000000000000 7 0x1p-1 1e9999 (0/0) nil", "%q %q %q %q %q %q", math.mininteger, 7, 0.5, 1 / 0, 0 / 0, nil)

fails("bad argument #3 to 'string.format' (no value)", string.format, "%d%d", 1)
fails("number has no integer representation", string.format, "%d", 1.5)
fails("invalid conversion '%5y' to 'format'", string.format, "%5y", 1)
fails("invalid conversion '%' to 'format'", string.format, "%", 1)
fails("invalid conversion specification: '%#d'", string.format, "%#d", 1)
fails("invalid conversion specification: '%.100f'", string.format, "%.100f", 1)
fails("specifier '%q' cannot have modifiers", string.format, "%1q", 1)
fails("value has no literal form", string.format, "%q", print)
fails("string contains zeros", string.format, "%.1s", "a\0")
