-- A low-pass filter that keeps its state in fields: work for `split-through-phi`.
local scale = tonumber(arg[1]) or 1

local Filter = {}
Filter.__index = Filter

function Filter.new(smoothing)
  return setmetatable({ keep = smoothing, take = 1 - smoothing, level = 0.0, energy = 0.0 }, Filter)
end

function Filter:feed(sample)
  self.level = self.level * self.keep + sample * self.take
  self.energy = self.energy + self.level * self.level
end

local function play(filter, samples)
  for i = 1, #samples do
    filter:feed(samples[i])
  end
end

local samples = {}
for i = 1, 2000 do samples[i] = (i * 37 % 101) / 50 - 1 end

local filter = Filter.new(0.875)
for _ = 1, 10000 * scale do play(filter, samples) end
print(("%.6f %.3f"):format(filter.level, filter.energy))
