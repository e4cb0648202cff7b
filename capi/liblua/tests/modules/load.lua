-- Loads C modules in every way. The argument is the folder that holds sample.so and dependent.so.
-- The script checks its own results, so it needs no other implementation beside it.

local folder = ...
local library = folder .. "/sample.so"
package.path = folder .. "/?.lua"
package.cpath = folder .. "/absent/?.so;" .. folder .. "/?.so"

local function check(label, actual, expected)
  assert(actual == expected, ("%s: expected %s, got %s"):format(label, expected, actual))
  print(label)
end

local function check_error(label, expected, f, ...)
  local ok, message = pcall(f, ...)
  assert(not ok and message:find(expected, 1, true), ("%s: got %s"):format(label, message))
  print(label)
end

local sample, origin = require "sample"
check("a module's function", sample.add(1, 2), 3)
check("the loader's data", origin, library)
check("one load only", require "sample", sample)
check_error("a function's name", "bad argument #2 to 'sample.add'", sample.add, 1)

check("a submodule", require "sample.part", ("luaopen_sample_part(sample.part, %s)"):format(library))
check("a loader without a result", require "sample.silent", true)
check_error("a loader that fails", "cannot open", require, "sample.failing")
check_error("no such submodule", ("no module 'sample.none' in file '%s'"):format(library), require, "sample.none")
check_error("no such file", ("no file '%s/absent/none.so'"):format(folder), require, "none")

local open = package.loadlib(library, "luaopen_sample")
check("loadlib", open().add, sample.add)
check("loadlib again", package.loadlib(library, "luaopen_sample"), open)
check("loadlib without the function", select(3, package.loadlib(library, "none")), "init")
check("loadlib without the file", select(3, package.loadlib(folder .. "/none.so", "f")), "open")
check("linking without the file", select(3, package.loadlib(folder .. "/none.so", "*")), "open")

check_error("symbols are local", "sample_answer", require, "dependent")
-- A state opens each path only once, so this spells the path differently.
check("linking", package.loadlib(folder .. "/./sample.so", "*"), true)
check("symbols are global", require "dependent", 42)

-- A template without a mark finds its file under any name.
package.cpath = library
check("a hyphen", require "versioned-2.1", ("luaopen_versioned(versioned-2.1, %s)"):format(library))
check("a hyphen after a prefix", require "v2-versioned", ("luaopen_versioned(v2-versioned, %s)"):format(library))
check_error("no entry point", "error loading module 'other' from file", require, "other")
package.cpath = debug.getinfo(1, "S").source:sub(2)
check_error("not a library", "error loading module 'text' from file", require, "text")

local sum = 0
for i = 1, 10000 do sum = sample.add(sum, i) end
check("a hot loop", sum, 50005000)

finalized_at_exit = sample.object()
