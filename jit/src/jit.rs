//! The JIT of one VM: it starts compilations, installs their code, and frees it again.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use moontide_ir::Random;
use moontide_vm::tier::{SavedFrames, Tier, Trampoline};
use moontide_vm::watch::Watch;
use moontide_vm::{Closure, Proto, Value, Vm};

use crate::backend::PerfMap;
use crate::config::{Config, Detail, Mode};
use crate::deopt::{Record, Stopped};
use crate::history::History;
use crate::lift::{self, Frame, Lifted};
use crate::log::{Compilation, Event, Log, Origin, Position, Stats, Subject};
use crate::policy::{MIN_WORK_PER_YIELD, Thresholds};
use crate::unit::{Root, Tables, Unit};
use crate::worker::{Finished, Job, Product, Shared, contain_failure};

/// The optimizing tier of one VM.
pub struct Jit {
    /// The VM, which owns this and never moves.
    pub(crate) vm: *mut Vm,
    pub(crate) shared: Arc<Shared>,
    pub(crate) thresholds: Thresholds,
    /// Indexed by the owner in a frame record.
    units: RefCell<Vec<Option<Rc<Unit>>>>,
    free_owners: RefCell<Vec<u32>>,
    started: Cell<u32>,
    pub(crate) stats: RefCell<Stats>,
    pub(crate) log: RefCell<Log>,
    pub(crate) attached: Instant,
    /// Compilations that have been started but not finished.
    pub(crate) queued: Cell<u32>,
    /// How many main chunks without loops have run.
    pub(crate) straight_chunks: Cell<u32>,
    perf_map: Option<PerfMap>,
    /// Words that compiled code counts down in: to the next stress exit, and to the next
    /// collection for allocations that were removed.
    pub(crate) stress_countdown: Cell<i64>,
    pub(crate) allocation_countdown: Cell<i64>,
    pub(crate) random: RefCell<Random>,
}

/// Gives `vm` a JIT. Functions that it has already loaded stay interpreted.
pub fn attach(vm: &mut Vm, config: Config) -> Rc<Jit> {
    let jit = Rc::new(Jit {
        vm,
        thresholds: Thresholds::of(config.mode),
        units: RefCell::default(),
        free_owners: RefCell::default(),
        started: Cell::new(0),
        stats: RefCell::default(),
        log: RefCell::default(),
        attached: Instant::now(),
        queued: Cell::new(0),
        straight_chunks: Cell::new(0),
        perf_map: config.perf_map.then(PerfMap::for_this_process).and_then(Result::ok),
        stress_countdown: Cell::new(1),
        allocation_countdown: Cell::new(0),
        random: RefCell::new(Random::from_words(&[vm.seed()])),
        shared: Arc::new(Shared::new(config, Arc::clone(vm.signals()))),
    });
    if jit.mode() != Mode::Off {
        vm.attach_tier(jit.clone(), jit.thresholds.calls, jit.thresholds.iterations);
    }
    jit
}

impl Jit {
    /// The settings that it was attached with.
    pub fn config(&self) -> &Config {
        &self.shared.config
    }

    /// The counters so far.
    pub fn stats(&self) -> Stats {
        self.stats.borrow().clone()
    }

