//! Starting a compilation: lifting on the VM's thread, and handing the graph to a worker.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use moontide_heap::watch::Watch;
use moontide_heap::{Signal, Signals};
use moontide_ir::Budget;
use moontide_platform::clock::thread_time;
use moontide_platform::pool;
use moontide_platform::stack::NativeStack;
use moontide_vm::tier::Machine;

use crate::config::{Detail, Mode};
use crate::explain::{Expectations, find_lifted_culprit};
use crate::failure::contain_failure;
use crate::feedback::list_function;
use crate::history::{History, Status, TierUp};
use crate::jit::Jit;
use crate::lift::{self, Addresses, Environment, Lifted, OsrFrame, Speculation, Stage};
use crate::limits::{MAX_STEPS, Refusal};
use crate::log::{Event, FunctionText};
use crate::pacing;
use crate::unit::{Root, Tables, Unit};
use crate::worker::Job;

/// A graph that was lifted in fewer steps than this takes Cranelift some milliseconds at most.
const SHORT_JOB_STEPS: u64 = 1_000_000;

impl Jit {
    /// Lifts a function, or the loop that `frame` is at, and has it compiled.
    pub(crate) fn compile(&self, vm: &mut Machine, root: Root, frame: Option<OsrFrame<'_>>) {
        // The script may have used up most of its own stack. If there is no other, it stays
        // interpreted until it reports again.
        if let Some(stack) = NativeStack::take() {
            stack.run(|| self.start_compilation(vm, root, frame));
        }
    }

    fn start_compilation(&self, vm: &mut Machine, root: Root, frame: Option<OsrFrame<'_>>) {
        let (started, entry_point) = (thread_time(), root.entry_point());
        self.shared.runtime.get_or_init(|| self.describe_runtime(vm));
        if let Some(old) = entry_point.unit.borrow().as_ref() {
            old.mistakes.set(0);
            self.retire_if_broken(old);
        }
        entry_point.heat.set(0);
        if entry_point.tier_up.get() == TierUp::Due {
            entry_point.tier_up.set(TierUp::Done);
        }
        entry_point.attempts.set(entry_point.attempts.get().saturating_add(1));
        let speculation = self.start_speculating(root);
        let Lifted { graph, tables, assumptions, .. } = match self.lift(vm, root, frame, speculation) {
            Ok(lifted) => lifted,
            Err(refusal) => {
                pacing::charge(thread_time() - started);
                return self.refuse(root, refusal);
            }
        };

        let detail = self.config().detail;
        let bytecode = if detail == Detail::Forms { list_bytecode(vm, &tables) } else { Vec::new() };
        self.started.set(self.started.get().wrapping_add(1));
        let mut unit = Unit::new(self.started.get(), root, assumptions, tables);
        if detail >= Detail::Events {
            unit.expectations = Expectations::new(root.proto, &unit.tables);
            self.retire_all_broken(|watch| find_lifted_culprit(watch, &unit.tables));
        }
        let (symbol, owner) = (unit.symbol(), self.add_unit(unit));
        entry_point.status.set(Status::Compiling);
        self.queued.set(self.queued.get() + 1);
        self.pacer.expire_price();

        let job = Job {
            owner,
            symbol,
            graph,
            is_quick: speculation.stage == Stage::Quick,
            duration: thread_time() - started,
            bytecode,
            is_doomed: self.stages_panic(25),
        };
        self.carry_out(vm, job);
        if let Some(profiler) = &self.profiler {
            profiler.was_compiling.set(vm.signals().is_raised(Signal::Sample));
        }
    }

    /// Hands `job` to the pool. In synchronous mode it also sees to it that the code is installed.
    fn carry_out(&self, vm: &mut Machine, job: Job) {
        // Cranelift cannot be stopped, so the script's thread only waits for a long job, and can stop waiting.
        let is_synchronous = self.config().is_synchronous();
        let is_short = job.graph.budget.spent() < SHORT_JOB_STEPS;
        // With one core, the script would only take turns with the compiler, and interpret what it waits for.
        let left_to_do = if (is_synchronous || pool::cores() == 1) && is_short {
            Some(job)
        } else {
            self.shared.submit(job)
        };
        if let Some(job) = left_to_do {
            return self.install(vm, self.shared.run(job));
        }
        while is_synchronous && self.queued.get() != 0 && !is_stopping(vm.signals()) {
            if let Some(finished) = self.shared.wait_briefly() {
                self.install(vm, finished);
            }
        }
    }

