-- Loops that are made of gotos, or of a function's tail calls to itself.
local function machine(n, start)
  local x, sum = 1, 0
  if start == 2 then goto two elseif start == 3 then goto three end
  ::one::
  n = n - 1
  x = (x * 5 + 1) % 65537
  if n <= 0 then return sum end
  if x % 3 == 0 then goto three end
  ::two::
  for i = 1, 3 do
    sum = sum + i
    if (x + i) % 11 == 0 then goto one end
  end
  if n == 7 then sum = sum + 0.5 end
  do
    local late = x % 7
    ::inner::
    late = late - 1
    if late > 3 then goto inner end
    if late == 0 then goto one end
  end
  ::three::
  x = (x * 3 + 2) % 65537
  if x % 4 == 0 then goto two end
  while x % 5 == 0 do
    x = x + 7
    if x % 2 == 0 then goto three end
  end
  goto one
end
print(machine(5000, 1))
local sum = 0
for i = 1, 300 do sum = sum + machine(i % 20, i % 3 + 1) end
print(sum)

-- A state machine that waits in the middle of a state.
local tokens = 0
for length in coroutine.wrap(function()
  local i, run = 0, 0
  goto word
  ::space::
  i = i + 1
  if i > 4000 then return end
  if i % 7 < 2 then goto space end
  ::word::
  run, i = run + 1, i + 1
  if i % 5 ~= 0 then goto word end
  coroutine.yield(run)
  run = 0
  if i % 3 == 0 then goto word end
  goto space
end) do tokens = tokens * 3 % 1009 + length end
print(tokens)

local function count(n, total, step)
  if n == 0 then return total, debug.getinfo(1, "t").istailcall end
  if n % 2 == 0 then return count(n - 1, total + step, step, "extra") end
  return count(n - 1, total, n == 3 and total > 9000 and 0.25 or step)
end
for i = 1, 200 do sum = sum + count(i % 9, 0, 1) end
print(sum, count(0, 0))
print(count(1000000, 0, 2))

-- Each step is another closure of the same function.
local function link(value, rest)
  return function(total)
    if not rest then return total + value end
    return rest(total * 2 % 1009 + value)
  end
end
local chain
for i = 1, 500 do chain = link(i, chain) end
for i = 1, 20 do sum = chain(i) end
print(sum)
