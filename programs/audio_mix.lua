-- Mixes and limits audio tracks: float maps and an integer sum, which `vectorize` runs two lanes at a time.
local scale = tonumber(arg[1]) or 1
local samples, blocks = 1024, math.ceil(8000 * scale)

local function tone(period)
  local wave = {}
  for i = 1, samples do
    wave[i] = (i % period) / period * 2.0 - 1.0
  end
  return wave
end

local function mix(out, left, right, balance)
  for i = 1, samples do
    out[i] = left[i] * (1.0 - balance) + right[i] * balance
  end
end

-- Squeezes the signal softly into the range from -1 to 1.
local function limit(signal, gain)
  for i = 1, samples do
    local x = signal[i] * gain
    signal[i] = x / (1.0 + math.abs(x))
  end
end

local function count_loud(signal, threshold)
  local loud = 0
  for i = 1, samples do
    if signal[i] > threshold then loud = loud + 1 end
  end
  return loud
end

local bass, lead, out = tone(200), tone(37), tone(1)
local loud = 0
for block = 1, blocks do
  mix(out, bass, lead, block / blocks)
  limit(out, 3.0)
  loud = loud + count_loud(out, 0.5)
end
print(("%d loud samples, the last one at %.6f"):format(loud, out[samples]))
