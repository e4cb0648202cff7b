-- Hot resumes give the same results whatever happens to a coroutine that compiled code runs in place.
local wrap, create, resume, yield, status =
  coroutine.wrap, coroutine.create, coroutine.resume, coroutine.yield, coroutine.status
local N = 3000

local function range(n) return wrap(function() for i = 1, n do yield(i) end end) end
local function total(generator) local sum = 0 for v in generator do sum = sum + v end return sum end

do -- Long and short generators, and a type that changes after a side effect.
  local sum = total(range(N))
  for n = 0, 300 do sum = sum + total(range(n % 4)) end
  local steps = 0
  sum = sum + total(wrap(function()
    local step = 1
    for i = 1, N do
      steps = steps + 1
      if i == N - 5 then step = 0.5 end
      yield(i * step)
    end
  end))
  print(sum, steps)
end

do -- A pipeline, whose stages fail and end at different times.
  local function filter(source, keep) return wrap(function() for v in source do if keep(v) then yield(v) end end end) end
  local function map(source, f) return wrap(function() for v in source do yield(f(v)) end end) end
  local function run(last)
    local odd = filter(range(N), function(v) return v % 2 == 1 end)
    return total(map(odd, function(v) return v == last and {} or v // (last - v + 2) end))
  end
  print(run(2 * N), (pcall(run, N - 1)), (pcall(run, N - 3)), run(3 * N))
end

do -- Several places to yield at, in callees, under pcall and in an iterator.
  local log = 0
  local function pause(v) log = log + v return yield(v) end
  local function upto(limit, i) if i < limit then return i + 1, pause(i) end end
  local co = create(function(...)
    local a, b = ...
    while true do
      local ok, got = pcall(pause, a)
      assert(ok)
      for i, v in upto, 2, 0 do a = (a + i + v) % 1000 end
      local _, fell = xpcall(function(...) if yield(b, ...) % 500 == 0 then error(7) end return 0 end, math.sqrt, ...)
      b = (b + got + fell // 1) % 1000
    end
  end)
  local hash = 0
  for i = 1, N do
    local ok, v, first = resume(co, i, 2)
    hash = (hash * 31 + v + (first or 0)) % 1000003
    assert(ok)
  end
  print(hash, log)
end

do -- `debug` sees and changes a coroutine between two resumes.
  local co = create(function() local count, seen = 0, {} while true do count = count + 1 seen = { seen[1] } yield(count) end end)
  local last, lines = 0, 0
  for i = 1, N do
    last = select(2, resume(co))
    if i % 700 == 0 then
      print(debug.getlocal(co, 1, 1))
      print(debug.getinfo(co, 0, "f").func == yield, debug.getinfo(co, 1, "l").currentline)
      debug.setlocal(co, 1, 1, last + 0.5)
    end
    if i == N - 100 then debug.sethook(co, function() lines = lines + 1 end, "l") end
    if i == N - 50 then debug.sethook(co) end
  end
  print(last, lines > 0, coroutine.close(co), resume(co))
end

do -- A coroutine that resumes itself, asks for its status, or dies.
  local function run(at)
    local co
    co = create(function()
      for i = 1, N do
        if i == at then yield(select(2, resume(co)) .. ", " .. status(co)) error("stop", 0) end
        yield(i)
      end
      return "done"
    end)
    local count, last = 0
    while true do
      local ok, v = resume(co)
      if not ok then return count, last, v, status(co) end
      count, last = count + 1, v
    end
  end
  print(run(0))
  print(run(N - 1))
end

do -- Young objects that only an old coroutine holds, and variables to close.
  local closed = 0
  local generator = create(function()
    local guard <close> = setmetatable({}, { __close = function() closed = closed + 1 end })
    local list
    for i = 1, N do
      list = { value = i, rest = i % 8 ~= 0 and list or nil }
      yield(list.rest and list.rest.value or 0)
    end
  end)
  local sum = 0
  for i = 1, N - 1 do
    local _, v = resume(generator)
    sum = sum + v
    if i % 97 == 0 then collectgarbage("step") end
  end
  print(sum, closed, coroutine.close(generator), closed)
end

do -- A long loop between yields notices a collection.
  local weak = setmetatable({ {} }, { __mode = "v" })
  print(total(wrap(function()
    for i = 1, 400 do
      local kept
      while i == 390 and weak[1] do kept = { kept and 1 } weak.last = kept end
      yield(i)
    end
  end)))
end
