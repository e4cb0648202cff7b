-- string.pack, unpack and packsize.

local fails, gives = dofile "../../checks.lua"

local pack, unpack, packsize = string.pack, string.unpack, string.packsize

gives("\1\2\3|\3\2\1|\255\254", pack(">I3", 0x010203), pack("<I3", 0x010203), pack(">h", -2))
gives("\2hiyo\0ab\0\0\0", pack("s1 z c4 x", "hi", "yo", "ab"))
gives("hi|yo|ab\0\0|12", unpack("s1 z c4 x", "\2hiyo\0ab\0\0\0"))
gives("\x3f\x80\0\0|0.1|9", pack(">f", 1), unpack(">d", pack(">d", 0.1)))
gives("\1\0\0\0\2\0\0\0", pack("<!4 b i4", 1, 2))
gives("9|16|8|12", packsize("bd"), packsize("!bd"), packsize("!bXj"), packsize("!4bj"))
gives("99|4", unpack("B", "abc", -1))

for size = 1, 16 do
  local max = size < 8 and (1 << 8 * size - 1) - 1 or math.maxinteger
  for _, int in ipairs { 0, 1, -1, max, -max - 1 } do
    local little = pack("<i" .. size, int)
    assert(#little == size and little:reverse() == pack(">i" .. size, int))
    assert(unpack("<i" .. size, little) == int and unpack(">i" .. size, little:reverse()) == int)
  end
  if size < 8 then
    fails("integer overflow", pack, "i" .. size, max + 1)
    fails("unsigned overflow", pack, "I" .. size, -1)
  elseif size > 8 then
    fails(size .. "-byte integer does not fit into Lua Integer", unpack, "I" .. size, ("\255"):rep(size))
  end
end

fails("integral size (17) out of limits [1,16]", pack, "i17", 1)
fails("invalid format option 'y'", pack, "y")
fails("missing size for format option 'c'", pack, "c", "")
fails("invalid next option for option 'X'", pack, "Xz")
fails("format asks for alignment not power of 2", pack, "!4 i3", 1)
fails("bad argument #3 to 'string.pack' (number expected, got nil)", pack, "bb", 1)
fails("string longer than given size", pack, "c1", "ab")
fails("string length does not fit in given size", pack, "s1", ("x"):rep(256))
fails("string contains zeros", pack, "z", "\0")
fails("variable-length format", packsize, "s")
fails("data string too short", unpack, "s8", ("\255"):rep(8))
fails("unfinished string for format 'z'", unpack, "z", "abc")
fails("initial position out of string", unpack, "b", "a", 3)
