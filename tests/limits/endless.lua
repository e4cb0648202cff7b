-- Ways to run for ever, which a timeout or Ctrl-C must end. Runs the one named, or lists them.

local function spin() while true do end end
local function array(size)
  local t = {}
  for i = 1, size do t[i] = i * 7919 % 1009 + 0.5 end
  return t
end

local cases = {}
cases.empty_loop = spin
function cases.goto_loop() ::again:: goto again end
function cases.counted_loop()
  local sum = 0
  for i = 1, math.maxinteger do sum = sum ~ i * 3 end
  return sum
end
function cases.float_loop() for _ = 2^53, math.huge, 0.5 do end end
-- No inner loop is long enough to poll by itself.
function cases.short_nest()
  local sum = 0
  for a = 1, 1000 do for b = 1, 1000 do for c = 1, 1000 do for d = 1, 1000 do for e = 1, 4 do
    sum = sum + (a ~ b ~ c ~ d ~ e)
  end end end end end
  return sum
end
function cases.vector_loop()
  local a, b = array(20000), array(20000)
  for _ = 1, math.maxinteger do
    for i = 1, #a do a[i] = b[i] * 0.5 end
  end
end
-- The inner loop is short for long enough to be interleaved, and then never ends.
function cases.interleaved_loop()
  local sum = 0
  for x = 1, math.maxinteger do
    local z = 1.0
    while z < 1e6 do z = z * (2 - x // 1000000) end
    sum = sum + z
  end
  return sum
end
function cases.tail_calls()
  local ping
  local function pong(n) return ping(n + 1) end
  function ping(n) return pong(n + 1) end
  ping(0)
end
function cases.tree_recursion()
  local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end
  fib(200)
end
function cases.iterator() for _ in rawequal, 1, true do end end
function cases.endless_ipairs() for _ in ipairs(setmetatable({}, {__index = rawequal})) do end end
function cases.coroutine() while true do coroutine.resume(coroutine.create(spin)) end end
function cases.yields() for _ in coroutine.wrap(function() while true do coroutine.yield(1) end end) do end end
function cases.pcall_loop() while true do pcall(spin) end end
function cases.error_handler() while true do xpcall(spin, spin) end end
function cases.close_handler()
  local _ <close> = setmetatable({}, {__close = spin})
  spin()
end
function cases.sort()
  local unsorted = array(200000)
  while true do table.sort(table.move(unsorted, 1, #unsorted, 1, {})) end
end
function cases.sort_proxy()
  table.sort(setmetatable({}, {__len = function() return 1 << 30 end, __index = type, __newindex = type}))
end
function cases.table_move() table.move({}, 1, math.maxinteger - 1, 2) end
function cases.table_insert()
  table.insert(setmetatable({}, {__len = function() return math.maxinteger - 1 end}), 1, true)
end
function cases.backtracking() string.find(("a"):rep(100), ("a-"):rep(30) .. "b") end
function cases.balance() string.find(("("):rep(1 << 22), "%b()") end
function cases.back_reference() string.find(("a"):rep(1 << 20), "(a*)%1b") end

if ... then
  cases[...]()
else
  for name in pairs(cases) do print(name) end
end
