//! A VM set up as the options say, and what has to happen when it ends.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::rc::Rc;

use moontide_jit::{Config, Mode};
use moontide_vm::{Signal, Vm};

use crate::options::{Detail, JitMode, Options, Stress};
use crate::records::Records;
use crate::{Failure, signals};

pub struct Session {
    vm: Box<Vm>,
    /// Writes the records, and returns whether it could. `os.exit` calls it too.
    conclude: Rc<dyn Fn() -> bool>,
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
    config.passes.remarks = options.jit_report == Some(Detail::Full);
    options.jit_disable.iter().try_for_each(|name| config.passes.disable(name))?;
    Ok(config)
}

impl Session {
    pub fn start(options: &Options) -> Result<Session, Failure> {
        let config = jit_config(options)?;
        let records = Records::open(options)?;
        let mut vm = Vm::new(options.seed.or((options.jit == JitMode::Eager).then_some(0)));
        vm.set_memory_limit(options.max_memory);
        let jit = moontide_jit::attach(&mut vm, Config { detail: records.detail(), ..config });
        let conclude: Rc<dyn Fn() -> bool> = Rc::new(move || {
            signals::cancel_timeout();
            records
                .write(&jit.stats(), &jit.log())
                .inspect_err(|failure| eprintln!("moontide: {failure}"))
                .is_ok()
        });
        let on_exit = Rc::clone(&conclude);
        // The script has chosen the status.
        vm.set_exit_handler(Some(Box::new(move |_| _ = on_exit())));

        signals::direct_to(vm.signals());
        if !std::io::stdout().is_terminal() {
            signals::flush_regularly();
        }
        if let Some(limit) = options.timeout {
            signals::set_timeout(limit);
        }
        Ok(Session { vm, conclude })
    }

    pub fn vm(&mut self) -> &mut Vm {
        &mut self.vm
    }

    /// Runs the finalizers, writes the records, and gives the exit status.
    pub fn finish(self, status: ExitCode) -> ExitCode {
        // The system takes the heap back faster than the VM could free it.
        let vm = Box::leak(self.vm);
        let had_timed_out = vm.signals().is_raised(Signal::Timeout);
        vm.close();
        vm.flush_output();
        let timed_out = vm.signals().is_raised(Signal::Timeout);
        if timed_out && !had_timed_out {
            eprintln!("moontide: timed out");
        }
        let status = if (self.conclude)() { status } else { ExitCode::FAILURE };
        if timed_out { signals::TIMED_OUT.into() } else { status }
    }
}
