-- Calls of every kind: closures, methods, varargs, errors and coroutines.
local workload, random = ...

workload("recursion", 3000, function(n)
  local function paths(right, down)
    if right == 0 or down == 0 then return 1 end
    return paths(right - 1, down) + paths(right, down - 1)
  end
  local sum = 0
  for _ = 1, n do sum = sum + paths(4, 4) end
  return sum
end)

workload("tail-calls", 700000, function(n)
  local on_odd
  local function on_even(i, sum)
    if i == 0 then return sum end
    return on_odd(i - 1, sum + i)
  end
  function on_odd(i, sum)
    if i == 0 then return sum end
    return on_even(i - 1, sum - 1)
  end
  return on_even(n, 0)
end)

workload("closures", 120000, function(n)
  local function counter(count)
    return function(step)
      count = count + step
      return count
    end
  end
  local sum = 0
  for i = 1, n do
    local add = counter(i)
    sum = sum + add(1) + add(2)
  end
  return sum
end)

workload("varargs", 50000, function(n)
  local function total(...)
    local sum = 0
    for i = 1, select("#", ...) do sum = sum + select(i, ...) end
    return sum
  end
  local function forward(...) return total(#{ ... }, ...) end
  local sum = 0
  for i = 1, n do sum = sum + forward(i, 2, 3) end
  return sum
end)

workload("many-classes", 350000, function(n)
  local objects, sum = {}, 0
  for kind = 1, 20 do
    local class = { weight = load(("return function(self) return self.size * %d end"):format(kind))() }
    class.__index = class
    objects[kind] = setmetatable({ ["field" .. kind] = true, size = kind }, class)
  end
  for i = 1, n do sum = sum + objects[i * 7 % 20 + 1]:weight() end
  return sum
end)

workload("inheritance", 80000, function(n)
  local class = { area = function(self) return self.width * self.height end }
  for _ = 1, 4 do class = setmetatable({}, { __index = class }) end
  function class:new(width)
    self.__index = self
    local object = setmetatable({}, self)
    object.width, object.height = width, 2
    return object
  end
  local sum = 0
  for i = 1, n do sum = sum + class:new(i):area() end
  return sum
end)

workload("metamethods", 100000, function(n)
  local store, sum = {}, 0
  local meta = {
    __index = function(_, key) return store[key] end,
    __newindex = function(_, key, value) store[key] = value end,
    __call = function(_, x) return x + 1 end,
    __add = function(_, x) return x end,
    __lt = function() return true end,
    __concat = function(_, text) return text end,
  }
  local proxy = setmetatable({}, meta)
  for i = 1, n do
    proxy.value = i
    if proxy < proxy then sum = sum + proxy(proxy.value) + (proxy + 1) + #(proxy .. "x") end
  end
  return sum
end)

workload("pcall", 350000, function(n)
  local function half(x) return x / 2 end
  local sum = 0
  for i = 1, n do sum = sum + select(2, pcall(half, i)) end
  return sum
end)

workload("errors", 30000, function(n)
  local failures = {
    function(i) error { code = i } end,
    function() error("a message") end,
    function(i) return i.field end,
  }
  local function handler(problem) return type(problem) end
  local length = 0
  for i = 1, n do length = length + #select(2, xpcall(failures[i % 3 + 1], handler, i)) end
  return length
end)

workload("tracebacks", 1500, function(n)
  local function descend(depth)
    if depth > 0 then return descend(depth - 1) + 0 end
    return debug.getinfo(2, "l").currentline + select(2, debug.traceback():gsub("descend", "", 3))
  end
  local sum = 0
  for _ = 1, n do sum = sum + descend(5) end
  return sum
end)

workload("generators", 200000, function(n)
  local function walk(low, high)
    if low == high then return coroutine.yield(low) end
    local middle = math.floor((low + high) / 2)
    walk(low, middle)
    walk(middle + 1, high)
  end
  local sum = 0
  for value in coroutine.wrap(function() walk(1, math.ceil(n / 2)) end) do sum = sum + value end
  return sum
end)

workload("many-coroutines", 10000, function(n)
  local tasks, sum = {}, 0
  local function task(value)
    while true do value = value + coroutine.yield(value) end
  end
  for i = 1, n do tasks[i] = coroutine.create(task) end
  for _ = 1, 5 do
    for i = 1, n do sum = sum + select(2, coroutine.resume(tasks[i], i)) end
  end
  return sum
end)

workload("load", 3000, function(n)
  local template = [[
    local total, items = %d, { 1, 2, name = "three" }
    local function add(x) if x > 1 then total = total + x else total = total - 1 end end
    for _, item in ipairs(items) do add(item) end
    return total + #items.name]]
  local sum = 0
  for _ = 1, n do sum = sum + load(template:format(random(1000)))() end
  return sum
end)

workload("math", 100000, function(n)
  local sum = 0
  for i = 1, n do
    sum = sum + math.floor(math.sqrt(i)) + math.max(math.sin(i), 0) + math.abs(math.log(i)) + math.random(1)
  end
  return sum
end)

workload("globals", 600000, function(n)
  Total, Step = 0, 3
  for i = 1, n do
    if type(i) == "number" then Total = Total + Step end
  end
  return Total
end)
