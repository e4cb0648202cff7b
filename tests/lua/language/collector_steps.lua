-- The program changes the heap between two steps of a cycle, and nothing that it can reach is lost.
-- Each scenario runs once for every step, so it meets every phase. Under the `gc` stress mode, the
-- verifier also sees a missing barrier at once.
collectgarbage("stop")

-- Cells that were freed by mistake get new contents.
local function reuse_cells()
  for i = 1, 300 do local _ = { tostring(-i), { i }, function() return i end } end
end

-- `prepare` returns two functions: one to call in mid-cycle, and one that checks the outcome.
local function at_every_step(prepare)
  for steps = 1, math.huge do
    local change, check = prepare()
    local has_ended = false
    for _ = 1, steps do has_ended = has_ended or collectgarbage("step", 6) end
    change()
    repeat until collectgarbage("step", 100)
    reuse_cells()
    check()
    if has_ended then return assert(steps > 1) end
  end
end

-- Returns a function that fetches `object` from the end of a long list, where marking finds it late.
local function hide(object)
  local list = { object = object }
  for _ = 1, 1000 do list = { next = list } end
  return function()
    local node = list
    while node.next do node = node.next end
    local found = node.object
    node.object = nil
    return found
  end
end

-- The only reference to an object moves to one that has been scanned.
local stores = {
  function(holder, object) holder.field = object end,
  function(holder, object) holder[1] = object end,
  function(holder, object) holder.keys[object] = true end,
  function(holder, object) holder.set(object) end,
  function(holder, object) setmetatable(holder, object) end,
}
local function new_holder()
  local cell
  return { false, field = false, keys = {}, set = function(v) cell = v end, get = function() return cell end }
end
for _, store in ipairs(stores) do
  for i = 1, 20 do store(new_holder(), { i }) end
end
at_every_step(function()
  local holder, fetch = new_holder(), hide { { 1 }, { 2 }, { 3 }, { 4 }, { 5 } }
  collectgarbage()
  return function()
    for i, object in ipairs(fetch()) do stores[i](holder, object) end
  end, function()
    assert(holder.field[1] == 1 and holder[1][1] == 2 and next(holder.keys)[1] == 3)
    assert(holder.get()[1] == 4 and getmetatable(holder)[1] == 5)
  end
end)

-- It moves to a new object, or to the stack of a coroutine.
at_every_step(function()
  local young, fetch = nil, hide { { 1 }, { 2 } }
  local keeper = coroutine.wrap(function() return coroutine.yield(), coroutine.yield() end)
  keeper()
  collectgarbage()
  return function()
    local objects = fetch()
    young = { objects[1] }
    keeper(objects[2])
  end, function() assert(young[1][1] == 1 and keeper()[1] == 2) end
end)

-- A function stores its constants, or gives a table a key that only it spells, and is then dropped.
local serial = 0
for _, case in ipairs {
  { "holder.field = constant", "return holder.field[1] == @" },
  { "setmetatable(holder, constant)", "return getmetatable(holder)[1] == @" },
  { "holder.field = 'text@'", "return holder.field == 'text' .. @" },
  { "holder.key@ = 1", "return holder['key' .. @] == 1" },
} do
  at_every_step(function()
    serial = serial + 1
    local source = "local constant = { @ } return function(holder) " .. case[1] .. " end"
    local store = load((source:gsub("@", serial)))()
    local function new() return { field = false } end
    for _ = 1, 20 do store(new()) end
    local holder, fetch = new(), hide(store)
    store = nil
    collectgarbage()
    return function() fetch()(holder) end, function()
      assert(load("local holder = ... " .. case[2]:gsub("@", serial))(holder))
    end
  end)
end

-- Compiled code gives a table a shape that then becomes obsolete, and so would go if no table had it.
at_every_step(function()
  local class, store = {}, load("local holder = ... holder.added = 1")
  local function new() return setmetatable({}, { __index = class }) end
  for _ = 1, 20 do store(new()) end
  local holder, fetch = new(), hide(store)
  store = nil
  collectgarbage()
  return function()
    fetch()(holder)
    getmetatable(holder).__call = print
  end, function() assert(next(holder) == "added") end
end)

local function boxes(count)
  local list = {}
  for i = 1, count do list[i] = { i } end
  return list
end

-- The values of a long table move while it is being scanned: down its array, to the front of its
-- dictionary, and to a bigger buffer.
at_every_step(function()
  local list = boxes(1500)
  collectgarbage()
  return function() table.move(list, 101, 1500, 1) end, function()
    for i = 1, 1400 do assert(list[i][1] == i + 100) end
  end
end)

