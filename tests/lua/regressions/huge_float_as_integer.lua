-- Compiled code converts a float by adding a constant and taking the bits. For this one float, the
-- wrong integer that gives rounds back to the float itself.

local function to_integer(x) return x | 0 end

for i = 1, 3000 do assert(to_integer(i + 0.0) == i) end
assert(to_integer(-0x1.fd60bfd00bfd0p+62) == -9176136965836193792)
