//! The JIT's settings, and its record of what it did. No setting changes what a script computes.
//!
//! ```
//! use moontide::Lua;
//! use moontide::jit::{Config, Mode};
//!
//! let lua = Lua::builder().jit(Config { mode: Mode::Eager, ..Config::default() }).build()?;
//! lua.load("local sum = 0 for i = 1, 1000 do sum = sum + i end").exec()?;
//! assert!(lua.jit_stats().compilations > 0);
//! # Ok::<(), moontide::Error>(())
//! ```

use std::cell::OnceCell;
use std::rc::Rc;

use moontide_jit::Jit;
use moontide_vm::Vm;

pub use moontide_jit::{
    Activity, CallSite, Callee, Compilation, Config, Culprit, Detail, Event, Forms, FunctionName,
    FunctionText, InstructionText, Log, Mode, Origin, Position, Profile, Reason, Stats, Stress, Subject,
};
pub use moontide_jit::{Listing, Target};

use crate::lua::Lua;

type Attached = OnceCell<Rc<Jit>>;

pub(crate) fn attach(vm: &mut Vm, config: Config) {
    let jit = moontide_jit::attach(vm, config);
    vm.state::<Attached>().get_or_init(|| jit);
}

impl Lua {
    /// The result is `Send`, so it shares no reference count with the VM.
    fn read_jit<T: Send>(&self, read: impl FnOnce(&Jit) -> T) -> T {
        self.expect_vm(|vm| {
            let jit = vm.state::<Attached>().get().cloned().expect("the builder attaches one");
            jit.catch_up(vm);
            read(&jit)
        })
    }

    /// The JIT's counters so far.
    pub fn jit_stats(&self) -> Stats {
        self.read_jit(Jit::stats)
    }

    /// Where the time has gone so far, if [`Config::profile`] is set.
    pub fn jit_profile(&self) -> Profile {
        self.read_jit(Jit::profile)
    }

    /// A copy of the JIT's events so far, as far as [`Config::detail`] keeps them.
    pub fn jit_log(&self) -> Log {
        self.read_jit(|jit| jit.log().clone())
    }
}
