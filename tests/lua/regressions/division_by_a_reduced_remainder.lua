-- The divisor is never zero, so its check goes. Under the test of `x` the remainder is `x` itself, which does not
-- change in the loop; but `a // (x + 1)` must not move before the loop, where `x` may be -1.

local function sum_of_quotients(a, x, n)
  local sum = 0
  for i = 1, n do
    local quotient = a // (x % ((i & 3) + 8) + 1)
    if i % 3 ~= 0 and x >= 0 and x < 5 then sum = sum + quotient end
  end
  return sum
end

local total = 0
for k = 1, 3000 do total = total + sum_of_quotients(100, k % 8 - 1, 50) end
assert(total == 2907000)
