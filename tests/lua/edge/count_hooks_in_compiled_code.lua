-- A count hook is called at the same instructions, whether or not the code under it has been compiled.
local function gcd(a, b) if b == 0 then return a end return gcd(b, a % b) end
local function checked(x) if x % 7 == 0 then error(x) end return math.abs(x) end
local Point = { __add = function(a, b) return a.x > b.x and a.x or b.x + 1 end }

local function work(rounds)
  local sum, list, p = 0, { 3, 1, 4, 1, 5 }, setmetatable({ x = 9 }, Point)
  local squares = coroutine.wrap(function() for i = 1, math.huge do coroutine.yield(i * i) end end)
  for i = 1, rounds do
    sum = sum + gcd(i, 36) + squares()
    for _, v in ipairs(list) do if v > i % 5 then sum = sum + v end end
    for k in pairs(list) do sum = sum + k end
    local _, v = pcall(checked, i)
    sum = sum + v + (p + setmetatable({ x = i % 20 }, Point)) + #("x"):rep(i % 3):gsub(".", function() return "yz" end)
    if i == rounds - 3 then sum = sum + 0.5 end
  end
  return sum
end

-- A hook for lines keeps everything in the interpreter.
local function trace(events, count, rounds)
  local calls, hash = 0, 0
  debug.sethook(function(event)
    if event == "count" then calls, hash = calls + 1, hash * 31 + debug.getinfo(2, "l").currentline end
  end, events, count)
  local sum = work(rounds)
  debug.sethook()
  return ("%s %d %d"):format(sum, calls, hash)
end

work(300)
for _, count in ipairs { 997, 503, 20011 } do
  local rounds = count == 997 and 12000 or 2000
  assert(trace("", count, rounds) == trace("l", count, rounds))
end

debug.sethook(function() error("budget", 0) end, "", 100000)
local ok, message = pcall(function() local i = 0 while true do i = i + 1 end end)
debug.sethook()
assert(not ok and message == "budget")
