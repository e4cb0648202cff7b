-- Runs a script again and again in one process, and writes the CPU seconds of each run to a file.
--
--   warm_up.lua TIMES_FILE COUNT SCRIPT [ARGS]
local times_path, count, path = ...
local script, unpack = assert(loadfile(path)), table.unpack or unpack
local arguments = { [0] = path, select(4, ...) }
local clock, pcall, times = os.clock, pcall, assert(io.open(times_path, "w"))

local EXITED = {}
function os.exit() error(EXITED) end

for _ = 1, tonumber(count) do
  arg = arguments
  io.stdin:seek("set")
  local started = clock()
  local ok, problem = pcall(script, unpack(arguments))
  if not ok and problem ~= EXITED then error(problem, 0) end
  times:write(clock() - started, "\n")
end
times:close()
