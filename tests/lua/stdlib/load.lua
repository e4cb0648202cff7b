-- `load` with a reader.

local _, gives = dofile "../../checks.lua"

-- A reader of `text` in pieces of `size` bytes, and a function that says how much it has given.
local function pieces(text, size)
  local given = 0
  return function()
    local piece = text:sub(given + 1, given + size)
    given = given + #piece
    return piece
  end, function() return given end
end

-- Where the pieces end makes no difference.
for _, text in ipairs {
  "local name <const> = 0x1p+4 // 1e1 .. '' --[==[ ]] ]==] return name ~= ..., 1 << 2 >= 3",
  "local t = { x --[[ c ]] = 'a\\z \r\n b\\u{48}\\065\\x41', y == nil, [=[\r\n]]]=] } return t.x, t[1], t[2]",
  "\r\n\n\r--\n::l:: return debug.getinfo(1, 'l').currentline -- end",
  "x = 'open", "x = [[open\n", "--[[ open", "x = 3..2", "x = '\\xZ'", "x = [=", "return { a", "x = = 1",
} do
  local function outcome(chunk)
    local f, message = load(chunk, "=text")
    return f and ("%s %s %s"):format(table.unpack({ f() }, 1, 3)) or message
  end
  for size = 1, 7 do gives(outcome(text), outcome((pieces(text, size)))) end
end

-- A syntax error ends the reading, and so does a chunk of the wrong kind.
local read, given = pieces("x = 1\nx = =\nx = 3\nx = 4\n", 6)
gives("nil|text:2: unexpected symbol near '='", load(read, "=text"))
gives("12", given())
assert(not load(function() return "endless nonsense " end))
gives("nil|attempt to load a text chunk (mode is 'b')", load(function() return "x = 1 " end, "=text", "b"))

-- A token of very many pieces, and a dump.
gives("300000", #load((pieces("return [[" .. ("x"):rep(300000) .. "]]", 1)))())
gives("7", load((pieces(string.dump(function() return 7 end), 3)))())

-- A reader may itself load, and collect garbage.
read = pieces("return 'outer'", 2)
gives("outer", load(function() collectgarbage() return load("return ...")(read()) end)())

-- A reader's error goes through the innermost message handler, and a syntax error does not.
local function handler(message) return "handled " .. message end
local function failing() error("r", 0) end
gives("true|nil|handled r", xpcall(load, handler, failing))
gives("true|nil|handled reader function must return a string", xpcall(load, handler, function() return {} end))
gives("true|true|nil|r", xpcall(pcall, handler, load, failing))
gives("true|nil|text:1: unexpected symbol near '?'", xpcall(load, handler, pieces("?", 1), "=text"))
read = pieces("return 1 ", 9)
gives("true|nil|r", pcall(load, function() local piece = read() return piece ~= "" and piece or failing() end))
