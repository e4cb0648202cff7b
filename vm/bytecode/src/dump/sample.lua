-- Uses every operation and kind of operand of a dump. `version1.bin` was made from this text.
local a, b = ...
local count, none = 0, nil
local function bump(step)
  count = count + step
  return count
end
local t = { 1, 2.5, "three", x = true, [a] = 1 << 40, ... }
t[1], t.y, total = t[a], t[2], t.x
count = bump(-1 * count)
b = a + b - a * b / a % b // a ^ b & a | b ~ a << b >> a
b = (((((a + 1 - 1) * 2 / 2 % 3 // 4) ^ 5 & 6) | 7) ~ 8) << 9 >> 10
b = a and (-a .. ~a .. #a) or not b
b = a or b
if a == b or a < b or a <= b or a == false or a ~= true or none == nil then
  return a < 1 or a <= 1 or a > 1 or a >= 1
end
for i = 1, 3 do
  for _, v in pairs(t) do
    local guard <close> = v:open(i)
  end
end
local u, v
return print(total, u, v)
