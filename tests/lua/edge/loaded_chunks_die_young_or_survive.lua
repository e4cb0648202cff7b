-- Most loaded chunks die at once. A few live on, with profiles that name functions which are gone.

local source = [[
  local total = ...
  local function add(x) total = total + x return { total } end
  return function(visit)
    for i = 1, 5 do visit(add(i)) end
    return total
  end]]

local sum, kept = 0, {}
for i = 1, 600 do
  local run = load(source)(i)
  sum = sum + run(load("return (...)[1]"))
  if i % 7 == 0 then kept[i // 7 % 10 + 1] = run end
  if i % 11 == 0 then
    for _, old in pairs(kept) do sum = sum + old(type) end
  end
end
print(sum)
