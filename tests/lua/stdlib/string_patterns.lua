-- find, match, gmatch and gsub.

local fails, gives = dofile "../../checks.lua"

gives("2|2", ("a.b"):find(".", 1, true))
gives("4|5", ("ab ab"):find("ab", -3))
gives("4|3", ("abc"):find("", 4))
gives("nil", ("abc"):find("", 5))
gives("2|3", ("a)]"):find(")]"))
gives("1|7|key|val", ("key=val;"):find("(%w+)=(%w+)"))
gives("b", ("abc"):match("^b", 2))
gives("nil", ("abc"):match("^b"))
gives("2|bc|c|4", ("abc"):match("()(b(c))()"))
gives("a  b", ("  a  b \t"):match("^%s*(.-)%s*$"))
gives("a/b|c.lua", ("a/b/c.lua"):match("(.*)/(.*)"))
gives("aa|a", ("aaab"):match("(a*)(a)b"))
gives("a|", ("ab"):match("(a?)(a?)b"))
gives("|a", ("ab"):match("(a?)(a)b"))
gives("(b(c))|'x'", ("a(b(c))d)"):match("%b()"), ("'x'y'"):match("%b''"))
gives('"|it\'s', ([[say "it's"]]):match("([\"'])(.-)%1"))
gives("]-^|$x|\0\255", ("a]-^"):match("[]^-]+"), ("a$x"):match("$x"), ("a\0\255"):match("[%z\128-\255]+"))
gives("12", string.match(3.12, "%.(%d+)"))

local everything = {}
for byte = 0, 255 do everything[#everything + 1] = string.char(byte) end
everything = table.concat(everything)
for class, size in pairs { a = 52, c = 33, d = 10, g = 94, l = 26, p = 32, s = 6, u = 26, w = 62, x = 22 } do
  assert(#everything:gsub("%" .. class:upper(), "") == size)
  assert(#everything:gsub("[^%" .. class .. "]", "") == size)
end

local function all(...)
  local found = {}
  for a, b in string.gmatch(...) do found[#found + 1] = a .. (b and ":" .. b or "") end
  return table.unpack(found)
end
gives("a||b|", all("a,,b,", "[^,]*"))
gives("a:1|b:2", all("a=1 b=2", "(%a)=(%d)"))
gives("1|2|3", all("ab", "()"))
gives("c|d", all("abcd", ".", -2))
gives("", all("ab", "", 4))
gives("^a", all("a^a", "^a"))

gives("-a-b-|3", ("ab"):gsub("", "-"))
gives("-a-c-|3", ("abc"):gsub("b*", "-"))
gives("xxa|2", ("aaa"):gsub("a", "x", 2))
gives("aaa|0", ("aaa"):gsub("a", "x", -1))
gives("xaa|1", ("aaa"):gsub("^a", "x"))
gives("b=a % a=b|1", ("a=b"):gsub("(.)=(.)", "%2=%1 %% %0"))
gives("aabb|2", ("ab"):gsub(".", "%1%1"))
gives("1a2|2", ("a"):gsub("()", "%1"))
gives("W (W) W|3", ("one (two) x"):gsub("%f[%w]%w+%f[%W]", "W"))
gives("1 $b 2.5|3", ("$a $b $c"):gsub("%$(%a)", { a = 1, b = false, c = 2.5 }))
gives("AB|2", ("ab"):gsub(".", setmetatable({}, { __index = function(_, key) return key:upper() end })))
gives("b-a c|1", ("a b c"):gsub("(.) (.)", function(a, b) return (b .. " " .. a):gsub(" ", "-") end))
gives("a7c|1", ("abc"):gsub("b", 7))
gives("abc|0", ("abc"):gsub("x", "%"))
gives("x1x1|2", ("ab"):gsub(".", function() collectgarbage() return ("x%d"):format(1) end))

fails("invalid use of '%' in replacement string", string.gsub, "a", "a", "%")
fails("invalid capture index %2", string.gsub, "a", "(a)", "%2")
fails("invalid replacement value (a table)", string.gsub, "a", "a", { a = {} })
fails("string/function/table expected, got no value", string.gsub, "a", "a")
for pattern, message in pairs {
  ["a%"] = "ends with '%'", ["[a"] = "missing ']'", ["[]"] = "missing ']'", ["%bx"] = "missing arguments to '%b'",
  ["%fa"] = "missing '[' after '%f'", ["(a"] = "unfinished capture", ["a)"] = "invalid pattern capture",
  ["(a%1)"] = "invalid capture index %1", [("()"):rep(33)] = "too many captures",
} do
  fails(message, string.match, "a", pattern)
end
-- Anchored patterns that start with a literal, on subjects around the length of a word.
for length = 1, 10 do
  local subject = ("function()"):sub(1, length)
  for literal = 1, 9 do
    local pattern = "^()" .. ("function("):sub(1, literal):gsub("%(", "%%(")
    assert((subject:find(pattern) == 1) == (literal <= length))
    assert((("x" .. subject):find(pattern, 2) == 2) == (literal <= length))
    assert(not (subject:sub(1, literal - 1) .. "\0 and more"):find(pattern))
  end
end
gives("ac", ("ac and more text"):match("^ab?c"))
gives("nil", ("b"):match("a["))
fails("pattern too complex", string.match, ("a"):rep(300), ("a?"):rep(300))
