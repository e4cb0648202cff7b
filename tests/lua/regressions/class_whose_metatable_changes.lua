-- A class has a shape of its own, which must forget a metatable `{__index = base}` when that changes.

local function use_as_class(class)
  for _ = 1, 3 do setmetatable({}, { __index = class }) end
  return class
end

-- The class may get its metatable before it is used as one, or after.
for _, derive in ipairs({
  function(base) return use_as_class(setmetatable({}, { __index = base })) end,
  function(base) return setmetatable(use_as_class({}), { __index = base }) end,
}) do
  local class = derive({ name = "old" })
  local object = setmetatable({}, { __index = class })
  local function count(name)
    local found = 0
    for _ = 1, 3000 do found = found + (object.name == name and 1 or 0) end
    return found
  end
  assert(count("old") == 3000)
  getmetatable(class).__index = { name = "new" }
  assert(count("new") == 3000)
end
