-- Every `debug.upvaluejoin` is seen by hot code, and not only the first.
local function constant(value) return function() return value end end
local read = constant(0)
local function sum(count, switch_at)
  local total = 0
  for i = 1, count do
    if i == switch_at then debug.upvaluejoin(read, 1, constant(count), 1) end
    total = total + read()
  end
  return total
end
for round = 1, 6 do print(sum(5000 + round), sum(5000 + round, 4000)) end

local function made_here(other, joins)
  local own = 1
  local function get() return own end
  local before = get()
  if joins then debug.upvaluejoin(get, 1, other, 1) end
  return before + get()
end
local total = 0
for i = 1, 9000 do total = total + made_here(constant(i), i % 1000 == 0) end
print(total)
