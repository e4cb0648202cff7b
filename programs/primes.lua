-- Counts primes and twin primes with a sieve: an array of booleans.
local scale = tonumber(arg[1]) or 1
local limit = math.ceil(1000000 * scale)

local function sieve(n)
  local is_prime = { false }
  for i = 2, n do
    is_prime[i] = true
  end
  for i = 2, math.floor(math.sqrt(n)) do
    if is_prime[i] then
      for multiple = i * i, n, i do
        is_prime[multiple] = false
      end
    end
  end
  return is_prime
end

for n = limit, 4 * limit, limit do
  local is_prime = sieve(n)
  local primes, twins = 0, 0
  for i = 2, n do
    if is_prime[i] then
      primes = primes + 1
      if is_prime[i - 2] then twins = twins + 1 end
    end
  end
  print(("up to %d: %d primes, %d twin pairs"):format(n, primes, twins))
end
