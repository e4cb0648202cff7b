-- An immutable balanced search tree: recursion and a lot of short-lived nodes.
local scale = tonumber(arg[1]) or 1
local count = math.ceil(40000 * scale)

local function height(tree) return tree and tree.height or 0 end

local function node(left, key, right)
  return { left = left, key = key, right = right, height = 1 + math.max(height(left), height(right)) }
end

local function rotate_left(left, key, right) return node(node(left, key, right.left), right.key, right.right) end
local function rotate_right(left, key, right) return node(left.left, left.key, node(left.right, key, right)) end

local function balance(left, key, right)
  if height(left) > height(right) + 1 then
    if height(left.right) > height(left.left) then left = rotate_left(left.left, left.key, left.right) end
    return rotate_right(left, key, right)
  elseif height(right) > height(left) + 1 then
    if height(right.left) > height(right.right) then right = rotate_right(right.left, right.key, right.right) end
    return rotate_left(left, key, right)
  end
  return node(left, key, right)
end

local function insert(tree, key)
  if not tree then return node(false, key, false) end
  if key < tree.key then return balance(insert(tree.left, key), tree.key, tree.right) end
  if key > tree.key then return balance(tree.left, tree.key, insert(tree.right, key)) end
  return tree
end

local function size(tree) return tree and size(tree.left) + 1 + size(tree.right) or 0 end

local tree, seed = false, 1
for _ = 1, count do
  seed = seed * 48271 % 2147483647
  tree = insert(tree, seed % 100000)
end
print(("%d distinct keys, height %d"):format(size(tree), height(tree)))