at_every_step(function()
  local list = boxes(3000)
  collectgarbage()
  return function()
    for i = 1, 3000 do list[i] = { i } end
    table.move(list, 1001, 3000, 1)
    for i = 1, 3000 do list[i] = i end
  end, function() assert(list[3000] == 3000) end
end)

at_every_step(function()
  local map = {}
  for i = 1, 2048 do map[-i] = i <= 300 or { i } end
  for i = 1, 300 do map[-i] = nil end
  collectgarbage()
  return function() map.another = true end, function()
    for i = 301, 2048 do assert(map[-i][1] == i) end
  end
end)

at_every_step(function()
  local list = boxes(2048)
  collectgarbage()
  return function()
    for i = 2049, 2060 do list[i] = i end
  end, function()
    for i = 1, 2048 do assert(list[i][1] == i) end
  end
end)

-- The dead values of a weak table move, or get into a new weak table.
at_every_step(function()
  local strong, weak = boxes(1500), setmetatable({}, { __mode = "v" })
  table.move(strong, 1, 1500, 1, weak)
  collectgarbage()
  for i = 1, 1500, 50 do strong[i] = nil end
  local copy
  return function()
    table.move(weak, 2, 1500, 1)
    copy = setmetatable({ weak[50], weak[1000] }, { __mode = "v" })
  end, function()
    for i = 1, 1499 do assert(weak[i] == strong[i + 1] or weak[i][1] == i + 1) end
    assert((copy[1] == nil or copy[1][1] == 51) and (copy[2] == nil or copy[2][1] == 1001))
  end
end)

-- An object that is fetched from one weak table stays in the others, with all that they hold for it.
at_every_step(function()
  local objects, by_number, notes = boxes(600), setmetatable({}, { __mode = "v" }), setmetatable({}, { __mode = "k" })
  for i, object in ipairs(objects) do by_number[i], notes[object] = object, { object } end
  collectgarbage()
  objects = {}
  return function()
    objects[1], objects[2] = by_number[300], next(notes)
  end, function()
    for _, object in pairs(objects) do assert(by_number[object[1]] == object and notes[object][1] == object) end
  end
end)

-- Dead keys are removed bit by bit. No traversal meets one meanwhile, even if their table is rebuilt.
at_every_step(function()
  local objects, by_number, numbers = boxes(2048), setmetatable({}, { __mode = "v" }), setmetatable({}, { __mode = "k" })
  for i, object in ipairs(objects) do by_number[i], numbers[object] = object, { i } end
  collectgarbage()
  for i = 1, 2048, 2 do objects[i] = nil end
  local function check()
    local count = 0
    for object, number in pairs(numbers) do
      assert(by_number[number[1]] == object)
      count = count + 1
    end
    assert(count >= 1024)
  end
  return function()
    for i = 2, 400, 2 do numbers[objects[i]] = nil end
    for i = 2049, 2248 do
      objects[i] = { i }
      by_number[i], numbers[objects[i]] = objects[i], { i }
    end
    check()
  end, check
end)

