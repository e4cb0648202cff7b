-- Recursion overflows at the stack's limit even if every call enters compiled code and leaves it again.
local function descend(n) return 1 + descend(n + 1) end
for _ = 1, 3 do
  local ok, message = xpcall(descend, descend, 0)
  assert(not ok and type(message) == "string")
  ok, message = pcall(descend, 0)
  assert(not ok and message:find("stack overflow"))
end
