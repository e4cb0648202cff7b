-- Yields cross calls, pcall, metamethods, iterators and close handlers.
-- Each case runs often enough to be compiled in eager mode.
local function case(body) for _ = 1, 12 do body() end end
local function fails(expected, body, ...)
  local ok, message = pcall(body, ...)
  assert(not ok and tostring(message):find(expected, 1, true), message)
end
local yield, wrap, create, resume = coroutine.yield, coroutine.wrap, coroutine.create, coroutine.resume

--- Runs body, answers each yield with twice its value, and lists all that came out.
local function drive(body)
  local thread, seen = create(body), {}
  local ok, value = resume(thread)
  while coroutine.status(thread) ~= "dead" do
    seen[#seen + 1] = tostring(value)
    ok, value = resume(thread, value * 2)
  end
  return table.concat(seen, " ") .. (ok and " = " or " ! ") .. tostring(value)
end

local meta = {}
for _, event in ipairs { "add", "sub", "mul", "div", "mod", "pow", "idiv", "band", "bor", "bxor", "shl", "shr",
  "unm", "bnot", "len", "concat", "index", "call", "lt", "le", "eq", "newindex", "close" } do
  meta["__" .. event] = function() return yield(#event) end
end
local a, b = setmetatable({}, meta), setmetatable({}, meta)

case(function()
  assert(drive(function() return (a + 1) + (1 - a) + a // 2 + (a | 1) + -a + ~a + #a end) == "3 3 4 3 3 4 3 = 46")
  assert(drive(function() return a.x + a[1] + a(1) end) == "5 5 4 = 28")
  assert(drive(function() return "x" .. "y" .. a .. "z" .. "!" end) == "6 = xy12")
  assert(drive(function() return a < b and a >= b and a == b and not (a ~= b) end) == "2 2 2 2 = true")
  assert(drive(function() a.x, a[1] = 1, 2 return rawget(a, "x") end) == "8 8 = nil")
  assert(drive(function() local _ <close> = a return select("#", yield(1), yield(2)) end) == "1 2 5 = 2")
  assert(drive(function() return select(2, pcall(function() error(yield(1), 0) end)) + yield(3) end) == "1 3 = 8")
  assert(drive(function() return select(2, pcall(function() local _ <close> = a error(7) end)) end) == "5 = 7")
  assert(drive(function() error(yield(4), 0) end) == "4 ! 8")
  assert(drive(function()
    local sum = 0
    for i, v in function(_, i) if i < 3 then return i + 1, yield(i) end end, nil, 0 do sum = sum + i * v end
    return sum
  end) == "0 1 2 = 16")
end)

case(function()
  local echo = wrap(function(...)
    local values = table.pack(...)
    while true do values = table.pack(yield(table.unpack(values, 1, values.n))) end
  end)
  assert(select("#", echo()) == 0 and select("#", echo(nil, nil)) == 2)
  assert(select(300, echo(string.byte(("x"):rep(300), 1, -1))) == 120)
  local first, second, third = echo(1, 2)
  assert(first == 1 and second == 2 and third == nil)
end)

case(function()
  local outer
  outer = create(function()
    local inner = create(function() yield(coroutine.status(outer), select(2, resume(outer))) end)
    return coroutine.status(outer), resume(inner)
  end)
  local _, own, _, seen, refusal = resume(outer)
  assert(own == "running" and seen == "normal" and refusal == "cannot resume non-suspended coroutine")
  assert(select(2, resume(outer)) == "cannot resume dead coroutine")
  fails("outside a coroutine", yield)
  fails("across a C-call boundary", wrap(function() table.sort({ 1, 2 }, yield) end))
  assert(not coroutine.isyieldable() and wrap(coroutine.isyieldable)())
end)

case(function()
  local log = {}
  local function resource(name, raises)
    return setmetatable({}, { __close = function(_, problem)
      log[#log + 1] = name .. ":" .. tostring(problem)
      if raises then error(raises, 0) end
    end })
  end
  local thread = create(function()
    local _ <close> = resource("a")
    local _ <close> = resource("b", "late")
    yield()
  end)
  resume(thread)
  local ok, problem = coroutine.close(thread)
  assert(not ok and problem == "late" and coroutine.status(thread) == "dead" and coroutine.close(thread))
  fails("early", wrap(function() local _ <close> = resource("c") error("early", 0) end))
  assert(table.concat(log, " ") == "b:nil a:late c:early")
end)
