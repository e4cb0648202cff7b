//! A VM set up as the options say, and what has to happen when it ends.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::process::ExitCode;
use std::rc::Rc;

use moontide::jit::{Config, Mode};
use moontide::{Error, Lua, StdLib};

use crate::failure::Failure;
use crate::options::{JitMode, Options, Stress};
use crate::records::Records;
use crate::signals;

pub(crate) struct Session {
    lua: Lua,
    /// Shared with the handler of `os.exit`. Whoever writes them takes them.
    records: Rc<Cell<Option<Records>>>,
}

fn jit_config(options: &Options) -> Result<Config, Failure> {
    let mut config = Config { perf_map: options.jit_perf_map, ..Config::default() };
    config.mode = match options.jit {
        JitMode::On => Mode::On,
        JitMode::Off => Mode::Off,
        JitMode::Eager => Mode::Eager,
    };
    config.stress.deopt = options.jit_stress.contains(&Stress::Deopt);
    config.stress.gc = options.jit_stress.contains(&Stress::Gc);
    config.stress.panic = options.jit_stress.contains(&Stress::Panic);
    options.jit_disable.iter().try_for_each(|name| config.passes.disable(name))?;
    Ok(config)
}

impl Session {
    pub(crate) fn start(
        options: &Options,
        records: Records,
        ignore_environment: bool,
    ) -> Result<Session, Failure> {
        let config = records.configure(jit_config(options)?);
        let records = Rc::new(Cell::new(Some(records)));
        let lua = Lua::builder()
            .libraries(StdLib::ALL)
            .binary_chunks(true)
            .ignore_environment(ignore_environment)
            .buffer_output(true)
            .seed(options.seed.or((options.jit == JitMode::Eager).then_some(0)))
            .memory_limit(options.max_memory)
            .jit(config)
            .build()?;
        #[cfg(target_os = "linux")]
        #[allow(unsafe_code)]
        // SAFETY: whoever runs the command has chosen the script, which can start any program anyway.
        unsafe {
            moontide_capi::allow_c_modules(&lua)?;
        }
        let on_exit = Rc::clone(&records);
        lua.set_exit_handler(move |lua| {
            let timed_out = signals::has_timed_out();
            conclude(lua, &on_exit, None);
            // The script has chosen the status, but a timeout may have cut its finalizers short.
            if timed_out {
                eprintln!("moontide: timed out");
                std::process::exit(signals::TIMED_OUT.into());
            }
        });

        signals::direct_to(lua.interrupt_handle());
        if let Some(limit) = options.timeout {
            signals::set_timeout(limit);
        }
        Ok(Session { lua, records })
    }

    pub(crate) fn lua(&self) -> &Lua {
        &self.lua
    }

    /// For a script that never started, whose empty records would replace the last good ones.
    pub(crate) fn discard_records(&self) {
        self.records.take();
    }

    /// Runs the finalizers, writes the records, and gives the exit status. `error` is what ended the script.
    pub(crate) fn finish(self, error: Option<&Error>) -> ExitCode {
        // The system takes the heap back faster than the VM could free it.
        let lua = ManuallyDrop::new(self.lua);
        let had_timed_out = signals::has_timed_out();
        // Only a timeout can stop this.
        let _ = lua.finalize();
        let timed_out = signals::has_timed_out();
        if timed_out && !had_timed_out {
            eprintln!("moontide: timed out");
        }
        let message = error.map(|error| String::from_utf8_lossy(error.message_bytes()));
        let is_written = conclude(&lua, &self.records, message.as_deref());
        let status = if is_written && error.is_none() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
        if timed_out { signals::TIMED_OUT.into() } else { status }
    }
}

/// Writes the records, and returns whether it could.
fn conclude(lua: &Lua, records: &Cell<Option<Records>>, error: Option<&str>) -> bool {
    signals::cancel_timeout();
    let Some(records) = records.take() else { return true };
    records
        .write(&lua.jit_stats(), &lua.jit_log(), &lua.jit_profile(), error)
        .inspect_err(|failure| eprintln!("moontide: {failure}"))
        .is_ok()
}
