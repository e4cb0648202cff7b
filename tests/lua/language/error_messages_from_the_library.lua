-- Messages that programs match on, as PUC Lua words them.

local function message(f, ...) return (select(2, pcall(f, ...))) end

assert(message(function() assert(false, "why") end):find(":5: why$"))
assert(message(function() setmetatable({}, { __index = string }):len() end)
  :find("calling 'len' on bad self (string expected, got table)", 1, true))
assert(message(next, { 10, 20 }, 3):find("invalid key"))

local function endless() return 1 + endless() end
assert(select(2, xpcall(endless, function() return message(endless) end)):find("error in error handling"))

-- An error that is thrown again at every level of an endless recursion stays small.
local function rethrow() error(message(rethrow)) end
assert(#message(rethrow) < 100000)

-- `load` checks its arguments before it calls the reader.
assert(message(load, error, {}):find("bad argument #2 to 'load'", 1, true))
