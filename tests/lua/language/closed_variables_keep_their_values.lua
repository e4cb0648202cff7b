-- A variable can be inspected while it is closed, and yet is closed only once.

local _, gives = dofile "../../checks.lua"

local log
local function closable(name, action)
  return setmetatable({ name = name }, { __close = function()
    log = log .. name
    if action then action() end
  end })
end

local function inspect() log = log .. select(2, debug.getlocal(3, 1)).name .. select(2, debug.getlocal(3, 2)).name end
local function inspected()
  local a <close> = closable("a", inspect)
  local b <close> = closable("b", inspect)
  return 1
end

local function failing(action)
  local a <close> = closable("a")
  for _ = 1, 2 do
    local b <close> = closable("b", action)
    local c <close> = closable("c")
    if a then break end
  end
  local d <close> = closable("d")
  return function() return d end
end

for round = 1, 300 do
  log = ""
  inspected()
  gives("babaab", log)
  log = ""
  gives(tostring(round % 50 ~= 0), (pcall(failing, round % 50 == 0 and error)))
  gives(round % 50 == 0 and "cba" or "cbda", log)
end

log = ""
local suspended = coroutine.create(failing)
coroutine.resume(suspended, coroutine.yield)
gives("true|cba", coroutine.close(suspended), log)

-- A hook fails before each instruction in turn.
local made
local function hooked()
  local a <close> = made[1]
  do local b <close> = made[2] end
  local c <close> = made[3]
  return a
end
for step = 1, 20 do
  made, log = { closable("a"), closable("b"), closable("c") }, ""
  local thread, steps = coroutine.create(hooked), 0
  debug.sethook(thread, function()
    if debug.getinfo(2, "f").func ~= hooked then return end
    steps = steps + 1
    if steps == step then error("stop") end
  end, "", 1)
  coroutine.resume(thread)
  debug.sethook(thread)
  coroutine.close(thread)
  assert(({ [""] = true, a = true, ba = true, bca = true })[log], log)
end
gives("bca", log)
