-- Protected calls that catch errors, and whose callers take however many results there are.
local calls, numbers = 0, {}
for i = 1, 40 do numbers[i] = i end

local function work(i, count)
  calls = calls + 1
  if i % 3 == 0 then error({ code = i }) end
  if i % 7 == 0 then return i.field end
  return table.unpack(numbers, 1, count)
end

local function handler(problem) return type(problem) end
local function attempt(...) return pcall(work, ...) end

for _, most in ipairs { 1, 3, 1, 12, 40, 0 } do
  local total, last = 0, nil
  for i = 1, 3000 do
    local count = most - i % (most + 1) // 2
    last = table.pack(xpcall(work, handler, i, count))
    total = total + last.n + select("#", attempt(i, count)) + #{ pcall(table.unpack, numbers, 1, count) }
  end
  print(total, calls, last.n, last[1], last[2])
end
