-- The debug library sees and changes frames alike, whichever tier runs them.
-- Each case runs often enough to be compiled in eager mode.
local function case(body) for _ = 1, 12 do body() end end

local function locals(level)
  local found = {}
  for index = 1, math.huge do
    local name, value = debug.getlocal(level + 1, index)
    if not name or name == "(temporary)" then return table.concat(found, " ") end
    if name:sub(1, 1) ~= "(" then found[#found + 1] = name .. "=" .. tostring(value) end
  end
end

case(function()
  local function inspect(a, ...)
    local b, captured = a * 2, "cell"
    local _ = function() return captured end
    _ = nil
    for i = 5, 5 do
      assert(locals(1) == "a=1 b=2 captured=cell _=nil i=5" and select(2, debug.getlocal(1, -2)) == "y")
    end
    assert(debug.setlocal(1, 2, 0.5) == "b" and debug.setlocal(1, 3, "new") == "captured")
    return b, captured
  end
  local b, captured = inspect(1, "x", "y")
  assert(b == 0.5 and captured == "new")
end)

case(function()
  local function name() local info = debug.getinfo(1, "nt") return info.istailcall or info.namewhat .. " " .. info.name end
  local object = setmetatable({ method = name }, { __index = name, __add = name })
  assert(name() == "local name" and object:method() == "method method" and object.method() == "field method")
  assert(object.absent == "metamethod index" and object + 1 == "metamethod add")
  assert((function() return name() end)() == true)
end)

local first, second = 1, 2
local function get_first() return first end
local function get_second() return second end
case(function() assert(get_first() + get_second() == 3) end)
assert(debug.setupvalue(get_first, 1, 10) == "first" and get_first() == 10 and first == 10)
debug.upvaluejoin(get_first, 1, get_second, 1)
case(function()
  second = second + 1
  assert(get_first() == second and debug.upvalueid(get_first, 1) == debug.upvalueid(get_second, 1))
end)

local function leaf(x) return x + 1 end
local function traced()
  local sum = 0
  for i = 1, 2 do
    sum = sum + leaf(i)
  end
  return leaf(sum)
end
case(function()
  for _ = 1, 5 do traced() end
  local events, start = {}, debug.getinfo(traced, "S").linedefined
  debug.sethook(function(event, line)
    if debug.getinfo(2, "f").func == traced then events[#events + 1] = line and line - start or event end
  end, "crl")
  traced()
  debug.sethook()
  assert(table.concat(events, " ") == "call 1 2 3 2 3 2 5" and debug.gethook() == nil)
end)

case(function()
  local thread = coroutine.create(function() while true do end end)
  debug.sethook(thread, function() error("enough", 0) end, "", 1000)
  assert(select(2, coroutine.resume(thread)) == "enough")

  thread = coroutine.create(function(x) coroutine.yield() return x end)
  coroutine.resume(thread, 1)
  assert(debug.setlocal(thread, 1, 1, "changed") == "x" and debug.traceback(thread):find("yield"))
  assert(select(2, coroutine.resume(thread)) == "changed")
end)
