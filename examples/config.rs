//! Reads a configuration file that is written in Lua into Rust structs.
//!
//! `cargo run --example config --features serde [FILE]`

use std::collections::BTreeMap;

use moontide::{Lua, Result, Value};
use serde::Deserialize;

const DEFAULT: &str = r#"
    name = "gateway"
    workers = 2 * cpus
    routes = {}
    for index, service in ipairs { "search", "users" } do
        routes["/" .. service] = { port = 8000 + index, timeout = service == "search" and 2.5 or nil }
    end
"#;

#[derive(Deserialize)]
struct Config {
    name: String,
    workers: u16,
    routes: BTreeMap<String, Route>,
}

#[derive(Deserialize)]
struct Route {
    port: u16,
    timeout: Option<f64>,
}

fn main() -> Result<()> {
    let lua = Lua::new();
    lua.globals().set("cpus", std::thread::available_parallelism()?.get())?;

    // The file reads the globals, and what it assigns lands in a table of its own.
    let settings = lua.create_table()?;
    settings.set_metatable(Some(lua.create_table_from([("__index", lua.globals())])?))?;
    let path = std::env::args_os().nth(1);
    let chunk =
        path.as_ref().map_or_else(|| lua.load(DEFAULT).set_name("=default"), |path| lua.load_file(path));
    chunk.set_environment(settings.clone()).exec()?;

    let config: Config = lua.from_value(Value::Table(settings))?;
    println!("{} runs {} workers", config.name, config.workers);
    for (path, route) in &config.routes {
        println!("{path} goes to port {} and waits {} s", route.port, route.timeout.unwrap_or(30.0));
    }
    Ok(())
}
