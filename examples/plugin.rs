//! Runs plug-ins that are not trusted, each in a VM of its own with limits on memory and time.
//!
//! `cargo run --example plugin`

use std::time::{Duration, Instant};

use moontide::{Function, Lua, Nil, Result};

const PLUGINS: [(&str, &str); 5] = [
    ("honest", "return function(text) log('working') return text:upper() end"),
    ("nosy", "return function() return io.open('secrets.txt'):read('a') end"),
    ("greedy", "return function(text) while true do text = text .. text end end"),
    ("stubborn", "return function() while true do pcall(function() while true do end end) end end"),
    ("confused", "return function() return {} end"),
];

fn run(name: &'static str, source: &str, input: &str) -> Result<String> {
    // A new VM has no access to files, processes, `debug` or binary chunks.
    let lua = Lua::builder().memory_limit(8 << 20).build()?;
    // This also bounds the finalizers that run when the VM is dropped.
    lua.set_deadline(Some(Instant::now() + Duration::from_millis(250)))?;

    let log = lua.create_function(move |_, message: String| {
        println!("{name} says: {message:.80}");
        Ok(())
    })?;
    lua.globals().set("log", log)?;
    lua.globals().set("print", Nil)?;
    lua.globals().set("warn", Nil)?;

    let filter: Function = lua.load(source).set_name(format!("={name}")).eval()?;
    filter.call(input)
}

fn main() {
    for (name, source) in PLUGINS {
        match run(name, source, "hello") {
            Ok(output) => println!("{name} returned {output:?}"),
            Err(error) => println!("{name} failed ({:?}): {error}", error.kind()),
        }
    }
}
