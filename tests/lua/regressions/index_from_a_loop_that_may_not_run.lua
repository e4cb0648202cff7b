-- The bounds check of `list[i]` goes, because `i` is small whether or not the rotated loop is entered. The load must
-- then wait for the place where both paths meet, and not for the loop, which is on only one of them.

local N <const> = 24
local max = math.max
local a, b = {}, {}
for i = N, 1, -1 do a[i], b[i] = i / 4, 10 end

local function ignore() end

local function middle(list)
  for i = 1, N do
    ignore(b[i] * max(list[N]))
    if not (i < N // 2) then return list[i] end
  end
end

for _ = 1, 5000 do assert(select(2, pcall(middle, a)) == 3.0) end
