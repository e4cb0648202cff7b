-- Compiles formulas to closures, and integrates them: calls through upvalues.
local scale = tonumber(arg[1]) or 1
local slices = math.ceil(1200000 * scale)

local operators = {
  ["+"] = { level = 1, make = function(a, b) return function(x) return a(x) + b(x) end end },
  ["-"] = { level = 1, make = function(a, b) return function(x) return a(x) - b(x) end end },
  ["*"] = { level = 2, make = function(a, b) return function(x) return a(x) * b(x) end end },
  ["/"] = { level = 2, make = function(a, b) return function(x) return a(x) / b(x) end end },
}

local function compile(formula)
  local next_token = formula:gsub("%p", " %0 "):gmatch("%S+")
  local token = next_token()
  local expression

  local function operand()
    local first = token
    token = next_token()
    if first == "x" then return function(x) return x end end
    if first == "(" then
      local inner = expression(1)
      token = next_token()
      return inner
    end
    local constant = tonumber(first) + 0.0
    return function() return constant end
  end

  function expression(level)
    local result = operand()
    while operators[token] and operators[token].level >= level do
      local operator = operators[token]
      token = next_token()
      result = operator.make(result, expression(operator.level + 1))
    end
    return result
  end

  return expression(1)
end

for _, formula in ipairs { "4 / (1 + x * x)", "x * x * x - 2 * x + 1", "(1 - x) * (1 + x) / (2 + x)" } do
  local f, sum = compile(formula), 0.0
  for i = 1, slices do
    sum = sum + f((i - 0.5) / slices)
  end
  print(("%-32s from 0 to 1: %.8f"):format(formula, sum / slices))
end
