-- A `__close` written in Rust must not add to the results of the function that is returning.

local closable = setmetatable({}, { __close = rawequal })
local function pass(...)
  local _ <close> = closable
  return ...
end
assert(select("#", pass()) == 0 and select("#", pass(1, 2, 3)) == 3)
