-- Errors that are thrown and caught all the time.
local N = 2000
local function tally(name, attempt)
  local caught, last, sum = 0, nil, 0
  for i = 1, N do
    local ok, value = attempt(i)
    if ok then sum = sum + (value or 0) else caught, last = caught + 1, value end
  end
  print(name, caught, sum, type(last) == "table" and last.code or last)
end

local function object(i) if i % 3 == 0 then error({ code = i }) end return i end
local function message(i) if i % 3 == 0 then error(i < N - 9 and "plain" or i) end return i end
local function blames(i) if i % 3 == 0 then error("caller", 2) end return i end
local function asserts(i) return assert(i % 3 ~= 0 and i, "refused") end
local function indexes(i) local t = i % 3 ~= 0 and { x = i } or nil return t.x end
local function divides(i) return 60 // (i % 3) end
local function deep(i, depth) if depth == 0 then return object(i) end return 1 + deep(i, depth - 1) end

tally("object", function(i) return pcall(object, i) end)
tally("message", function(i) local ok, v = pcall(message, i) return ok, v end)
tally("level", function(i) local ok, v = pcall(function() return 1 + blames(i) end) return ok, v end)
tally("direct", function(i) local ok, v = pcall(error, "bare") return ok, v .. i end)
tally("assert", function(i) local ok, v = pcall(asserts, i) return ok, v end)
tally("index", function(i) local ok, v = pcall(indexes, i) return ok, v end)
tally("divide", function(i) local ok, v = pcall(divides, i) return ok, v end)
tally("library", function(i) local ok, v = pcall(function() return #("x"):rep(i % 3 ~= 0 and 2 or {}) end) return ok, v end)
tally("deep", function(i) local ok, v = pcall(deep, i, 9) return ok, v end)
tally("open", function(i) return table.unpack(table.pack(pcall(deep, i, 2))) end)
tally("callback", function(i)
  local ok, v = pcall(function() return #("ab"):gsub(".", function() object(i) end) end)
  return ok, v
end)
tally("rethrown", function(i)
  local ok, v = pcall(function()
    local fine, inner = pcall(message, i)
    if not fine and i % 2 == 0 then error(inner) end
    return 1
  end)
  return ok, v
end)

local closed = 0
local closable = setmetatable({}, { __close = function(_, e) closed = closed + (e and 1000 or 1) end })
local function closes(i) local guard <close> = i % 2 == 0 and closable or nil return (object(i)) end
local function iterates(i) for _ in next, { 1 }, nil, i > N // 2 and closable or nil do object(i) end end
tally("close", function(i) local ok, v = pcall(closes, i) return ok, v end)
tally("iterate", function(i) local ok, v = pcall(iterates, i) return ok, v end)
print(closed)

-- A handler runs where the error is raised, and may change what compiled code relies on.
SCALE = 1
tally("handler", function(i)
  local ok, v = xpcall(deep, function(e)
    if e.code == N - 200 then SCALE = 2 end
    if e.code == N - 50 then debug.setlocal(3, 1, 0) end
    return debug.getinfo(3, "l").currentline + e.code
  end, i, 1)
  return true, v * SCALE + (ok and 0 or 1)
end)
tally("failing handler", function(i)
  local tries = 0
  local ok, v = xpcall(object, function(e) tries = tries + 1 if tries < 3 then error(e) end return tries end, i)
  return ok, v
end)

-- An error stops its own coroutine, and is not caught by a `pcall` around the resume.
tally("coroutine", function(i)
  local co = coroutine.create(function() coroutine.yield() return object(i) end)
  local fine, ok, v = pcall(function() coroutine.resume(co) return coroutine.resume(co) end)
  assert(fine)
  return ok, v
end)
