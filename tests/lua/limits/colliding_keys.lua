-- Fills tables with keys that collide under common hash functions. The argument is how many of each kind.

local count = tonumber((...)) or 4000
local padding = ("x"):rep(60)

for name, key in pairs {
  high_bits = function(i) return i << 40 end,
  powers_of_two_apart = function(i) return i << 20 end,
  equal_halves = function(i) return i << 32 | i end,
  multiples_of_the_mask = function(i) return i * 1023 * 4095 * 65535 * 262143 end,
  -- The inverse of the multiplier in Fibonacci hashing.
  fibonacci = function(i) return i * 0xf1de83e19937733d end,
  near_floats = function(i) return 1 + i * 2^-52 end,
  huge_floats = function(i) return i * 2^200 end,
  short_strings = function(i) return ("%020d"):format(i) end,
  long_strings = function(i) return padding .. i .. padding end,
} do
  local t = {}
  for i = 1, count do t[key(i)] = i end
  for i = 1, count do assert(t[key(i)] == i, name) end
  -- A full table must not be rebuilt for each key that comes and goes.
  for i = 1, count do t[key(i)], t[key(count + i)] = nil, i end
end
