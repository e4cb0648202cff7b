//! Times the boundary between Rust and Lua. Every engine runs this same source.
//!
//! Prints a line for each case whose name contains the argument: the name, a tab, and the
//! nanoseconds of this thread's CPU time that one operation took in the best round. The cases
//! about memory give bytes instead.

use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use cpu_time::ThreadTime;
use engine::{Function, Lua, Result, StdLib, Table, UserData, UserDataFields, UserDataMethods};
#[cfg(not(feature = "moontide"))]
use mlua as engine;
#[cfg(feature = "moontide")]
use moontide as engine;

const ROUNDS: usize = 25;
const OPERATIONS: i64 = 500_000;
const AWAITS: i64 = 20_000;
const VMS: i64 = 300;

/// Has only a method, so an engine may find that in a plain table.
struct Counter(i64);

impl UserData for Counter {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method_mut("add", |_, this, step: i64| {
            this.0 += step;
            Ok(this.0)
        });
    }
}

struct Body(i64);

impl UserData for Body {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("x", |_, this| Ok(this.0));
        fields.add_field_method_set("x", |_, this, x: i64| {
            this.0 = x;
            Ok(())
        });
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("plus", |_, this, step: i64| Ok(this.0 + step));
    }
}

/// Has the fastest kind of field that each engine offers.
struct Vector {
    x: f64,
    y: f64,
}

impl UserData for Vector {
    #[cfg(feature = "moontide")]
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_plain_field("x", engine::plain_field!(Vector, x));
        fields.add_plain_field("y", engine::plain_field!(Vector, y));
    }

    #[cfg(not(feature = "moontide"))]
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("x", |_, this| Ok(this.x));
        fields.add_field_method_get("y", |_, this| Ok(this.y));
        fields.add_field_method_set("x", |_, this, x| Ok(_ = std::mem::replace(&mut this.x, x)));
        fields.add_field_method_set("y", |_, this, y| Ok(_ = std::mem::replace(&mut this.y, y)));
    }
}

/// Each is the body of a loop that must leave `sum` at the number of iterations.
const LOOPS: [(&str, &str); 6] = [
    ("Lua calls host, integers", "sum = add(sum, 1)"),
    ("Lua calls host, a string", "sum = sum + #initial('moontide')"),
    ("userdata method", "sum = counter:add(1)"),
    ("userdata method beside fields", "sum = body:plus(sum)"),
    ("userdata getter", "sum = sum + body.x"),
    ("userdata setter", "body.x = i if i == n then sum = body.x end"),
];

fn is_chosen(name: &str) -> bool {
    name.contains(&std::env::args().nth(1).unwrap_or_default())
}

fn measure(name: &str, count: i64, mut round: impl FnMut() -> Result<i64>) -> Result<()> {
    if !is_chosen(name) {
        return Ok(());
    }
    let mut best = f64::INFINITY;
    for _ in 0..ROUNDS {
        let start = ThreadTime::now();
        assert_eq!(round()?, count, "{name}");
        best = best.min(start.elapsed().as_secs_f64());
    }
    println!("{name}\t{:.1}", best * 1e9 / count as f64);
    Ok(())
}

/// Polls without a pause, so that no executor's time is counted.
fn finish<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return output;
        }
    }
}

fn measure_awaits(lua: &Lua) -> Result<()> {
    let add: Function = lua.load("return function(a, b) return a + b end").eval()?;
    measure("host awaits Lua", AWAITS, || {
        (0..AWAITS).try_fold(0, |sum, _| finish(add.call_async((sum, 1))))
    })?;

    let run = lua
        .load("local n, add = ... local sum = 0 for i = 1, n do sum = add(sum, 1) end return sum")
        .into_function()?;
    for (name, waits) in [("Lua awaits host, ready", false), ("Lua awaits host, pending once", true)] {
        let add = lua.create_async_function(move |_, (a, b): (i64, i64)| {
            let mut waits = waits;
            std::future::poll_fn(move |_| {
                if std::mem::take(&mut waits) { Poll::Pending } else { Poll::Ready(Ok(a + b)) }
            })
        })?;
        measure(name, AWAITS, || finish(run.call_async((AWAITS, &add))))?;
    }
    Ok(())
}