    /// The events so far, as far as [`Config::detail`] keeps them. Drop the borrow before running Lua code.
    pub fn log(&self) -> Ref<'_, Log> {
        self.log.borrow()
    }

    pub(crate) fn mode(&self) -> Mode {
        self.config().mode
    }

    /// Logs an event if events are kept, and returns its index.
    pub(crate) fn record(&self, event: impl FnOnce() -> Event) -> Option<usize> {
        (self.config().detail >= Detail::Events).then(|| {
            let event = (self.attached.elapsed(), event());
            let mut log = self.log.borrow_mut();
            log.push(event);
            log.len() - 1
        })
    }

    pub(crate) fn unit(&self, owner: usize) -> Rc<Unit> {
        self.units.borrow()[owner].clone().expect("code is kept while it runs or is being made")
    }

    /// Lifts a function, or the loop that `frame` is at, and has it compiled.
    pub(crate) fn compile(&self, vm: &mut Vm, root: Root, frame: Option<Frame<'_>>) {
        let (started, entrance) = (Instant::now(), root.entrance());
        self.shared.runtime.get_or_init(|| self.describe_runtime(vm));
        if let Some(old) = entrance.unit.borrow().as_ref() {
            old.mistakes.set(0);
            self.retire_if_broken(old);
        }
        entrance.heat.set(0);
        entrance.attempts.set(entrance.attempts.get() + 1);
        let Lifted { graph, tables, assumptions, .. } =
            match contain_failure(|| lift::lift(vm, self, root, frame)) {
                Ok(Some(lifted)) if lifted.work_per_yield < MIN_WORK_PER_YIELD && self.mode() == Mode::On => {
                    History::of(root.proto).yields_soon.set(true);
                    return self.refuse(
                        root,
                        root.subject(),
                        "it yields so often that interpreting it is quicker".into(),
                    );
                }
                Ok(Some(lifted)) => lifted,
                Ok(None) => {
                    self.stats.borrow_mut().too_large += 1;
                    return self.refuse(root, root.subject(), "it is too large".into());
                }
                Err(cause) => {
                    self.stats.borrow_mut().declined += 1;
                    return self.refuse(root, root.subject(), cause);
                }
            };
        let bytecode =
            if self.config().detail == Detail::Forms { list_bytecode(&tables) } else { String::new() };
        self.started.set(self.started.get() + 1);
        let owner = self.add_unit(Unit {
            number: self.started.get(),
            root,
            subject: root.subject(),
            assumptions,
            tables,
            machine: Default::default(),
            mistakes: Cell::new(0),
            is_orphaned: Cell::new(false),
            is_retired: Cell::new(false),
            exiting: Cell::new(0),
            was_seen: Cell::new(false),
        });
        entrance.is_compiling.set(true);
        self.queued.set(self.queued.get() + 1);
        let job = Job { owner, graph, duration: started.elapsed(), bytecode };
        if let Some(job) = if self.mode() == Mode::Eager { Some(job) } else { self.shared.submit(job) } {
            self.install(vm, self.shared.run(job));
        }
    }

    fn add_unit(&self, unit: Unit) -> u32 {
        let mut units = self.units.borrow_mut();
        let owner = self.free_owners.borrow_mut().pop().unwrap_or_else(|| {
            units.push(None);
            units.len() as u32 - 1
        });
        units[owner as usize] = Some(Rc::new(unit));
        owner
    }

    fn remove_unit(&self, vm: &mut Vm, owner: usize) {
        if let Some((code, _)) =
            self.units.borrow_mut()[owner].take().as_ref().and_then(|unit| unit.machine.get())
        {
            vm.heap.account_code(code.range().len(), 0);
        }
        self.free_owners.borrow_mut().push(owner as u32);
    }

    fn refuse(&self, root: Root, subject: Subject, cause: String) {
        tracing::warn!(%subject, cause, "not compiled");
        root.entrance().is_refused.set(true);
        self.record(|| Event::Refused { subject, cause });
    }

    fn install(&self, vm: &mut Vm, Finished { owner, duration, outcome }: Finished) {
        let unit = self.unit(owner as usize);
        self.stats.borrow_mut().compile_time += duration;
        self.queued.set(self.queued.get() - 1);
        if !unit.is_orphaned.get() {
            unit.root.entrance().is_compiling.set(false);
        }
        let Product { code, sites, report, forms } = match outcome {
            Ok(product) if unit.assumptions.hold() => product,
            Err(cause) if !unit.is_orphaned.get() => {
                self.stats.borrow_mut().declined += 1;
                self.refuse(unit.root, unit.subject.clone(), cause);
                return self.remove_unit(vm, owner as usize);
            }
            _ => return self.remove_unit(vm, owner as usize),
        };
        let (entry, code_size) = (code.entry(), code.range().len());
        tracing::info!(number = unit.number, subject = %unit.subject, ?duration, code_size, "compiled");
        if let Some(perf_map) = &self.perf_map {
            // A profile with a missing name is no reason to stop the script.
            let _ = perf_map.record(code.range(), &format!("{} #{}", unit.subject, unit.number));
        }
        let mut stats = self.stats.borrow_mut();
        stats.compilations += 1;
        stats.split_budget_hits += u64::from(report.split_budget_hits);
        report
            .changes
            .iter()
            .for_each(|(&pass, &count)| *stats.passes.entry(pass).or_default() += u64::from(count));
        if unit.tables.sources.iter().any(|source| source.caller.is_some()) {
            *stats.passes.entry("inline").or_default() += 1;
        }
        drop(stats);
        self.record(|| {
            let sources = unit.tables.sources.iter();
            let origins = sources
                .map(|source| Origin {
                    position: Position::new(source.proto, source.pc),
                    caller: source.caller,
                })
                .collect();
            let (number, subject) = (unit.number, unit.subject.clone());
            Event::Compiled(Box::new(Compilation {
                number,
                subject,
                duration,
                code_size,
                report,
                origins,
                forms,
            }))
        });

        vm.heap.account_code(0, code_size);
        unit.machine.get_or_init(|| (code, sites));
        if let Some(old) = unit.root.entrance().unit.replace(Some(Rc::clone(&unit))) {
            self.retire_if_broken(&old);
            old.is_retired.set(true);
        }
        let stubs = self.shared.stubs().expect("the code was compiled with them");
        // SAFETY: the back end follows the convention, and `Pair` and `Packed` are both two words. Units are freed only once they are retired
        // and have no activation, and the stubs live as long as the VM's reference to this JIT.
        unsafe {
            vm.set_stubs(std::mem::transmute::<usize, Trampoline>(stubs.enter_address()), stubs.forwarder());
            match unit.root.loop_index {
                None => vm.install_code(unit.root.proto, entry, Rc::clone(&unit.assumptions)),
                Some(index) => {
                    unit.root.proto.code[lift::back_edge(unit.root.proto, index)].feedback.set_countdown(1)
                }
            }
        }
    }

    /// Counts and logs the end of installed code whose assumptions are broken.
    fn retire_if_broken(&self, unit: &Unit) {
        let Some(watch) = unit.assumptions.broken_by().filter(|_| unit.machine.get().is_some()) else {
            return;
        };
        if !unit.is_retired.replace(true) {
            let cause = describe_change(watch);
            tracing::info!(number = unit.number, subject = %unit.subject, cause, "invalidated");
            self.stats.borrow_mut().invalidations += 1;
            self.record(|| Event::Invalidated { number: unit.number, subject: unit.subject.clone(), cause });
        }
    }
}

