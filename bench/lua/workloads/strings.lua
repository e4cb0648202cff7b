-- Building, cutting and comparing strings.
local workload, random = ...

workload("concat", 150000, function(n)
  local names, length = { "alpha", "beta", "gamma", "delta", "epsilon" }, 0
  for i = 1, n do length = length + #(names[i % 5 + 1] .. "." .. names[i % 3 + 1] .. ":" .. i % 100) end
  return length
end)

workload("append", 250000, function(n)
  local line, length = "", 0
  for i = 1, n do
    line = line .. "word "
    if i % 100 == 0 then line, length = "", length + #line end
  end
  return length
end)

workload("table-concat", 300000, function(n)
  local parts, words = {}, { "one", "two", "three" }
  for i = 1, n do parts[#parts + 1] = words[i % 3 + 1] end
  return #table.concat(parts, ", ")
end)

workload("substrings", 250000, function(n)
  local text, length = ("the quick brown fox jumps over the lazy dog "):rep(20), 0
  for i = 1, n do length = length + #text:sub(i % 700 + 1, i % 700 + i % 61) end
  return length
end)

workload("characters", 300000, function(n)
  local text, vowels = ("programming in lua. "):rep(math.ceil(n / 20)), 0
  for i = 1, #text do
    local character = text:sub(i, i)
    if character == "a" or character == "i" or character == "o" then vowels = vowels + 1 end
  end
  return vowels
end)

workload("byte-char", 150000, function(n)
  local text, shifted = ("attackatdawn"):rep(math.ceil(n / 12)), {}
  for i = 1, #text do shifted[i] = string.char((text:byte(i) - 84) % 26 + 97) end
  return table.concat(shifted):byte(-1) + #shifted
end)

workload("case-reverse-rep", 50000, function(n)
  local length = 0
  for i = 1, n do length = length + #("Mixed Case "):rep(i % 9):upper():reverse():lower() end
  return length
end)

workload("compare", 400000, function(n)
  local words, ordered = {}, 0
  for i = 1, 101 do words[i] = "a common prefix " .. random(1000) end
  for i = 1, n do
    if words[i % 101 + 1] < words[i % 97 + 1] then ordered = ordered + 1 end
  end
  return ordered
end)

workload("format", 50000, function(n)
  local length = 0
  for i = 1, n do length = length + #("%5d %-8s %04x %q"):format(i, "name", i % 65536, "a\nb") end
  return length
end)

workload("format-float", 30000, function(n)
  local length = 0
  for i = 1, n do length = length + #("%.2f %g %10.4e"):format(i / 7, i / 13, i * 1.7) end
  return length
end)

workload("tostring", 30000, function(n)
  local length = 0
  for i = 1, n do length = length + #tostring(i * 37) + #tostring(i + 1 / 7) end
  return length
end)

workload("tonumber", 200000, function(n)
  local texts, sum = { "12345", "3.14159", "0x1F", "1e-3", " 42 ", "nothing" }, 0
  for i = 1, n do sum = sum + (tonumber(texts[i % 6 + 1]) or tonumber("zz", 36)) end
  return sum
end)