/// Each access is to another object, so that no engine can move it out of its loop.
fn measure_fields(lua: &Lua) -> Result<()> {
    const VECTORS: i64 = 10_000;
    const FRAMES: i64 = 20;
    let list = || lua.create_sequence_from((0..VECTORS).map(|_| Vector { x: 1.0, y: 1.0 }));
    let tables = || lua.load("local t = {} for i = 1, ... do t[i] = {x = 1.0, y = 1.0} end return t").call(VECTORS);
    let step = "local p, v = a[i], b[i] p.x = p.x + v.x * 0.5 p.y = p.y + v.y * 0.5 sum = sum + 1";
    let cases: [(&str, &str, [Table; 2]); 4] = [
        ("plain field read", "sum = sum + a[i].x", [list()?, list()?]),
        ("plain field write", "a[i].x = sum sum = sum + 1", [list()?, list()?]),
        ("a game's step for one of 10,000 vectors, userdata", step, [list()?, list()?]),
        ("a game's step for one of 10,000 vectors, tables", step, [tables()?, tables()?]),
    ];
    for (name, body, [a, b]) in cases {
        let code = format!("local a, b = ... local sum = 0.0 for i = 1, #a do {body} end return sum");
        let frame = lua.load(&code).into_function()?;
        measure(name, VECTORS * FRAMES, || (0..FRAMES).map(|_| frame.call::<i64>((&a, &b))).sum())?;
    }
    Ok(())
}

/// This comes first, before the process has freed memory that the VMs could reuse. It needs Linux.
fn measure_memory() -> Result<()> {
    let resident_bytes = || -> Option<usize> {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let kilobytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
        Some(kilobytes.trim().strip_suffix(" kB")?.parse::<usize>().ok()? << 10)
    };
    let work = "local kept = {} for i = 1, ... do kept[i % 8] = {id = i, name = 'item ' .. i % 50, parts = {i}} end";
    let mut vms = Vec::new();
    for (history, code, rounds) in [
        ("one small chunk", "function on_event(n) return n + 1 end on_event(...)", 1),
        ("3,000 objects", work, 1_500),
        ("60,000 objects", work, 30_000),
    ] {
        let name = format!("resident bytes for each of 1,000 VMs, after {history}");
        let Some(before) = resident_bytes().filter(|_| is_chosen(&name)) else { continue };
        for _ in 0..1000 {
            let lua = Lua::new();
            lua.load(code).call::<()>(rounds)?;
            vms.push(lua);
        }
        println!("{name}\t{}", (resident_bytes().expect("it has been read before") - before) / 1000);
    }
    Ok(())
}

/// The libraries that all engines have, and that reach nothing outside.
#[cfg(not(feature = "moontide"))]
fn small_vm() -> Result<Lua> {
    Lua::new_with(StdLib::TABLE | StdLib::STRING | StdLib::MATH, Default::default())
}

#[cfg(feature = "moontide")]
fn small_vm() -> Result<Lua> {
    Lua::builder().libraries(StdLib::BASE | StdLib::TABLE | StdLib::STRING | StdLib::MATH).build()
}

fn main() -> Result<()> {
    measure_memory()?;
    let lua = Lua::new();
    let add: Function = lua.load("return function(a, b) return a + b end").eval()?;
    measure("host calls Lua, integers", OPERATIONS, || {
        (0..OPERATIONS).try_fold(0, |sum, _| add.call((sum, 1)))
    })?;

    let longer: Function = lua.load("return function(n, text) return n + #text - 7 end").eval()?;
    measure("host calls Lua, a string", OPERATIONS, || {
        (0..OPERATIONS).try_fold(0, |sum, _| longer.call((sum, black_box("moontide"))))
    })?;

    let add = lua.create_function(|_, (a, b): (i64, i64)| Ok(a + b))?;
    let initial = lua.create_function(|_, text: String| Ok(text[..1].to_owned()))?;
    for (name, body) in LOOPS {
        let code = format!(
            "local n, add, initial, counter, body = ... local sum = 0 for i = 1, n do {body} end return sum"
        );
        let run = lua.load(&code).into_function()?;
        measure(name, OPERATIONS, || run.call((OPERATIONS, &add, &initial, Counter(0), Body(1))))?;
    }

    measure_fields(&lua)?;
    measure_awaits(&lua)?;

    let use_once = |lua: Lua| lua.load("return 1").call::<i64>(());
    measure("new default VM, one chunk, drop", VMS, || (0..VMS).map(|_| use_once(Lua::new())).sum())?;
    measure("new VM of four libraries, one chunk, drop", VMS, || {
        (0..VMS).map(|_| use_once(small_vm()?)).sum()
    })
}
