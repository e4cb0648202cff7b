-- Loads a chunk that is one big table of records. The argument is its size in megabytes.

local bytes = (tonumber((...)) or 0.5) * 1e6
local count, size, has_ended = 0, 0, false
local data = assert(load(function()
  if size == 0 then
    size = 1
    return "return {\n"
  elseif size < bytes then
    count = count + 1
    local record = ('{id = %d, name = "item %d", weight = %d.25, tags = {"a", "b%d"}},\n'):format(count, count, count, count % 1000)
    size = size + #record
    return record
  elseif not has_ended then
    has_ended = true
    return "}"
  end
end))()
assert(#data == count and data[count].name == "item " .. count and data[count].weight == count + 0.25)
