-- Endless recursion by any route is an error that can be caught, and deep recursion works.

local function overflows(name, recurse)
  local ok, message = pcall(recurse)
  assert(not ok and (message:find("stack overflow") or message:find("error in error handling")), name)
end

local function plain() return plain() + 1 end
overflows("calls", plain)

local function variadic(...) return (variadic(1, ...)) end
overflows("varargs", function() return variadic(table.unpack({}, 1, 10000)) end)

local loop = setmetatable({}, {
  __index = function(t, k) return t[k] + 1 end,
  __newindex = function(t, k, v) t[k] = v end,
  __add = function(a, b) return (a + b) end,
  __lt = function(a, b) return a < b end,
  __concat = function(a, b) return (a .. b) end,
  __call = function(t) return (t()) end,
  __tostring = function(t) return (tostring(t)) end,
})
overflows("__index", function() return loop.x end)
overflows("__newindex", function() loop.x = 1 end)
overflows("__add", function() return loop + 1 end)
overflows("__lt", function() return loop < loop end)
overflows("__concat", function() return loop .. "" end)
overflows("__call", loop)
overflows("__tostring", function() return tostring(loop) end)

local function substitute() return (("x"):gsub(".", substitute)) end
overflows("gsub", substitute)

local function compare() table.sort({1, 2}, compare) end
overflows("sort", compare)

local function read() error(select(2, load(read)), 0) end
overflows("load", read)

local function resume() return coroutine.wrap(resume)() end
overflows("coroutines", resume)

local function iterate() for _ in iterate do end end
overflows("iterators", iterate)

local function protect() error(select(2, pcall(protect)), 0) end
overflows("pcall", protect)

assert(not xpcall(plain, plain))
assert(not xpcall(error, error))

local cycle = {}
setmetatable(cycle, {__index = cycle})
assert(select(2, pcall(function() return cycle.x end)):find("chain too long"))

local function depth(n) return n == 0 and 0 or depth(n - 1) + 1 end
assert(depth(150000) == 150000)
assert(coroutine.wrap(depth)(150000) == 150000)
