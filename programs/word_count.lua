-- Counts the words of a generated text: patterns, string keys and sorting.
local scale = tonumber(arg[1]) or 1
local sentences = math.ceil(70000 * scale)

local syllables = { "ka", "lo", "mi", "nu", "ra", "shi", "te", "vo", "an", "el", "or", "us" }
local seed = 7
local function random(n)
  seed = seed * 48271 % 2147483647
  return seed % n + 1
end

local function sentence()
  local words = {}
  for i = 1, 4 + random(6) do
    local word = ""
    for _ = 1, random(4) do
      word = word .. syllables[random(#syllables)]
    end
    words[i] = word
  end
  return (table.concat(words, " "):gsub("^%l", string.upper)) .. "."
end

local lines = {}
for i = 1, sentences do
  lines[i] = sentence()
end

local counts, words = {}, {}
for word in table.concat(lines, "\n"):lower():gmatch("%a+") do
  if not counts[word] then words[#words + 1] = word end
  counts[word] = (counts[word] or 0) + 1
end

table.sort(words, function(a, b)
  if counts[a] ~= counts[b] then return counts[a] > counts[b] end
  return a < b
end)
print(#words .. " different words")
for rank = 1, 5 do
  print(("%d. %-6s %d"):format(rank, words[rank], counts[words[rank]]))
end