    /// The graph, or the reason why the code stays interpreted.
    fn lift(
        &self,
        vm: &mut Machine,
        root: Root,
        frame: Option<OsrFrame<'_>>,
        speculation: Speculation,
    ) -> Result<Lifted, Refusal> {
        vm.heap.make_profiles_current();
        let (environment, budget) = (self.environment(vm, speculation), self.new_budget(vm));
        let mut lifted = contain_failure(|| lift::lift(&mut vm.heap, environment, root, frame, budget))?;
        let Some(refusal) = lifted.slowdown.take().filter(|_| self.mode() == Mode::On) else {
            return Ok(lifted);
        };
        History::of(root.proto).is_quicker_interpreted.set(true);
        // Code from before the script came to behave so is slower still.
        if let Some(old) = root.entry_point().unit.take() {
            old.retire();
            vm.heap.break_assumptions(&old.assumptions, Watch::Everything);
        }
        Err(refusal)
    }

    fn environment(&self, vm: &Machine, speculation: Speculation) -> Environment<'_> {
        let addresses = Addresses {
            vm: self.vm as usize,
            transfer: vm.transfer_address(),
            stack_limit: vm.signals().stack_limit_address(),
            stack_end: vm.compiled_stack_end_address(),
            hook_counter: vm.hook_counter_addresses(),
            stress_countdown: self.stress_countdown.as_ptr() as usize,
            allocation_countdown: self.allocation_countdown.as_ptr() as usize,
        };
        Environment {
            addresses,
            speculation,
            stress: self.config().stress,
            random: &self.random,
            resumes: &self.resumes,
        }
    }

    /// The budget of one compilation. It ends early if the script is to stop, or if this JIT is dropped.
    fn new_budget(&self, vm: &Machine) -> Budget {
        let (signals, is_dropped) = (Arc::clone(vm.signals()), Arc::clone(&self.is_dropped));
        Budget::new(MAX_STEPS).until(move || is_dropped.load(Ordering::Relaxed) || is_stopping(&signals))
    }

    /// Leaves `root` interpreted: for good, unless its compilation was only cancelled.
    pub(crate) fn refuse(&self, root: Root, refusal: Refusal) {
        match refusal {
            // The attempt counts all the same, so a host whose deadlines are too short sees ever fewer.
            Refusal::Cancelled => return,
            Refusal::TooLarge | Refusal::TooDeep | Refusal::OverBudget => {
                self.stats.borrow_mut().too_large += 1
            }
            Refusal::Irregular | Refusal::Failed(_) => self.stats.borrow_mut().declined += 1,
            Refusal::YieldsSoon | Refusal::ManyVarargs => {}
        }
        let (subject, cause) = (root.subject(), refusal.to_string());
        tracing::warn!(%subject, cause, "not compiled");
        root.entry_point().status.set(Status::Refused);
        self.record(|| Event::Refused { subject, cause, is_quicker: refusal.is_quicker() });
    }
}

/// Whether a deadline, Ctrl-C or the host has asked the script to stop.
fn is_stopping(signals: &Signals) -> bool {
    [Signal::Interrupt, Signal::Timeout, Signal::Break].into_iter().any(|signal| signals.is_raised(signal))
}

/// The functions that code was lifted from, the outermost first.
fn list_bytecode(vm: &mut Machine, tables: &Tables) -> Vec<FunctionText> {
    let mut listed = hashbrown::HashSet::new();
    let protos = tables.sources.iter().map(|source| source.proto).filter(|&proto| listed.insert(proto));
    protos.map(|proto| list_function(vm, proto)).collect()
}
