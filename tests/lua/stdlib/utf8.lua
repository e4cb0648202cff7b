-- The utf8 library.

local fails, gives = dofile "../../checks.lua"

local text = "aé€😀"
gives(text .. "|", utf8.char(97, 0xe9, 0x20ac, 0x1f600), utf8.char())
gives("97|233|8364|128512", utf8.codepoint(text, 1, -1))
gives("4|2|0", utf8.len(text), utf8.len(text, 4), utf8.len(text, 11))
gives("4|7|4|11|nil", utf8.offset(text, 3), utf8.offset(text, -1), utf8.offset(text, 0, 6), utf8.offset(text, 5),
  utf8.offset(text, 6))
gives("xxxx|4", text:gsub(utf8.charpattern, "x"))

local seen = {}
for position, code in utf8.codes(text) do seen[#seen + 1] = position .. ":" .. code end
gives("1:97|2:233|4:8364|7:128512", table.unpack(seen))

for _, bad in ipairs { "\x80", "\xc0\x80", "\xe0\x9f\xbf", "\xe2\x82", "\xfe", "\xff" } do
  gives("nil|3", utf8.len("ab" .. bad, 1, -1, true))
  fails("invalid UTF-8 code", utf8.codepoint, bad)
  fails("invalid UTF-8 code", function() for _ in utf8.codes("a" .. bad) do end end)
end

-- Surrogates and values beyond Unicode need the lax mode.
for _, code in ipairs { 0xd800, 0xdfff, 0x110000, 0x200000, 0x4000000, 0x7fffffff } do
  gives("nil|1", utf8.len(utf8.char(code)))
  assert(utf8.codepoint(utf8.char(code), 1, 1, true) == code)
end

fails("value out of range", utf8.char, 0x80000000)
fails("bad argument #3 to 'utf8.codepoint' (out of bounds)", utf8.codepoint, text, 1, 11)
fails("initial position out of bounds", utf8.len, text, 0)
fails("final position out of bounds", utf8.len, text, 1, 11)
fails("initial position is a continuation byte", utf8.offset, text, 1, 3)
fails("position out of bounds", utf8.offset, text, 1, 12)
