-- Loops that vectorize give exact results at every length, on distinct and on shared arrays.
local SIZE = 44

local floats = {
  function(a, b, c, n) for i = 1, n do a[i] = b[i] * 2.5 - c[i] end end,
  function(a, b, _, n) for i = 1, n do a[i + 1] = b[i] / 3.0 end end,
  function(a, b, _, n) for i = 1, n do a[i] = math.sqrt(math.abs(b[i + 3])) end end,
  function(a, b, c, n) for i = 1, n do a[i] = a[i] + b[2] * c[i] end end,
  function(a, b, c, n) for i = 1, n do a[i] = math.min(b[i], c[i]) end end,
  function(a, b, _, n) for i = 1, n do local x = b[i]; a[i] = x < 0.0 and -x or x * 0.5 end end,
  function(_, b, _, n) local sum = 0.0; for i = 1, n do sum = sum + 1.0 / (b[i] + i) end; return sum end,
  function(a, b, c, n)
    local sum = 0.0
    for i = 1, n do
      sum = sum + b[i]
      a[i] = sum
      c[i] = math.sqrt(math.abs(b[i])) / 7.0 / (b[i] + 0.3)
    end
  end,
}

local integers = {
  function(a, _, _, n) for i = 1, n do a[i] = n end end,
  function(a, b, c, n) for i = 1, n do a[i] = (b[i] << 61) + c[i] ~ b[i + 1] end end,
  function(_, b, _, n) local sum = 1; for i = 1, n do sum = sum + (b[i] << 60) end; return sum end,
  function(_, b, _, n) local most = -5; for i = 1, n do if b[i] > most then most = b[i] end end; return most end,
  function(_, b, c, n) local count = 0; for i = 1, n do if b[i] < c[i] then count = count + 1 end end; return count end,
}

local booleans = {
  function(a, _, _, n) for i = 1, n do a[i] = true end end,
  function(a, b, _, n) for i = 1, n do a[i + 2] = b[i] end end,
}

local function digest(hash, value)
  local bits = math.type(value) == "float" and string.unpack("i8", string.pack("d", value)) or value
  return hash * 1000003 + (math.tointeger(bits) or bits and 1 or 0)
end

local function exercise(name, kernels, element)
  for index, kernel in ipairs(kernels) do
    local hash = 0
    for round = 0, 4 * (SIZE - 3) - 1 do
      local arrays = { {}, {}, {} }
      for k, array in ipairs(arrays) do
        for i = 1, SIZE do array[i] = element((i * 7 + k * 5 + round) % 23 - 11) end
      end
      local a, b, c = table.unpack(arrays)
      local sharing = round % 4
      hash = digest(hash, kernel(a, sharing == 2 and a or b, sharing == 3 and a or c, SIZE - 4 - round // 4))
      for i = 1, SIZE do hash = digest(digest(hash, a[i]), c[i]) end
    end
    print(name, index, hash)
  end
end

exercise("float", floats, function(k) return k == 0 and -0.0 or k * 0.37 end)
exercise("integer", integers, function(k) return k end)
exercise("boolean", booleans, function(k) return k % 3 == 0 end)
