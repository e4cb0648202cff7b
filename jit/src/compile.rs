//! Starting a compilation: lifting on the VM's thread, and handing the graph to a worker.

use std::time::Instant;

use moontide_platform::stack::NativeStack;
use moontide_vm::{Signal, Vm};

use crate::config::{Detail, Mode};
use crate::explain::Expectations;
use crate::failure::contain_failure;
use crate::feedback::list_function;
use crate::history::History;
use crate::lift::{self, Frame, Lifted};
use crate::log::{Event, FunctionText};
use crate::policy::MIN_WORK_PER_YIELD;
use crate::unit::{Root, Tables, Unit};
use crate::worker::Job;

use crate::jit::Jit;
impl Jit {
    /// Lifts a function, or the loop that `frame` is at, and has it compiled.
    pub(crate) fn compile(&self, vm: &mut Vm, root: Root, frame: Option<Frame<'_>>) {
        // The script may have used up most of its own stack. If there is no other, it stays
        // interpreted until it reports again.
        if let Some(stack) = NativeStack::take() {
            stack.run(|| self.start_compilation(vm, root, frame));
        }
    }

    fn start_compilation(&self, vm: &mut Vm, root: Root, frame: Option<Frame<'_>>) {
        let (started, entrance) = (Instant::now(), root.entrance());
        self.shared.runtime.get_or_init(|| self.describe_runtime(vm));
        if let Some(old) = entrance.unit.borrow().as_ref() {
            old.mistakes.set(0);
            self.retire_if_broken(old);
        }
        entrance.heat.set(0);
        entrance.attempts.set(entrance.attempts.get() + 1);
        let Lifted { graph, tables, assumptions, .. } = match self.lift(vm, root, frame) {
            Ok(lifted) => lifted,
            Err(cause) => return self.refuse(root, cause),
        };

        let detail = self.config().detail;
        let bytecode = if detail == Detail::Forms { list_bytecode(vm, &tables) } else { Vec::new() };
        self.started.set(self.started.get() + 1);
        let mut unit = Unit::new(self.started.get(), root, assumptions, tables);
        if detail >= Detail::Events {
            unit.expectations = Expectations::new(root.proto, &unit.tables);
        }
        let owner = self.add_unit(unit);
        entrance.is_compiling.set(true);
        self.queued.set(self.queued.get() + 1);

        let job =
            Job { owner, graph, duration: started.elapsed(), bytecode, is_doomed: self.stages_panic(25) };
        let left_to_do = if self.config().is_synchronous() { Some(job) } else { self.shared.submit(job) };
        if let Some(job) = left_to_do {
            self.install(vm, self.shared.run(job));
        }
        if let Some(profiler) = &self.profiler {
            profiler.was_compiling.set(vm.signals().is_raised(Signal::Sample));
        }
    }

    /// The graph, or the reason why the code stays interpreted.
    fn lift(&self, vm: &mut Vm, root: Root, frame: Option<Frame<'_>>) -> Result<Lifted, String> {
        match contain_failure(|| lift::lift(vm, self, root, frame)) {
            Ok(Some(lifted)) if lifted.work_per_yield < MIN_WORK_PER_YIELD && self.mode() == Mode::On => {
                History::of(root.proto).yields_soon.set(true);
                Err("it yields so often that interpreting it is quicker".into())
            }
            Ok(Some(lifted)) => Ok(lifted),
            Ok(None) => {
                self.stats.borrow_mut().too_large += 1;
                Err("it is too large unless split into smaller functions".into())
            }
            Err(cause) => {
                self.stats.borrow_mut().declined += 1;
                Err(cause)
            }
        }
    }

    /// Leaves `root` interpreted for good.
    pub(crate) fn refuse(&self, root: Root, cause: String) {
        let subject = root.subject();
        tracing::warn!(%subject, cause, "not compiled");
        root.entrance().is_refused.set(true);
        self.record(|| Event::Refused { subject, cause });
    }
}

/// The functions that code was lifted from, the outermost first.
fn list_bytecode(vm: &mut Vm, tables: &Tables) -> Vec<FunctionText> {
    let mut listed = hashbrown::HashSet::new();
    let protos = tables.sources.iter().map(|source| source.proto).filter(|&proto| listed.insert(proto));
    protos.map(|proto| list_function(vm, proto)).collect()
}
