-- The quick cases of `%` and `^` on floats agree with the general ones, down to the sign of a zero.
local function by_eight(x) return x % 8.0 end
local function by(x, y) return x % y end
local function power(x, y) return x ^ y end
local values = { 5.5, -5.5, 16.0, -16.0, 0.0, -0.0, 2.0 ^ 60 + 2048, -2.0 ^ 60, -2.0 ^ 53 + 3, -5e-324, -1e-300, 1e308, math.huge }
local function show(x) return x ~= x and "nan" or ("%a"):format(x) end

for round = 1, 300 do
  for _, x in ipairs(values) do
    local quick = show(by_eight(x))
    assert(quick == show(by(x, 8.0)))
    if round == 300 then print(quick) end
  end
end
print(show(power(0.5, 1074)), show(power(0.5, 1501)), show(power(0.999, 740000)), show(power(0.999, 751000)))
print(show(power(-0.5, 1501)), show(power(0.5, math.huge)), show(power(2.0, -1501)), show(power(0.5, 0 / 0)))
