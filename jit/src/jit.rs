//! The JIT of one VM: it starts compilations, installs their code, and frees it again.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use moontide_ir::Random;
use moontide_vm::tier::{SavedFrames, Tier, Trampoline};
use moontide_vm::watch::Watch;
use moontide_vm::{Closure, Proto, Signal, Value, Vm};

use crate::backend::PerfMap;
use crate::config::{Config, Detail, Mode};
use crate::deopt::{Record, Stopped};
use crate::explain::{Expectations, Surprise, describe_change};
use crate::failure::contain_failure;
use crate::feedback::list_function;
use crate::history::History;
use crate::lift::{self, Frame, Lifted};
use crate::log::{Compilation, Event, FunctionText, Log, Origin, Position, Stats, Subject};
use crate::policy::{MIN_WORK_PER_YIELD, Thresholds};
use crate::profiler::{Profile, Profiler};
use crate::unit::{Root, Tables, Unit};
use crate::worker::{Finished, Job, Product, Shared};

/// The optimizing tier of one VM.
pub struct Jit {
    /// The VM, which owns this and never moves.
    pub(crate) vm: *mut Vm,
    pub(crate) shared: Arc<Shared>,
    pub(crate) thresholds: Thresholds,
    /// Indexed by the owner in a frame record.
    pub(crate) units: RefCell<Vec<Option<Rc<Unit>>>>,
    free_owners: RefCell<Vec<u32>>,
    started: Cell<u32>,
    pub(crate) stats: RefCell<Stats>,
    pub(crate) log: RefCell<Log>,
    pub(crate) attached: Instant,
    /// Compilations that have been started but not finished.
    pub(crate) queued: Cell<u32>,
    /// How many main chunks without loops have run.
    pub(crate) straight_chunks: Cell<u32>,
    /// Exits whose text in the log, at this index, the profile may yet improve.
    pub(crate) unexplained: RefCell<Vec<(usize, Surprise)>>,
    pub(crate) profiler: Option<Profiler>,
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
        unexplained: RefCell::default(),
        profiler: config.profile.then(|| Profiler::start(Arc::clone(vm.signals()))).and_then(Result::ok),
        attached: Instant::now(),
        queued: Cell::new(0),
        straight_chunks: Cell::new(0),
        perf_map: config.perf_map.then(PerfMap::for_this_process).and_then(Result::ok),
        stress_countdown: Cell::new(1),
        allocation_countdown: Cell::new(0),
        random: RefCell::new(Random::from_words(&[vm.seed()])),
        shared: Arc::new(Shared::new(config, Arc::clone(vm.signals()))),
    });
    if jit.profiler.is_some() {
        vm.attach_sampler(jit.clone());
    }
    if jit.config().stress.gc {
        vm.stress_collector();
    }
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

    /// Adds to the counters and the log what is otherwise noticed only later. Call it before reading them.
    pub fn catch_up(&self, vm: &mut Vm) {
        self.explain_exits(vm);
        self.retire_all_broken();
    }

    /// The samples so far. There are none without [`Config::profile`].
    pub fn profile(&self) -> Profile {
        self.profiler.as_ref().map(Profiler::profile).unwrap_or_default()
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

    /// Whether the stress schedule wants a panic here, which it does `percent` times in a hundred.
    pub(crate) fn stages_panic(&self, percent: usize) -> bool {
        self.config().stress.panic && self.random.borrow_mut().chance(percent)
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

    /// Words the logged exits anew, from what the interpreter has seen since.
    pub(crate) fn explain_exits(&self, vm: &mut Vm) {
        let mut unexplained = self.unexplained.borrow_mut();
        // Only the newest may still be waiting for the interpreter.
        let newest = unexplained.last().map(|&(index, _)| index);
        unexplained.retain(|(index, surprise)| {
            let Some(finding) = surprise.finding(vm) else { return Some(*index) == newest };
            if let (_, Event::Deoptimized { cause, .. }) = &mut self.log.borrow_mut()[*index] {
                *cause = finding;
            }
            false
        });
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
                    return self.refuse(
                        root,
                        root.subject(),
                        "it is too large unless split into smaller functions".into(),
                    );
                }
                Err(cause) => {
                    self.stats.borrow_mut().declined += 1;
                    return self.refuse(root, root.subject(), cause);
                }
            };
        let detail = self.config().detail;
        let bytecode = if detail == Detail::Forms { list_bytecode(vm, &tables) } else { Vec::new() };
        let expectations = (detail >= Detail::Events).then(|| Expectations::new(root.proto, &tables));
        self.started.set(self.started.get() + 1);
        let owner = self.add_unit(Unit {
            number: self.started.get(),
            root,
            subject: root.subject(),
            assumptions,
            tables,
            expectations: expectations.unwrap_or_default(),
            origins: Default::default(),
            machine: Default::default(),
            mistakes: Cell::new(0),
            is_orphaned: Cell::new(false),
            is_retired: Cell::new(false),
            exiting: Cell::new(0),
            was_seen: Cell::new(false),
        });
        entrance.is_compiling.set(true);
        self.queued.set(self.queued.get() + 1);
        let job =
            Job { owner, graph, duration: started.elapsed(), bytecode, is_doomed: self.stages_panic(25) };
        let is_synchronous = self.mode() == Mode::Eager || self.config().synchronous;
        if let Some(job) = if is_synchronous { Some(job) } else { self.shared.submit(job) } {
            self.install(vm, self.shared.run(job));
        }
        if let Some(profiler) = &self.profiler {
            profiler.was_compiling.set(vm.signals().is_raised(Signal::Sample));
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
        if let Some(unit) = self.units.borrow_mut()[owner].take() {
            vm.heap.account_overhead(unit.installed_bytes(), 0);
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
        let Product { code, sites, origins, report, forms } = match outcome {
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

        unit.origins.get_or_init(|| origins);
        unit.machine.get_or_init(|| (code, sites));
        vm.heap.account_overhead(0, unit.installed_bytes());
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

    fn retire_all_broken(&self) {
        self.units.borrow().iter().flatten().for_each(|unit| self.retire_if_broken(unit));
    }

    /// Counts and logs the end of installed code whose assumptions are broken.
    fn retire_if_broken(&self, unit: &Unit) {
        let Some(watch) = unit.assumptions.broken_by().filter(|_| unit.machine.get().is_some()) else {
            return;
        };
        if !unit.is_retired.replace(true) {
            let cause = describe_change(watch, &unit.tables);
            tracing::info!(number = unit.number, subject = %unit.subject, cause, "invalidated");
            self.stats.borrow_mut().invalidations += 1;
            self.record(|| Event::Invalidated { number: unit.number, subject: unit.subject.clone(), cause });
        }
    }
}

/// The functions that code was lifted from, the outermost first.
fn list_bytecode(vm: &mut Vm, tables: &Tables) -> Vec<FunctionText> {
    let mut listed = hashbrown::HashSet::new();
    let protos = tables.sources.iter().map(|source| source.proto).filter(|&proto| listed.insert(proto));
    protos.map(|proto| list_function(vm, proto)).collect()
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
        self.unexplained.borrow_mut().retain(|(_, surprise)| is_live(surprise.proto.into()));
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
        // The log wants the time of an invalidation. The counters can wait.
        if self.config().detail >= Detail::Events {
            self.retire_all_broken();
        }
        self.shared.take_finished().into_iter().for_each(|finished| self.install(vm, finished));
    }
}
