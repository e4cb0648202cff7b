//! The JIT of one VM: its state, and what the VM asks of it.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use moontide_bytecode::Reg;
use moontide_heap::gc::Literals;
use moontide_heap::{Closure, Proto, Tag, Value};
use moontide_ir::Random;
use moontide_vm::Vm;
use moontide_vm::tier::{CallAddress, CompiledCall, Machine, SavedFrames, Tier};

use crate::config::{Config, Detail, Mode};
use crate::coroutines::ResumeProfiles;
use crate::deopt::{Record, Stopped};
use crate::explain::Surprise;
use crate::history::History;
use crate::log::{Log, Stats};
use crate::pacing::Pacer;
use crate::policy::Thresholds;
use crate::profiler::{Profile, Profiler};
use crate::unit::Unit;
use crate::worker::Shared;

/// The optimizing tier of one VM.
pub struct Jit {
    /// The VM, which owns this and never moves.
    pub(crate) vm: *mut Machine,
    pub(crate) shared: Arc<Shared>,
    /// Tells compilations on other threads that nobody waits for them any more.
    pub(crate) is_dropped: Arc<AtomicBool>,
    pub(crate) thresholds: Thresholds,
    pub(crate) pacer: Pacer,
    pub(crate) resumes: ResumeProfiles,
    /// Indexed by the owner in a frame record.
    pub(crate) units: RefCell<Vec<Option<Rc<Unit>>>>,
    pub(crate) free_owners: RefCell<Vec<u32>>,
    /// How many compilations have been started. It wraps around, and serves only to label them.
    pub(crate) started: Cell<u32>,
    pub(crate) stats: RefCell<Stats>,
    pub(crate) log: RefCell<Log>,
    /// How many nodes the graphs in the log have.
    pub(crate) logged_nodes: Cell<usize>,
    pub(crate) attached: Instant,
    /// Compilations that have been started but not finished.
    pub(crate) queued: Cell<u32>,
    /// How many main chunks without loops have run.
    pub(crate) straight_chunks: Cell<u32>,
    /// Exits whose text in the log, at this index, the profile may yet improve.
    pub(crate) unexplained: RefCell<Vec<(usize, Surprise)>>,
    pub(crate) profiler: Option<Profiler>,
    /// Words that compiled code counts down in: to the next stress exit, and to the next
    /// collection for allocations that were removed.
    pub(crate) stress_countdown: Cell<i64>,
    pub(crate) allocation_countdown: Cell<i64>,
    pub(crate) random: RefCell<Random>,
}

#[expect(unsafe_code)]
fn machine_of(vm: &mut Vm) -> &mut Machine {
    // SAFETY: this crate keeps to the heap's rules, and the crates that attach it leave the VM in its box.
    unsafe { vm.machine() }
}

