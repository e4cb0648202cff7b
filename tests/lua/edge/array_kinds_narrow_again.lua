-- An array that was mixed, is found to hold one type, and is then mixed again.
local t = {}
for i = 1, 100 do t[i] = false end
for i = 1, 100 do t[i] = i + 0.5 end

local function sum(array) local total = 0 for i = 1, #array do total = total + (array[i] or 0) end return total end
local function repeated() local total = 0 for _ = 1, 200 do total = total + sum(t) end return total end

print(repeated())
for round, odd in ipairs { 7, false, "8", 9.5 } do
  t[50] = odd
  print(repeated())
  t[50], t[60] = round + 0.25, nil
  t[60] = 1.5
  print(repeated(), #t)
end