-- An object that only a weak table leads to gets a finalizer, and is dropped again.
at_every_step(function()
  local objects, calls, expected = boxes(2000), 0, 0
  local weak, metatable = setmetatable({ objects[1] }, { __mode = "v" }), { __gc = function() calls = calls + 1 end }
  local others = boxes(2000)
  for _, object in ipairs(others) do setmetatable(object, { __gc = type }) end
  collectgarbage()
  objects = nil
  return function()
    if weak[1] then expected = #setmetatable(weak[1], metatable) end
  end, function()
    collectgarbage()
    assert(calls == expected and #others == 2000)
  end
end)

-- A function gets hot while its profile still names a callee and a shape that have died.
at_every_step(function()
  serial = serial + 1
  local functions = {}
  for i = 1, 300 do functions[i] = load("local t = ... return t.a.b.c.d.e.f") end
  local caller = load("local f, object = ... return (f(object.value))")
  assert(caller(load("return ... + 1"), load("return { value = 1, key" .. serial .. " = 0 }")()) == 2)
  collectgarbage("step", 0)
  local function check()
    for i = 1, 30 do
      local object = load("return { other" .. serial .. "_" .. i % 3 .. " = 0, value = 5 }")()
      assert(caller(math.abs, object) == 5 and #functions == 300)
    end
  end
  return check, check
end)

-- Several values wait for one weak key, and each is the key of another entry.
at_every_step(function()
  local keys, notes = boxes(200), {}
  for copy = 1, 3 do
    notes[copy] = setmetatable({}, { __mode = "k" })
    for i, key in ipairs(keys) do
      local link = {}
      notes[copy][key], notes[copy][link] = link, { i * copy }
    end
  end
  local fetch = hide(table.move(keys, 1, 100, 1, {}))
  keys = nil
  collectgarbage("step", 0)
  return function() keys = fetch() end, function()
    for copy, note in ipairs(notes) do
      for i, key in ipairs(keys) do assert(note[note[key]][1] == i * copy) end
    end
  end
end)

-- Only the frames of a deep recursion hold some objects, and steps look at the unchanged ones bit by bit.
local function descend(list, depth, at_bottom)
  local box = list[depth]
  list[depth] = nil
  if depth == 1 then at_bottom() else descend(list, depth - 1, at_bottom) end
  assert(box[1] == depth)
end
local function run_cycle()
  repeat until collectgarbage("step", 6)
  reuse_cells()
end
for _ = 1, 20 do descend(boxes(20), 20, os.clock) end
descend(boxes(1500), 1500, function() run_cycle() run_cycle() end)
do
  local waiting = coroutine.wrap(descend)
  waiting(boxes(1500), 1500, coroutine.yield)
  run_cycle()
  run_cycle()
  waiting()
end

-- An old frame of such a stack gets a new object: from the debug library, or because the calls above it ended.
descend(boxes(400), 400, function()
  run_cycle()
  assert(debug.setlocal(300, 4, { 299 }) == "box")
  run_cycle()
end)
local function climb(depth)
  if depth == 0 then return run_cycle() end
  climb(depth - 1)
  local box = boxes(1)
  if depth % 100 == 0 then descend(boxes(200), 200, run_cycle) end
  assert(box[1][1] == 1)
end
climb(400)

-- The same, where compiled code runs a coroutine in place.
local function hand_over(value) coroutine.yield(value) end
local generator = coroutine.wrap(function()
  local previous = 0
  for i = 1, math.maxinteger do
    local box = { i }
    hand_over(previous)
    previous = box[1]
  end
end)
for i = 1, 3000 do
  assert(generator() == i - 1)
  collectgarbage("step", 0)
end

-- A string that has been found dead is made again.
at_every_step(function()
  local names = {}
  for i = 1, 7000 do names[i] = "name " .. i end
  collectgarbage()
  names = {}
  return function()
    for i = 1, 7000, 100 do names[i] = "name " .. i end
  end, function()
    for i, name in pairs(names) do assert(name == "name " .. i and tonumber(name:sub(6)) == i) end
  end
end)

-- Each finalizer is called once, and finds all that its object reaches, even if a full collection cuts in.
for _, interruption in ipairs { os.clock, collectgarbage } do
  at_every_step(function()
    local total, objects = 0, boxes(400)
    local metatable = { __gc = function(object) total = total + object.part[1] end }
    for i, object in ipairs(objects) do setmetatable(object, metatable).part = { i } end
    collectgarbage()
    objects = nil
    return interruption, function() assert(total == 400 * 401 // 2) end
  end)
end

-- Cycles run while the finalizers from many collections are waiting, which pile up during another one.
do
  local total, metatable = 0, {}
  function metatable.__gc(object) total = total + #boxes(3) + object.part[1] end
  local function make_garbage()
    for i = 1, 500 do setmetatable({ part = { i }, boxes(3) }, metatable) end
  end
  collectgarbage("restart")
  for _ = 1, 10 do
    setmetatable({}, { __gc = make_garbage })
    collectgarbage()
  end
  collectgarbage("stop")
  collectgarbage()
  assert(total == 10 * (3 * 500 + 500 * 501 // 2))
end

-- The size of a step, and the parameters, decide how many steps a cycle takes.
local ballast = boxes(5000)
local function steps_per_cycle(size)
  collectgarbage()
  for steps = 1, math.huge do
    if collectgarbage("step", size) then return steps end
  end
end
collectgarbage("incremental", 200, 100, 13)
local usual = steps_per_cycle(0)
assert(usual > 5 and steps_per_cycle(2) > 3 * usual and steps_per_cycle(100000) == 1)
collectgarbage("incremental", 0, 400)
assert(steps_per_cycle(0) < usual / 2)
collectgarbage("incremental", 0, 100, 11)
assert(steps_per_cycle(0) > 3 * usual)
collectgarbage("incremental", 0, 0, 60)
assert(steps_per_cycle(0) == 1 and #ballast == 5000)
