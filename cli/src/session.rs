//! A VM set up as the options say, and what has to happen when it ends.

use std::io::IsTerminal;
use std::process::ExitCode;

use moontide_vm::{Signal, Vm};

use crate::options::{JitMode, Options};
use crate::{Failure, signals};

pub struct Session {
    vm: Box<Vm>,
}

impl Session {
    pub fn start(options: &Options) -> Result<Session, Failure> {
        let mut vm = Vm::new(options.seed.or((options.jit == JitMode::Eager).then_some(0)));
        vm.set_memory_limit(options.max_memory);
        signals::direct_to(vm.signals());
        if !std::io::stdout().is_terminal() {
            signals::flush_regularly();
        }
        if let Some(limit) = options.timeout {
            signals::set_timeout(limit);
        }
        Ok(Session { vm })
    }

    pub fn vm(&mut self) -> &mut Vm {
        &mut self.vm
    }

    /// Runs the finalizers, and gives the exit status.
    pub fn finish(self, status: ExitCode) -> ExitCode {
        // The system takes the heap back faster than the VM could free it.
        let vm = Box::leak(self.vm);
        let had_timed_out = vm.signals().is_raised(Signal::Timeout);
        vm.close();
        vm.flush_output();
        signals::cancel_timeout();
        let timed_out = vm.signals().is_raised(Signal::Timeout);
        if timed_out && !had_timed_out {
            eprintln!("moontide: timed out");
        }
        if timed_out { signals::TIMED_OUT.into() } else { status }
    }
}
