-- Errors name the variable and the line, and tracebacks the calls, in compiled code too.
local function fails(expected, body)
  -- The first calls succeed, so the last fails in code that was compiled for other values.
  local good = setmetatable({}, { __index = function(self) return self end, __call = function() end, __len = rawlen,
    __add = rawequal, __concat = rawequal, __lt = rawequal, __bor = rawequal, __newindex = rawequal })
  for _ = 1, 12 do body(good) end
  local ok, message = pcall(body, nil)
  local line = debug.getinfo(body, "S").linedefined
  assert(not ok and message == ("%s:%d: %s"):format(debug.getinfo(1, "S").short_src, line, expected), message)
end

local captured
fails("attempt to index a nil value (local 'x')", function(x) return x.field end)
fails("attempt to index a nil value (local 'x')", function(x) x[1] = 2 end)
fails("attempt to index a nil value (upvalue 'captured')", function(x) captured = x return captured.field end)
fails("attempt to index a nil value (global 'GLOBAL')", function(x) GLOBAL = x return GLOBAL.field end)
fails("attempt to index a nil value (field 'inner')", function(x) local t = { inner = x } return t.inner.field end)
fails("attempt to call a nil value (method 'run')", function(x) local t = { run = x } t:run() end)
fails("attempt to call a nil value (local 'x')", function(x) return x() end)
fails("attempt to perform arithmetic on a nil value (local 'x')", function(x) return 1 + x end)
fails("attempt to perform bitwise operation on a nil value (local 'x')", function(x) return x | 1 end)
fails("attempt to concatenate a nil value (local 'x')", function(x) return "a" .. x end)
fails("attempt to get length of a nil value (local 'x')", function(x) return #x end)
fails("attempt to compare nil with number", function(x) return x < 1 end)
fails("number (local 'y') has no integer representation", function(x) local y = x and 2.0 or 2.5 return y & 1 end)
fails("table index is nil", function(x) local t = {} t[x] = 1 end)
fails("variable 'y' got a non-closable value", function(x) local y <close> = not x end)
fails("bad argument #1 to 'floor' (number expected, got nil)", function(x) return (math.floor(x and 1.5)) end)
fails("blame the caller", function(x) local function f() if not x then error("blame the caller", 2) end end f() end)

local function innermost(fail) if fail then error("here") end return 1 end
local function middle(fail) return innermost(fail) end
local function outer(fail) return middle(fail) + 1 end
for _ = 1, 12 do outer(false) end
local _, traceback = xpcall(outer, debug.traceback, true)
assert(traceback:find("in function 'error'\n[^\n]*:31: in function <[^\n]*\n\t%(...tail calls...%)\n[^\n]*:33: in function <"), traceback)
