-- One collection frees a long string whose entry leaves an all-weak table, and keeps the others.

local weak, kept = setmetatable({}, { __mode = "kv" }), {}
collectgarbage()
local before = collectgarbage("count")
weak[("a"):rep(1 << 20)] = {}
weak[("b"):rep(100)] = kept
collectgarbage()
assert(collectgarbage("count") < before + 512)
assert(next(weak) == ("b"):rep(100) and weak[next(weak)] == kept)
assert(next(weak, (next(weak))) == nil)
