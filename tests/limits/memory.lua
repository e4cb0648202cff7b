-- Ways to use up memory, for a run with `--max-memory`. Each must fail, and leave the VM usable.

local function deepen(n) return n == 0 and coroutine.yield() or deepen(n - 1) + 1 end

local cases = {}
function cases.list(kept) while true do kept = {kept} end end
function cases.array(kept) for i = 1, math.maxinteger do kept[i] = i end end
function cases.dictionary(kept) for i = 1, math.maxinteger do kept[-i] = i end end
function cases.closures(kept)
  while true do
    local previous = kept
    kept = function() return previous end
  end
end
function cases.short_strings(kept) for i = 1, math.maxinteger do kept = {kept, "key" .. i} end end
function cases.doubling()
  local text = "x"
  while true do text = text .. text end
end
function cases.gsub()
  local text = "x"
  while true do text = text:gsub(".+", "%0%0%0") end
end
function cases.concat()
  local megabyte = ("x"):rep(1 << 20)
  table.concat(setmetatable({}, {__index = function() return megabyte end}), "", 1, math.maxinteger)
end
function cases.coroutine_stacks(kept)
  while true do
    local thread = coroutine.create(deepen)
    local ok, message = coroutine.resume(thread, 5000)
    if not ok then error(message, 0) end
    kept = {kept, thread}
  end
end
function cases.compiled_code(kept)
  for i = 1, math.maxinteger do
    local f, message = load("local s = 0 for i = 1, 2000 do s = s ~ i * " .. i .. " end return s")
    if not f then error(message, 0) end
    kept = {kept, f, f(), ("x"):rep(1 << 16)}
  end
end

for name, case in pairs(cases) do
  local ok, message = pcall(case, {})
  assert(not ok and message == "not enough memory", name .. ": " .. tostring(message))
  assert(#("x"):rep(1 << 20) == 1 << 20, name)
end
