-- Streams numbers through a pipeline of coroutines.
local scale = tonumber(arg[1]) or 1
local count = math.ceil(1500000 * scale)

local function numbers(limit)
  return coroutine.wrap(function()
    for n = 1, limit do coroutine.yield(n) end
  end)
end

local function filter(source, keep)
  return coroutine.wrap(function()
    for value in source do
      if keep(value) then coroutine.yield(value) end
    end
  end)
end

local function map(source, change)
  return coroutine.wrap(function()
    for value in source do coroutine.yield(change(value)) end
  end)
end

local kept = filter(numbers(count), function(n) return n % 3 ~= 0 end)
local sum = 0
for residue in map(kept, function(n) return n * n % 1000 end) do
  sum = sum + residue
end
print(sum)
