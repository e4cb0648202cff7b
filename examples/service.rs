//! Serves requests with one VM on a multi-threaded runtime. Each request has its own deadline, and a
//! busy one does not hold up its neighbours.
//!
//! `cargo run --example service --features async,send`

use std::time::{Duration, Instant};

use moontide::{Function, Lua, Result};

const HANDLER: &str = r#"
    return function(path)
        local connection <close> = setmetatable({}, {__close = function() print(path .. " has finished") end})
        if path == "/spin" then
            while true do end
        end
        local greeting = query(path == "/slow" and 60000 or 20)
        return greeting .. ", " .. path:sub(2)
    end
"#;

const LIMIT: Duration = Duration::from_millis(500);

async fn serve() -> Result<()> {
    let lua = Lua::builder().memory_limit(64 << 20).build()?;
    lua.set_time_slice(Some(Duration::from_millis(1)));

    // This stands in for a database.
    let query = lua.create_async_function(|_, milliseconds: u64| async move {
        tokio::time::sleep(Duration::from_millis(milliseconds)).await;
        Ok("Hello")
    })?;
    lua.globals().set("query", query)?;
    let handler: Function = lua.load(HANDLER).set_name("=handler").eval()?;

    let requests = ["/spin", "/ada", "/slow", "/grace"].map(|path| {
        let response = handler.call_async::<String>(path).deadline(Instant::now() + LIMIT);
        tokio::spawn(async move {
            match response.await {
                Ok(body) => println!("{path}: 200 {body}"),
                Err(error) => println!("{path}: 503 {error}"),
            }
        })
    });
    for request in requests {
        request.await.expect("a request does not panic");
    }
    Ok(())
}

fn main() -> Result<()> {
    tokio::runtime::Runtime::new()?.block_on(serve())
}
