-- Weak tables, ephemerons and finalizers, in both modes of the collector.
local function count(t)
  local n = 0
  for _ in pairs(t) do n = n + 1 end
  return n
end

local function check()
  local kept = {}
  local values = setmetatable({ {}, kept, "text", 4, field = {}, [true] = function() return kept end }, { __mode = "v" })
  local keys = setmetatable({ [{}] = 1, [kept] = {}, text = {} }, { __mode = "k" })
  collectgarbage()
  assert(count(values) == 3 and values[2] == kept and count(keys) == 2)

  -- Each value is the next key, and the last refers back to the first.
  local chain, head = setmetatable({}, { __mode = "k" }), {}
  local function link(key)
    for _ = 1, 50 do
      chain[key] = {}
      key = chain[key]
    end
    chain[key] = { head }
  end
  link(head)
  collectgarbage()
  assert(count(chain) == 51)
  head = nil
  collectgarbage()
  assert(next(chain) == nil)

  -- Finalizers run newest first. The object has left weak values by then, but not weak keys.
  local order, revived = {}, nil
  local function doom(name)
    local object = setmetatable({}, { __gc = function(self)
      assert(values[name] == nil and keys[self] == name)
      order[#order + 1], revived = name, self
    end })
    values[name], keys[object] = object, name
  end
  collectgarbage("stop")
  doom("a") doom("b") doom("c")
  collectgarbage()
  collectgarbage("restart")
  assert(table.concat(order) == "cba" and keys[revived] == "a")
  revived = nil
  collectgarbage()
  assert(#order == 3 and count(keys) == 2)

  local late = {}
  setmetatable({}, late)
  late.__gc = function() order = nil end
  collectgarbage()
  assert(order)
end

for _, mode in ipairs { "generational", "incremental" } do
  collectgarbage(mode)
  for _ = 1, 5 do check() end

  -- Old objects keep the young ones that they are given.
  local old, big, cell = { list = {} }, {}, nil
  local function hold(value) cell = value or cell return cell end
  for i = 1, 1000 do big[i] = false end
  collectgarbage()
  for i = 1, 30000 do
    old.field, old.list[i % 3 + 1], big[i % 1000 + 1], old["key" .. i % 7] = { i }, { i }, { i }, { i }
    hold { i }
  end
  collectgarbage("step")
  assert(old.field[1] + old.list[1][1] + big[1][1] + old.key5[1] + hold()[1] == 5 * 30000)
end