/// Gives `vm` a JIT. Functions that it has already loaded stay interpreted.
pub fn attach(vm: &mut Vm, config: Config) -> Rc<Jit> {
    let vm = machine_of(vm);
    let jit = Rc::new(Jit {
        vm,
        is_dropped: Arc::default(),
        thresholds: Thresholds::of(config.mode),
        pacer: Pacer::new(),
        resumes: ResumeProfiles::default(),
        units: RefCell::default(),
        free_owners: RefCell::default(),
        started: Cell::new(0),
        stats: RefCell::default(),
        log: RefCell::default(),
        logged_nodes: Cell::new(0),
        unexplained: RefCell::default(),
        profiler: config.profile.then(|| Profiler::start(Arc::clone(vm.signals()))).and_then(Result::ok),
        attached: Instant::now(),
        queued: Cell::new(0),
        straight_chunks: Cell::new(0),
        stress_countdown: Cell::new(1),
        allocation_countdown: Cell::new(0),
        random: RefCell::new(Random::from_words(&[vm.heap.seed()])),
        shared: Arc::new(Shared::new(config, Arc::clone(vm.signals()))),
    });
    // The log takes from samples where compiled code was invalidated.
    if jit.profiler.is_some() || jit.config().detail >= Detail::Events {
        vm.attach_sampler(jit.clone());
    }
    if jit.config().stress.gc {
        vm.heap.stress_collector();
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
        self.explain_exits(machine_of(vm));
        self.retire_all_broken(|_| None);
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

    #[inline]
    pub(crate) fn stopped_at<T>(&self, record: usize, read: impl FnOnce(Stopped<'_>) -> T) -> T {
        let (units, record) = (self.units.borrow(), record_of(record));
        let unit = units[record.owner()].as_ref().expect("code is kept while it runs");
        unit.was_seen.set(true);
        read(Stopped::new(unit, record))
    }

    pub(crate) fn unit(&self, owner: usize) -> Rc<Unit> {
        self.units.borrow()[owner].clone().expect("code is kept while it runs or is being made")
    }
}

impl Drop for Jit {
    fn drop(&mut self) {
        self.is_dropped.store(true, Ordering::Relaxed);
    }
}

/// A frame record that the VM has passed to the tier.
#[expect(unsafe_code)]
pub(crate) fn record_of(address: usize) -> Record {
    // SAFETY: the VM passes only the records of frames that are waiting for it.
    unsafe { Record::at(address) }.expect("the VM passes no null record")
}

impl Tier for Jit {
    fn function_is_hot(&self, vm: &mut Machine, proto: Proto, params: &[Value], varargs: usize) {
        self.report_calls(vm, proto, params, varargs);
    }

    fn loop_is_hot(
        &self,
        vm: &mut Machine,
        closure: Closure,
        pc: usize,
        registers: &[Value],
    ) -> Option<usize> {
        self.report_iterations(vm, closure, pc, registers)
    }

    fn call_has_ended(
        &self,
        vm: &mut Machine,
        closure: Closure,
        pc: usize,
        registers: &[Value],
        is_due: bool,
    ) -> (Option<usize>, u32) {
        self.report_reentry(vm, closure, pc, registers, is_due)
    }

    fn coroutine_is_resumed(&self, vm: &mut Machine) -> u32 {
        self.sample_resume(vm)
    }

    fn could_not_park(&self, vm: &mut Machine, record: usize) {
        self.learn_from_yield(vm, record);
    }

    fn could_not_catch(&self, vm: &mut Machine, call: CallAddress) {
        let record = record_of(call.record);
        let unit = self.unit(record.owner());
        if let Some(exit) =
            Stopped::new(&unit, record).exit_of_protected_call(call.depth).filter(|_| unit.is_intact())
        {
            self.learn_from_mistake(vm, &unit, &unit.tables.exits[exit as usize]);
            self.reconsider(vm, &unit);
        }
    }

    fn closure_is_needed(&self, vm: &mut Machine, call: CallAddress) {
        let unit = self.unit(record_of(call.record).owner());
        if let Some((proto, _)) = self.describe_call(call).position.filter(|_| unit.is_intact()) {
            History::of(proto).is_inspected.set(true);
            self.count_wrong_guess(vm, &unit);
        }
    }

    fn caller_of(&self, record: usize) -> usize {
        record_of(record).caller().map_or(0, Record::address)
    }

    fn locate_call(&self, record: usize, depth: usize) -> Result<CallAddress, usize> {
        let (mut next, mut passed) = (Some(record_of(record)), 0);
        // In a recursion, frame after frame is stopped at the same site.
        let mut known = None;
        while let Some(record) = next {
            let calls = match known {
                Some((site, calls)) if site == record.site_word() => calls,
                _ => self.stopped_at(record.address(), |stopped| stopped.call_count()),
            };
            if depth - passed < calls {
                return Ok(CallAddress { record: record.address(), depth: depth - passed });
            }
            (known, next, passed) = (Some((record.site_word(), calls)), record.caller(), passed + calls);
        }
        Err(passed)
    }

    fn describe_call(&self, call: CallAddress) -> CompiledCall {
        self.stopped_at(call.record, |stopped| stopped.call(call.depth))
    }

    fn read_register(&self, call: CallAddress, reg: Reg) -> Option<Value> {
        self.stopped_at(call.record, |stopped| stopped.register(call.depth, reg))
    }

    fn stamp(&self, record: usize) -> bool {
        record_of(record).stamp()
    }

    fn list_roots(&self, record: usize, roots: &mut Vec<Value>) -> Option<usize> {
        self.stopped_at(record, |stopped| stopped.list_roots(roots))
    }

    fn copy_frame(&self, record: usize, copy: &mut SavedFrames) {
        self.stopped_at(record, |mut stopped| stopped.copy(copy));
    }

    fn save_frame(&self, vm: &mut Machine, record: usize, saved: &mut SavedFrames) {
        self.stopped_at(record, |mut stopped| stopped.save(vm, saved));
    }

    fn literals(&self) -> Literals {
        let mut literals = Literals::default();
        for unit in self.units.borrow().iter().flatten().filter(|unit| unit.is_intact()) {
            literals.strings.extend(unit.tables.objects.iter().filter(|object| object.tag() == Tag::Str));
            literals.shapes.extend(&unit.tables.shapes);
        }
        literals
    }

    fn collected(&self, vm: &mut Machine, is_live: &dyn Fn(Value) -> bool) {
        self.unexplained.borrow_mut().retain(|(_, surprise)| is_live(surprise.proto.into()));
        self.resumes.retain(is_live);
        self.free_unused_code(vm, is_live);
    }

    fn signalled(&self, vm: &mut Machine) {
        // The log wants the time of an invalidation. The counters can wait.
        if self.config().detail >= Detail::Events {
            self.retire_all_broken(|_| None);
        }
        self.shared.take_finished().into_iter().for_each(|finished| self.install(vm, finished));
    }
}
