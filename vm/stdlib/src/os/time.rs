//! `os.date`, `os.time` and `os.difftime`.

use std::time::UNIX_EPOCH;

use moontide_platform::calendar::{Conversion, Date};
use moontide_vm::{Buffer, Call, Result, Return, Value};

// What C counts years and months from.
const FIRST_YEAR: i64 = 1900;
const FIRST_MONTH: i64 = 1;

fn now() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs() as i64)
}

pub(super) fn date(call: &mut Call<'_>) -> Result<Return> {
    let format = call.optional(1, &b"%c"[..], Call::bytes)?;
    let time = if call.arg(2).is_nil() { now() } else { call.int(2)? };
    let utc_format = format.strip_prefix(b"!");
    let Some(date) = Date::at(time, utc_format.is_some()) else {
        return Err(call.error("date result cannot be represented in this installation"));
    };
    let mut rest = utc_format.unwrap_or(format);
    if rest == b"*t" {
        let table = call.new_table();
        for (name, value) in fields(&date) {
            call.set_named(table, name, value)?;
        }
        return call.ret(table);
    }
    let mut buffer = Buffer::take(call);
    while let Some(percent) = rest.iter().position(|&byte| byte == b'%') {
        call.check_interrupt()?;
        buffer.add(call, &rest[..percent])?;
        rest = &rest[percent + 1..];
        let Some((conversion, after)) = Conversion::split(rest) else {
            return Err(call.bad_arg(1, [b"invalid conversion specifier '%", rest, b"'"].concat()));
        };
        buffer.add(call, date.format(conversion, &mut [0; _]))?;
        rest = after;
    }
    buffer.add(call, rest)?;
    let string = buffer.finish(call)?;
    call.ret(string)
}

fn fields(date: &Date) -> [(&'static str, Value<'static>); 9] {
    let date = date.parts();
    let from = |part: i32, first: i64| (i64::from(part) + first).into();
    [
        ("year", from(date.tm_year, FIRST_YEAR)),
        ("month", from(date.tm_mon, FIRST_MONTH)),
        ("day", from(date.tm_mday, 0)),
        ("hour", from(date.tm_hour, 0)),
        ("min", from(date.tm_min, 0)),
        ("sec", from(date.tm_sec, 0)),
        ("yday", from(date.tm_yday, 1)),
        ("wday", from(date.tm_wday, 1)),
        ("isdst", (date.tm_isdst >= 0).then_some(date.tm_isdst > 0).into()),
    ]
}

pub(super) fn time(call: &mut Call<'_>) -> Result<Return> {
    if call.arg(1).is_nil() {
        return call.ret(now());
    }
    let table = call.table(1)?;
    let parts = [
        part(call, "year", None, FIRST_YEAR)?,
        part(call, "month", None, FIRST_MONTH)?,
        part(call, "day", None, 0)?,
        part(call, "hour", Some(12), 0)?,
        part(call, "min", Some(0), 0)?,
        part(call, "sec", Some(0), 0)?,
    ];
    let is_summer = Some(field(call, "isdst")?).filter(|value| !value.is_nil()).map(Value::is_truthy);
    let (date, time) = Date::normalize(parts, is_summer);
    for (name, value) in fields(&date) {
        let name = call.intern(name);
        call.set_index(table, name, value)?.run(call)?;
    }
    let time = time.ok_or_else(|| call.error("time result cannot be represented in this installation"))?;
    call.ret(time)
}

fn field<'a>(call: &'a mut Call<'_>, name: &str) -> Result<Value<'a>> {
    call.index(call.arg(1), call.intern(name))?.value(call)
}

/// A field of the date table, counted from `first`.
fn part(call: &mut Call<'_>, name: &str, default: Option<i32>, first: i64) -> Result<i32> {
    let value = field(call, name)?;
    let part = match value.to_int() {
        Some(int) => int.saturating_sub(first).try_into().map_err(|_| "is out-of-bound"),
        None if value.is_nil() => default.ok_or("missing in date table"),
        None => Err("is not an integer"),
    };
    part.map_err(|problem| call.error(format!("field '{name}' {problem}")))
}

pub(super) fn difftime(call: &mut Call<'_>) -> Result<Return> {
    let (end, start) = (call.int(1)?, call.int(2)?);
    call.ret((i128::from(end) - i128::from(start)) as f64)
}
