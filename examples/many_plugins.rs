//! Keeps a thousand plug-ins loaded, each in its own VM, and lends them the host's state for each event.
//!
//! `cargo run --example many_plugins`

use std::time::{Duration, Instant};

use moontide::{Function, Lua, Result, UserData, UserDataMethods};

const PLUGINS: usize = 1000;
const EVENTS: i64 = 10;

const SOURCE: &str = "
    local id, seen = ..., 0
    return function(tally, event)
        while id == 13 do end
        seen = seen + event
        tally:add(seen)
    end
";

struct Tally(i64);

impl UserData for Tally {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method_mut("add", |_, this, points: i64| {
            this.0 = this.0.saturating_add(points);
            Ok(())
        });
    }
}

struct Plugin {
    id: usize,
    lua: Lua,
    on_event: Function,
}

impl Plugin {
    fn load(id: usize) -> Result<Plugin> {
        let lua = Lua::builder().memory_limit(1 << 20).build()?;
        let on_event = lua.with_deadline(soon(), || lua.load(SOURCE).set_name("=plugin").call(id))?;
        Ok(Plugin { id, lua, on_event })
    }

    fn notify(&self, tally: &mut Tally, event: i64) -> Result<()> {
        self.lua.scope(|scope| {
            let tally = scope.create_userdata_ref_mut(tally)?;
            self.lua.with_deadline(soon(), || self.on_event.call((tally, event)))
        })
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        // Dropping the VM runs the script's finalizers.
        let _ = self.lua.set_deadline(Some(soon()));
    }
}

fn soon() -> Instant {
    Instant::now() + Duration::from_millis(250)
}

fn main() -> Result<()> {
    let mut plugins = (0..PLUGINS).map(Plugin::load).collect::<Result<Vec<_>>>()?;
    let mut tally = Tally(0);
    for event in 1..=EVENTS {
        plugins.retain(|plugin| {
            let outcome = plugin.notify(&mut tally, event);
            outcome.inspect_err(|error| println!("unloading plug-in {}: {error}", plugin.id)).is_ok()
        });
    }
    let heap: usize = plugins.iter().map(|plugin| plugin.lua.used_memory()).sum();
    println!(
        "{} plug-ins gave {} points, with {} bytes of objects each",
        plugins.len(),
        tally.0,
        heap / plugins.len()
    );
    Ok(())
}
