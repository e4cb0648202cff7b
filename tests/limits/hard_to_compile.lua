-- Code that is costly to compile. Usage: hard_to_compile.lua SHAPE SIZE ROUNDS. It prints a checksum.
-- Without arguments it lists the shapes.

local function lines(count, format)
  local result = {}
  for i = 1, count do result[i] = format(i) end
  return table.concat(result, "\n")
end

local function locals(count)
  return lines(count, function(i) return ("local v%d = %d"):format(i, i) end)
end

-- Each gives the body of a function of `n` that runs about `n` rounds and adds to `sum`.
local shapes = {}

function shapes.state_machine(size)
  return "local x = 1 n = n * 100\n" .. lines(size, function(i)
    return ("::s%d:: n = n - 1 if n < 0 then return sum end x = x * 48271 %% 65537 sum = sum + %d\n"):format(i, i)
      .. ("if x & 2 == 0 then goto s%d elseif x & 8 == 0 then goto s%d end"):format(i * 11 % size + 1, i * 17 % size + 1)
  end) .. " goto s1"
end

function shapes.loop_nest(size)
  local depth = math.min(size, 90)
  return "for round = 1, n do\n"
    .. lines(depth, function(i) return ("local c%d = 0 while c%d < 1 do c%d = c%d + 1"):format(i, i, i, i) end)
    .. " sum = sum + round if sum < 0 then return sum end "
    .. lines(depth, function(i) return ("end sum = sum ~ c%d"):format(depth + 1 - i) end) .. " end"
end

function shapes.if_chain(size)
  return ("for round = 1, n * 10 do local k = round %% %d if k == 0 then sum = sum + 1\n"):format(size)
    .. lines(size, function(i) return ("elseif k == %d then sum = sum * 3 + %d"):format(i, i) end) .. " end end"
end

function shapes.live_locals(size)
  return locals(180) .. " for round = 1, n do\n" .. lines(size, function(i)
    return ("if round & %d == 0 then v%d = v%d + tonumber('1') end"):format(1 << i % 3, i % 180 + 1, i * 7 % 180 + 1)
  end) .. " end " .. lines(180, function(i) return ("sum = sum + v%d"):format(i) end)
end

-- Each round of lifting finds that one more variable becomes a float.
function shapes.widening(size)
  return locals(180) .. " for round = 1, n do\n"
    .. lines(179, function(i) return ("v%d = v%d"):format(i, i + 1) end) .. " v180 = round / 2\n"
    .. lines(size, function(i) return ("sum = sum + v%d"):format(i % 180 + 1) end) .. " end"
end

function shapes.polymorphic(size)
  return "local objects = {{x = 1}, {a = 0, x = 2.5}, {b = 0, x = 3}, {c = 0, x = 4}}\n"
    .. "for round = 1, n do\n"
    .. lines(size, function(i) return ("sum = sum + objects[(round + %d) %% 4 + 1].x"):format(i) end) .. " end"
end

function shapes.many_loops(size)
  return "local t = {1, 2, 3, 4, 5, 6, 7, 8, 9} for round = 1, n do\n"
    .. lines(size, function(i) return ("for i = 1, #t do sum = sum + t[i] * %d end"):format(i) end) .. " end"
end

function shapes.allocations(size)
  return "for round = 1, n do local p = {x = round}\n" .. lines(size, function(i)
    return ("if round & %d == 0 then p = {x = p.x + %d} end"):format(1 << i % 3, i)
  end) .. " sum = sum + p.x end"
end

local shape, size, rounds = ...
if not shape then
  local names = {}
  for name in pairs(shapes) do names[#names + 1] = name end
  table.sort(names)
  return print(table.concat(names, "\n"))
end
local source = "local n, sum = ..., 0 do " .. shapes[shape](tonumber(size)) .. " end return sum"
print(assert(load(source, "=" .. shape))(tonumber(rounds)))
