-- Loops that count down, store conditionally or use booleans give exact results, also on shared arrays.
local SIZE = 44

local kernels = {
  function(a, b, _, n) for i = n, 1, -1 do a[i] = b[i] * 2.5 end end,
  function(a, b, _, n) for i = n, 1, -1 do a[i + 1] = b[i] end end,
  function(a, b, _, n) for i = n, 1, -1 do a[i] = b[i + 2] / 3.0 + i end end,
  function(_, b, _, n) local sum = 0.0 for i = n, 1, -1 do sum = sum + 1.0 / (b[i] + 0.1) end return sum end,
  function(a, b, _, n) for i = 1, n do if b[i] > 0.0 then a[i] = b[i] * 2.0 end end end,
  function(a, _, _, n) for i = 1, n do if a[i] > 1.0 then a[i] = 1.0 end end end,
  function(a, b, _, n) for i = 1, n do if b[i] < 0.0 then a[i] = b[i] * b[i] else a[i] = b[i] / 2.0 end end end,
  function(a, b, _, n) for i = 1, n do a[i + 1] = a[i] * 0.5 b[i] = math.sqrt(math.abs(b[i])) end end,
  function(_, _, flags, n) for i = n, 1, -1 do flags[i + 1] = flags[i] end end,
  function(a, b, _, n) for i = 1, n + 9 do if i <= n then a[i] = b[1] end end end,
  function(a, _, flags, n) for i = 1, n do flags[i] = a[i] > 0.0 end end,
  function(_, _, flags, n) local count = 0 for i = 1, n do if flags[i] then count = count + 1 end end return count end,
}

local function digest(hash, value)
  local bits = math.type(value) == "float" and string.unpack("i8", string.pack("d", value)) or value
  return hash * 1000003 + (math.tointeger(bits) or bits and 1 or 0)
end

for index, kernel in ipairs(kernels) do
  local hash = 0
  for round = 0, 2 * (SIZE - 3) - 1 do
    local a, b, flags = {}, {}, {}
    for i = 1, SIZE do
      a[i], b[i], flags[i] = ((i * 7 + round) % 23 - 11) * 0.37, ((i * 5 + round) % 13 - 6) * 0.7, (i + round) % 3 == 0
    end
    if round == 70 then flags[3] = 5 elseif round == 72 then flags = { table.unpack(a) } end
    hash = digest(hash, kernel(a, round % 2 == 1 and a or b, flags, SIZE - 4 - round // 2))
    for i = 1, SIZE do hash = digest(digest(digest(hash, a[i]), b[i]), flags[i]) end
  end
  print(index, hash)
end
