-- Searching and replacing in strings.
local workload, random = ...

local function log(lines)
  local levels, text = { "INFO", "WARN", "ERROR", "DEBUG" }, {}
  for i = 1, 50 do
    text[i] = ("2026-03-%02d 12:%02d:07 [%s] user=name%d path=/srv/app/(item %d).txt took %d ms\n")
      :format(random(28), random(59), levels[random(4)], random(999), i, random(5000))
  end
  return table.concat(text):rep(math.ceil(lines / 50))
end

workload("plain-find", 10000, function(n)
  local text, found = log(n), 0
  for _ = 1, 20 do
    local at = text:find("took 1", 1, true)
    while at do
      found, at = found + 1, text:find("took 1", at + 1, true)
    end
  end
  return found
end)

workload("captures", 15000, function(n)
  local sum = 0
  for line in log(n):gmatch("[^\n]+") do
    local day, level, user, time = line:match("^%d+%-%d+%-(%d+) %S+ %[(%u+)%] user=(%w+).-(%d+) ms$")
    sum = sum + tonumber(day) + #level + #user + tonumber(time)
  end
  return sum
end)

workload("gmatch", 12000, function(n)
  local letters = 0
  for word in log(n):gmatch("%a+") do letters = letters + #word end
  return letters
end)

workload("gsub-string", 5000, function(n)
  local text = log(n)
  return #text:gsub("%s+", "_") + #text:gsub("(%w+)=(%w+)", "%2: %1")
end)

workload("gsub-function", 7000, function(n)
  local text, escapes = log(n), { ["["] = "&lsqb;", ["]"] = "&rsqb;", ["/"] = "&sol;" }
  return #text:gsub("%d+", function(digits) return #digits end) + #text:gsub("[%[%]/]", escapes)
end)

workload("balanced-frontier", 8000, function(n)
  local text = log(n)
  return select(2, text:gsub("%b()", "")) + select(2, text:gsub("%f[%w]%u+%f[%W]", ""))
end)

workload("tokenize", 2500, function(n)
  local text, at, tokens = log(n), 1, 0
  local rules = { "^%s+", "^[%a_][%w_]*", "^%d+", "^." }
  while at <= #text do
    for i = 1, #rules do
      local _, last = text:find(rules[i], at)
      if last then
        at, tokens = last + 1, tokens + i
        break
      end
    end
  end
  return tokens
end)

workload("trim", 60000, function(n)
  local samples, length = { "  padded  ", "none", "\ta longer line of text \n", "" }, 0
  for i = 1, n do length = length + #samples[i % 4 + 1]:match("^%s*(.-)%s*$") end
  return length
end)
