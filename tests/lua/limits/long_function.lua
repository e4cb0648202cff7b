-- Makes one long function hot. The argument is its number of lines.

local count = tonumber((...)) or 300
local lines, step = {"local t, x = ..."}, 0
for i = 1, count do
  lines[i + 1] = i % 4 == 0 and "if x & 1 == 0 then t.even = t.even + 1 end" or "x = x + " .. i
  step = step + (i % 4 == 0 and 0 or i)
end
local f, t = assert(load(table.concat(lines, "\n") .. "\nreturn x")), {even = 0}
for x = 1, 4000 do assert(f(t, x) == x + step) end
assert(t.even == count // 4 * 2000)
