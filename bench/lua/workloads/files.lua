-- Files and the operating system.
local workload = ...

local function file_of(lines)
  local file = assert(io.tmpfile())
  local block = ("1234 56.75 and the rest of the line\n"):rep(100)
  for _ = 1, math.ceil(lines / 100) do file:write(block) end
  file:seek("set")
  return file
end

workload("write", 70000, function(n)
  local file = assert(io.tmpfile())
  for i = 1, n do file:write("line ", i, " of the file\n") end
  return file:seek("end")
end)

workload("lines", 130000, function(n)
  local length = 0
  for line in file_of(n):lines() do length = length + #line end
  return length
end)

workload("read-numbers", 50000, function(n)
  local file, sum = file_of(n), 0
  for _ = 1, n do
    local whole, fraction = file:read("*n", "*n", "*l")
    sum = sum + whole + fraction
  end
  return sum
end)

workload("read-blocks", 60000, function(n)
  local file, length = file_of(n), 0
  for block in function() return file:read(16) end do length = length + #block end
  file:seek("set")
  return length + #file:read("*a")
end)

workload("dates", 15000, function(n)
  local sum = 0
  for i = 1, n do sum = sum + #os.date("!%Y-%m-%d %H:%M:%S", i * 1000) + os.date("!*t", i * 1000).day end
  return sum
end)
