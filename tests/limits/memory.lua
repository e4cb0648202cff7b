-- Ways to use up memory, for a run with `--max-memory`. Each must fail, and leave the VM usable.
-- Runs the one named, or all.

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
function cases.nested_buffers()
  local megabyte = ("x"):rep(1 << 20)
  local function nest(letter) return letter == "a" and megabyte or (("ab"):gsub(".", nest)) end
  nest()
end
-- One survivor in every block keeps the whole block from the other size classes.
function cases.sparse_blocks(kept)
  for size = 100, 8000, 10 do
    local crowd, filler = {}, ("x"):rep(size)
    for i = 1, (2 << 20) // size do crowd[i] = filler .. i end
    for i = 1, #crowd, 30000 // size do kept[#kept + 1] = crowd[i] end
  end
  cases.list(kept)
end
function cases.ignored_errors(kept)
  local function grow() while true do kept = {kept} end end
  while true do pcall(grow) end
end
function cases.in_a_coroutine(kept) coroutine.wrap(cases.array)(kept) end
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

for name, case in pairs(... and {[...] = assert(cases[...], "no such case")} or cases) do
  local ok, message = pcall(case, {})
  -- This comes first: the memory must be there at once, not only after the next collection.
  assert(#string.rep("x", 1 << 20) == 1 << 20, name)
  assert(not ok and message == "not enough memory", name .. ": " .. tostring(message))
end
