-- A request that no machine can meet is an error, also when no memory limit is set.

local function refused(expected, ...)
  local ok, message = pcall(...)
  assert(not ok and message:find(expected), message)
end

refused("not enough memory", string.rep, "x", 1 << 40)
refused("not enough memory", string.rep, "", 1 << 40, "x")
refused("too large", string.rep, "xx", math.maxinteger)
refused("too many results", table.unpack, {}, 1, 1 << 40)
refused("stack overflow", string.byte, ("x"):rep(2000000), 1, -1)
assert(string.rep("", 1 << 60) == "")
