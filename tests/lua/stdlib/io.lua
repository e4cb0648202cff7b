-- Files, their buffers, and pipes.

local fails, gives = dofile "../../checks.lua"

local name = os.tmpname()
local function save(text) assert(io.open(name, "w")):write(text):close() end
local function contents()
  local file <close> = assert(io.open(name, "rb"))
  return file:read("a")
end

save("one\ntwo\r\n\n 12 -0x1p4 1e+ tail")
local file = assert(io.open(name))
gives("one|two\r\n||12|-16.0|nil", file:read("l", "L", "l", "n", "n", "n", "l"))
gives("| t|ail||nil", file:read(0, 2, 1 << 20, "a", 0))
gives("1|ne|4|7", file:seek("set", 1), file:read(), file:seek(), file:seek("cur", 3))
gives("nil|Bad file descriptor|9", file:write("x"))
gives("nil|Invalid argument|22", file:seek("set", -1))
fails("invalid format", file.read, file, "x")
fails("invalid option 'top'", file.seek, file, "top")
gives("file|true|closed file|file (closed)|nil", io.type(file), file:close(), io.type(file), file, io.type({}))
fails("attempt to use a closed file", file.read, file)
fails("FILE* expected, got table", file.read, {})

-- Reads and writes share one position.
save("abcdef")
file = assert(io.open(name, "r+"))
gives("ab|2", file:read(2), file:seek())
gives("4|ef", file:write("X", 1):seek(), file:read("a"))
file:close()
assert(io.open(name, "a")):write(2.5, " ", 1e100, " ", 3.0):close()
gives("abX1ef2.5 1e+100 3", contents())

file = assert(io.open(name, "w"))
file:setvbuf("full")
gives("", file:write("a") and contents())
gives("a", file:flush() and contents())
file:setvbuf("line")
gives("a\n", file:write("\n") and contents())
file:setvbuf("no")
gives("a\nb", file:write("b") and contents())
file:write("c")
file:close()
io.open(name, "w"):write("collected")
collectgarbage()
gives("collected", contents())

-- Lines of every length, across many buffers.
local lines = {}
for i = 1, 600 do lines[i] = ("x"):rep(i == 300 and 200000 or i) end
save(table.concat(lines, "\n"))
local count = 0
local iterator, _, _, handle = io.lines(name)
for line in iterator do
  count = count + 1
  assert(line == lines[count])
end
gives("600|closed file", count, io.type(handle))
fails("file is already closed", iterator)
gives("x|\nx", io.lines(name, 1, 2)())

-- Counts and numerals that straddle buffers.
local text = table.concat(lines, "\n")
file = assert(io.open(name))
for _, size in ipairs { 1, 4095, 0, 1, 4096, 4097, 300000, 5 } do
  local position = file:seek()
  assert(file:read(size) == text:sub(position + 1, position + size))
end
file:close()
file = assert(io.open(name, "w+"))
for i = 1, 5000 do file:write(i, " ", i + 0.5, "\n") end
file:seek("set")
for i = 1, 5000 do gives(i .. "|" .. i + 0.5, file:read("n", "n")) end
file:close()

-- The end of a file is not final.
save("first")
file = assert(io.open(name))
gives("first|nil", file:read("a", "l"))
assert(io.open(name, "a")):write("second"):close()
gives("second", file:read("l"))
file:close()

io.output(name)
io.write("via default"):close()
fails("default output file is closed", io.write, "x")
io.output(io.stdout)
io.input(name)
gives("via default", io.read())
io.input():close()
io.input(io.stdin)
gives("nil|cannot close standard file", io.stdout:close())

assert(os.remove(name))
gives("nil|" .. name .. ": No such file or directory|2", io.open(name))
fails("cannot open file '" .. name .. "' (No such file or directory)", io.input, name)
fails("invalid mode", io.open, name, "rw")
gives("nil|Is a directory|21", io.open("/"):read(1))

file = io.tmpfile()
gives("0|kept", file:write("kept"):seek("set"), file:read("a"))
file:close()

file = io.popen("echo out; exit 3")
gives("out|nil|exit|3", file:read(), file:close())
gives("true|exit|0", io.popen("cat > " .. name, "w"):write("in"):close())
gives("in", contents())
assert(os.remove(name))
