-- Runs one workload of the wide benchmark, on any Lua from 5.1 on.
--
--   wide.lua FILE            lists the file's workloads, each with its small size
--   wide.lua FILE NAME SIZE  runs one and prints its checksum
--
-- A file calls `workload(name, size, body)` for each. A body's cost is linear in its size, or nearly.
local path, wanted, size = ...

local function workload(name, small_size, body)
  if not wanted then
    print(name, small_size)
  elseif name == wanted then
    print(("%.12g"):format(body(tonumber(size))))
  end
end

-- The same sequence from 1 to `limit` on every Lua, with integers or with floats.
local seed = 1
local function random(limit)
  seed = seed * 48271 % 2147483647
  return seed % limit + 1
end

assert(loadfile(path))(workload, random)