fn describe_change(watch: Watch) -> String {
    match watch {
        Watch::Cell(_) => "a local variable that looked constant was assigned".into(),
        Watch::Field(_, key) => format!("`{}` was assigned", String::from_utf8_lossy(key.as_bytes())),
        Watch::Entries(_) => "a module, a class or the globals grew".into(),
        Watch::Metatable(_) => "a module or a class got another metatable".into(),
        Watch::Delegate(_) => "a metatable was changed after it had been set".into(),
        Watch::Capture(..) => "a function was created again, with other variables around it".into(),
        Watch::Unused(event) => format!("`{}` was first used", event.name()),
        Watch::Everything => "the `debug` library changed something that all code relies on".into(),
    }
}

fn list_bytecode(tables: &Tables) -> String {
    let protos = tables.objects.iter().filter_map(|object| object.as_proto());
    let lifted = protos.filter(|&proto| tables.sources.iter().any(|source| source.proto == proto));
    lifted
        .map(|proto| {
            format!(
                "{}\n",
                moontide_vm::bytecode::Listing { chunk: &proto.chunk, function: proto.function() }
            )
        })
        .collect()
}

impl Tier for Jit {
    fn function_is_hot(&self, vm: &mut Vm, proto: Proto, params: &[Value], varargs: usize) {
        self.report_calls(vm, proto, params, varargs);
    }

    fn loop_is_hot(&self, vm: &mut Vm, closure: Closure, pc: usize, registers: &[Value]) -> Option<usize> {
        self.report_iterations(vm, closure, pc, registers)
    }

    fn save_frames(&self, vm: &mut Vm, record: usize, saved: &mut SavedFrames) {
        // SAFETY: the VM passes the record of a frame that is calling it.
        let newest = unsafe { Record::at(record) };
        let records: smallvec::SmallVec<[Record; 8]> =
            std::iter::successors(newest, |record| record.caller()).collect();
        let units = self.units.borrow();
        for &record in records.iter().rev() {
            let unit = units[record.owner()].as_ref().expect("code is kept while it runs");
            unit.was_seen.set(true);
            Stopped::new(unit, record).save(vm, saved);
        }
    }

    fn collected(&self, vm: &mut Vm, was_full: bool, is_live: &dyn Fn(Value) -> bool) {
        // Whatever code refers to is old, so only a full collection can free it.
        if !was_full {
            return;
        }
        let may_free = !vm.has_saved_segments();
        let units = self.units.borrow().clone();
        for (owner, unit) in
            units.iter().enumerate().filter_map(|(owner, unit)| Some((owner, unit.as_ref()?)))
        {
            self.retire_if_broken(unit);
            let is_whole = || {
                unit.tables.objects.iter().all(|&object| is_live(object))
                    && unit.tables.shapes.iter().all(|&shape| vm.is_shape_live(shape))
            };
            if !unit.is_orphaned.get() && !is_whole() {
                if is_live(unit.root.proto.into()) && unit.machine.get().is_none() {
                    unit.root.entrance().is_compiling.set(false);
                }
                unit.is_orphaned.set(true);
                unit.is_retired.set(true);
                vm.break_assumptions(&unit.assumptions, Watch::Everything);
            }
            let is_running = unit.was_seen.replace(false) || unit.exiting.get() != 0;
            if unit.is_retired.get() && unit.machine.get().is_some() && !is_running && may_free {
                self.remove_unit(vm, owner);
            }
        }
    }

    fn signalled(&self, vm: &mut Vm) {
        self.shared.take_finished().into_iter().for_each(|finished| self.install(vm, finished));
    }
}
