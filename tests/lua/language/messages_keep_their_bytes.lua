-- What a message quotes need not be UTF-8, nor short.

local fails = dofile "../../checks.lua"

local named = setmetatable({}, { __name = "caf\xe9" })
assert(tostring(named):find("^caf\xe9: "))
fails("attempt to perform arithmetic on a caf\xe9 value", function() return named + 1 end)
fails("attempt to compare two caf\xe9 values", function() return named < named end)
fails("attempt to compare number with caf\xe9", function() return 1 < named end)
fails("(number expected, got caf\xe9)", function() for _ = 1, named do end end)
fails("(string expected, got caf\xe9)", string.len, named)
fails("(string expected, got caf\xe9)", io.read, named)
fails("invalid option '\xff'", collectgarbage, "\xff")
fails("invalid conversion specifier '%\xff'", os.date, "%\xff")
fails("bad argument #1 to '\xff'", function() ({ ["\xff"] = string.len })["\xff"]() end)

local long = ("x"):rep(100000)
fails(".lua:18: " .. long, function() error(long) end)
