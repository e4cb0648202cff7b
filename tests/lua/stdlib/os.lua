-- Dates, files and commands.

local fails, gives = dofile "../../checks.lua"

local moment = 951827696
gives("2000-02-29 12:34:56 060 Tue %", os.date("!%Y-%m-%d %H:%M:%S %j %a %%", moment))
gives("Tue Feb 29 12:34:56 2000|02/29/00|00", os.date("!%c", moment), os.date("!%Ex", moment), os.date("!%Oy", moment))
local date = os.date("!*t", moment)
gives("2000|2|29|12|34|56|3|60|false", date.year, date.month, date.day, date.hour, date.min, date.sec, date.wday,
  date.yday, date.isdst)
assert(os.time(os.date("*t", moment)) == moment)
fails("invalid conversion specifier '%Ez b'", os.date, "a %Ez b")
fails("date result cannot be represented", os.date, "%Y", math.maxinteger)

date = { year = 2023, month = 14, day = 30 }
os.time(date)
gives("2024|3|1|12|61", date.year, date.month, date.day, date.hour, date.yday)
fails("field 'day' missing in date table", os.time, { year = 2000, month = 1 })
fails("field 'month' is not an integer", os.time, { year = 2000, month = 1.5, day = 1 })
fails("field 'year' is out-of-bound", os.time, { year = 1 << 40, month = 1, day = 1 })
gives("6.0|float|integer", os.difftime(10, 4), math.type(os.clock()), math.type(os.time()))

local name = os.tmpname()
assert(os.rename(name, name .. ".moved"))
gives("nil|No such file or directory|2", os.rename(name, name .. ".moved"))
assert(os.remove(name .. ".moved"))
gives("nil|" .. name .. ": No such file or directory|2", os.remove(name))
assert(os.execute("mkdir " .. name) and os.remove(name))

gives("true", os.execute())
gives("true|exit|0", os.execute("true"))
gives("nil|exit|7", os.execute("exit 7"))
gives("nil|signal|9", os.execute("kill -9 $$"))
gives("string|nil|nil", type(os.getenv("PATH")), os.getenv("NO SUCH VARIABLE"), os.getenv(""))
gives("C|C|nil", os.setlocale(), os.setlocale("C", "time"), os.setlocale("no-such-locale"))
fails("invalid option 'colour'", os.setlocale, "C", "colour")
