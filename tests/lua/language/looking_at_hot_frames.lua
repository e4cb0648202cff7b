-- `debug` finds a level without decoding the frames before it, and reads a local without copying its
-- frame. The answers in hot code must be those of the first, interpreted run.

local function survey()
  local found, level = {}, 2
  while true do
    local info = debug.getinfo(level, "nlt")
    if not info then return table.concat(found, " ") end
    found[#found + 1] = ("%s:%d:%s"):format(info.name, info.currentline, info.istailcall)
    for n = 1, info.currentline > 0 and 8 or 0 do
      local name, value = debug.getlocal(level, n)
      if name and name:find("^_%l") then
        found[#found + 1] = name .. "=" .. tostring(type(value) == "table" and value[1] or value)
      end
    end
    level = level + 1
  end
end

local dive
local function tail(_depth) return dive(_depth - 1) end
local function counted(_depth, ...)
  local _count, _half, _unallocated = select("#", ...), _depth / 2, {_depth}
  local _captured = _depth % 2 == 0 and _depth or 0.5
  local function get() return _captured end
  return (dive(_depth - 1)), get(), _count, _half, _unallocated[1]
end
local proxy = setmetatable({}, {__index = function(_, _depth) return (dive(_depth - 1)) end})
function dive(_depth)
  if _depth == 0 then return (survey()) end
  if _depth == 3 then return (tail(_depth)) end
  if _depth == 5 then return (select(2, pcall(dive, _depth - 1))) end
  if _depth == 7 or _depth == 8 then return (counted(_depth, "a", _depth, true)) end
  if _depth == 10 then return proxy[_depth] end
  return (dive(_depth - 1))
end

local expected
for _ = 1, 400 do
  local found = dive(16)
  expected = expected or found
  assert(found == expected, found)
end
assert(expected:find("_depth=8 _count=3 _half=4.0 _unallocated=8 _captured=8", 1, true), expected)

-- A count hook fires as often whether or not a line hook makes every instruction stop.
local function work()
  local sum = 0
  for i = 1, 500 do sum = sum + math.abs(i) + #tostring(coroutine.wrap(function() return i end)()) end
  return sum
end
local function counts(events, period)
  local fired = 0
  debug.sethook(function(event) if event == "count" then fired = fired + 1 end end, events, period)
  work()
  debug.sethook()
  return fired
end
local instructions = counts("", 1)
assert(instructions > 5000)
for _, period in ipairs{1, 2, 7, 1000} do
  for _, events in ipairs{"", "l", "cr"} do assert(counts(events, period) == instructions // period) end
end

-- A count hook may ask for lines, and a hook that has fired may stop a loop without calls.
local lines = 0
debug.sethook(function()
  debug.sethook(function() lines = lines + 1 assert(lines ~= 10, "enough") end, "l")
end, "", 5000)
local ok = pcall(function() while true do end end)
debug.sethook()
assert(not ok and lines >= 10)
