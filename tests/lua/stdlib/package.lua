-- require and its searchers.

local fails, gives = dofile "../../checks.lua"

local path, cpath = package.path, package.cpath
local base = os.tmpname()
local function save(suffix, text) assert(io.open(base .. suffix, "w")):write(text):close() end
package.path, package.cpath = base .. "-?.lua;" .. base .. "/?/init.lua", base .. "-?.so"

save("-one.lua", "\xef\xbb\xbf#!shebang\nreturn { ... }")
local one, origin = require "one"
gives("one|" .. origin .. "|" .. base .. "-one.lua", one[1], one[2], origin)
gives(tostring(one), require "one")

save("-silent.lua", "")
gives("true|true", require "silent", package.loaded.silent)
save("-broken.lua", "return +")
fails("error loading module 'broken' from file '" .. base .. "-broken.lua':\n\t", require, "broken")

function package.preload.early(name) package.loaded[name] = "stored" end
gives("stored|:preload:", require "early")

gives(("false|module 'a.b' not found:\n\tno field package.preload['a.b']\n\tno file '@-a/b.lua'\n\t"
  .. "no file '@/a/b/init.lua'\n\tno file '@-a/b.so'\n\tno file '@-a.so'"):gsub("@", base), pcall(require, "a.b"))

table.insert(package.searchers, function(name) return function(_, extra) return name .. extra end, "!" end)
gives("made!|!", require "made")
table.remove(package.searchers)

gives(base .. "-one.lua", package.searchpath("one", "/none/?;" .. package.path))
gives("nil|no file 'x+y.x+y'\n\tno file ''", package.searchpath("x::y", "?.?;", "::", "+"))
gives("/\n;\n?\n!\n-\n", package.config)

save("-native.so", "")
fails("error loading module 'native' from file '" .. base .. "-native.so'", require, "native")
package.path = nil
fails("'package.path' must be a string", require, "other")

package.path, package.cpath = path, cpath
for _, suffix in ipairs { "", "-one.lua", "-silent.lua", "-broken.lua", "-native.so" } do
  assert(os.remove(base .. suffix))
end

-- `require` keeps the table of loaded modules alive, though a metamethod drops it.
do
  local registry, weak = debug.getregistry(), setmetatable({}, { __mode = "v" })
  local usual, was_alive = registry._LOADED, nil
  local function replace()
    weak[1] = setmetatable({}, { __index = function(loaded)
      loaded, registry._LOADED = nil, usual
      collectgarbage()
      was_alive = weak[1] ~= nil
    end })
    registry._LOADED = weak[1]
  end
  replace()
  package.preload.dropped = function() return "module" end
  assert(require("dropped") == "module" and was_alive)
end
