-- The checks that the tests of the library share. A test runs in its own folder.

-- Calls `f` with the other arguments, and checks that its error contains the text `expected`.
local function fails(expected, f, ...)
  local ok, message = pcall(f, ...)
  assert(not ok and message:find(expected, 1, true), message)
end

-- Checks that the other arguments read as `expected` when they are joined by `|`.
local function gives(expected, ...)
  local values = table.pack(...)
  for i = 1, values.n do values[i] = tostring(values[i]) end
  local found = table.concat(values, "|")
  if found ~= expected then error(("expected %q, found %q"):format(expected, found), 2) end
end

return fails, gives
