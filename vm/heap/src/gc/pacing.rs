//! When to take the next step, and how much to do in it.
//!
//! Two sizes are steered. The *nursery* is what may be allocated between two steps: a big one gives
//! objects longer to die, and a small one saves memory and shortens the pause. The *allowance* is what
//! the old generation may grow by between two cycles.

use std::time::{Duration, Instant};

use moontide_bytecode::number::Generator;

use super::cycle::Phase;
use crate::Heap;
use crate::memory::Fuel;
use crate::signals::Signal;

const MIN_NURSERY: usize = 8 << 10;
/// A busy program gets at least this much, which makes the fixed cost of a step negligible and
/// still fits the processor's cache.
const BUSY_NURSERY: usize = 1 << 20;
/// This bounds the pause when everything starts to survive without warning.
const MAX_NURSERY: usize = 8 << 20;
/// Deep stacks make every step slow, so they can raise the nursery as far as this.
const MAX_NURSERY_FOR_STACKS: usize = 32 << 20;
/// About what a VM holds before it has loaded a program.
const FRESH_HEAP: usize = 32 << 10;
/// Beyond this size, a heap gets a nursery in proportion.
const TINY_HEAP: usize = 64 << 10;
/// A busy program earns one byte of nursery for so many that it allocates. It earns more quickly
/// once it has earned as much as a tiny heap, for it is then no brief task in a small VM.
const ALLOCATED_PER_FIRST_EARNED: usize = 256;
const ALLOCATED_PER_EARNED: usize = 32;
/// A program is busy while it allocates a kibibyte in less time than this.
const BUSY_TIME_PER_KIB: Duration = Duration::from_micros(100);

/// How many bytes of objects one unit of fuel marks, roughly.
const BYTES_PER_FUEL: usize = 8;
/// How long a minor collection, and the piece of the cycle after it, should each take at most.
const PAUSE_GOAL: Duration = Duration::from_micros(700);
/// What a unit of fuel is taken to cost when the clock may not be read.
const TIME_PER_FUEL: Duration = Duration::from_nanos(10);
/// However slow the steps are, this much may be allocated between two.
const MIN_QUICK_PERIOD: usize = 32 << 10;
/// The least that an automatic step does for the cycle.
const MIN_CYCLE_WORK: usize = 1000;
/// So much of the work that the program has caused to be done again is done whatever the time. That covers
/// the longest weak table that the barrier has rescanned, which must be finished in the step that ends marking.
const MAX_ASSURED_CREDIT: usize = 600_000;
/// A cycle marks so many bytes for each one that becomes old meanwhile.
const MARKED_PER_PROMOTED: usize = 4;
/// An old generation of up to this size is collected in one step, which is short and saves work.
const SMALL_HEAP: usize = 1 << 20;
/// The size of a step in spare time.
const BASIC_STEP: usize = 64 << 10;
/// What a compiled frame is taken to weigh as a root.
const TYPICAL_FRAME: usize = 256;
/// Tables are scanned in pieces of this length.
const PIECE_LENGTH: usize = 512;

/// What `collectgarbage` selects. Both collect young objects apart, and old ones in steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GcMode {
    /// Only what has become old brings the next cycle nearer.
    #[default]
    Generational,
    /// All that is allocated does, and the steps of a cycle have the size that is asked for.
    Incremental,
}

/// The settings that scripts can read and change. They are those of Lua's manual, §2.5.
#[derive(Clone, Copy, Debug)]
pub struct GcParameters {
    pub mode: GcMode,
    pub is_running: bool,
    /// The size at which the next cycle starts, in percent of what the last one found live.
    pub pause: i64,
    /// The speed of a cycle, in percent of the usual.
    pub step_multiplier: i64,
    /// In incremental mode, the logarithm of the bytes that are allocated between two steps of a cycle.
    pub step_size: i64,
    /// In generational mode, it scales the nursery.
    pub minor_multiplier: i64,
    /// In generational mode, it scales the growth that `pause` allows, in percent.
    pub major_multiplier: i64,
}

impl GcParameters {
    const DEFAULT: GcParameters = GcParameters {
        mode: GcMode::Generational,
        is_running: true,
        pause: 200,
        step_multiplier: 100,
        step_size: 13,
        minor_multiplier: 20,
        major_multiplier: 100,
    };

    /// Sets the mode, and its parameters in the order of `collectgarbage`. A zero leaves a parameter
    /// as it is. Returns the mode that it had.
    pub fn switch_mode(&mut self, mode: GcMode, arguments: [i64; 3]) -> GcMode {
        let parameters: &mut [&mut i64] = match mode {
            GcMode::Generational => &mut [&mut self.minor_multiplier, &mut self.major_multiplier],
            GcMode::Incremental => &mut [&mut self.pause, &mut self.step_multiplier, &mut self.step_size],
        };
        for (parameter, argument) in
            parameters.iter_mut().zip(arguments).filter(|&(_, argument)| argument != 0)
        {
            **parameter = argument;
        }
        std::mem::replace(&mut self.mode, mode)
    }

    /// `work`, times the step multiplier. A much slower cycle than the usual might never end.
    fn hasten(&self, work: usize) -> usize {
        work.saturating_mul(self.step_multiplier.clamp(40, 1000) as usize) / 100
    }

    fn step_bytes(&self) -> usize {
        1 << self.step_size.clamp(10, 50)
    }
}

/// What one step of the collector is to do.
#[derive(Clone, Copy)]
pub enum Collection {
    /// Find and free all garbage.
    Full,
    /// A minor collection, and then a piece of the cycle: what allocation has made due, and `work`
    /// units of fuel more. It leaves off at the `deadline`, once it has done a little.
    Step { starts_cycle: bool, work: usize, deadline: Option<Instant> },
}

impl Collection {
    pub const MINOR: Collection = Collection::step(false, 0);

    pub const fn step(starts_cycle: bool, work: usize) -> Collection {
        Collection::Step { starts_cycle, work, deadline: None }
    }

    /// This step, with a deadline. A full collection cannot have one.
    pub fn until(self, deadline: Instant) -> Collection {
        let Collection::Step { starts_cycle, work, .. } = self else { return self };
        Collection::Step { starts_cycle, work, deadline: Some(deadline) }
    }
}

/// What a minor collection has found. Work is in units of fuel.
pub(super) struct Survival {
    pub size_before: usize,
    /// What the program had run up by its stores.
    pub recorded_work: usize,
    /// What marking took, without the objects that only await their finalizers.
    pub live_work: usize,
}

pub(crate) struct Pacing {
    pub parameters: GcParameters,
    nursery: usize,
    /// How much nursery the program deserves by its allocation, whatever the size of its heap.
    earned: usize,
    /// How much may be allocated between two steps, if they are to stay short.
    quick_period: usize,
    /// The work that earlier steps of this cycle had no time for.
    debt: usize,
    step_start: Instant,
    /// The time from the start of the last step to the start of this one.
    interval: Duration,
    /// The size after the last step.
    survivors: usize,
    /// What the last cycle found live, and what else it had to keep.
    live: usize,
    floating: usize,
    /// The size before the last cycle swept.
    peak: usize,
    allocated_since_cycle: usize,
    /// What the compiled frames and deep stacks of the last step weighed, in bytes.
    root_bytes: usize,
    /// What explicit steps have paid towards the start of the next cycle, in bytes.
    stepped: usize,
    /// Whether the clock is ignored, so that the steps fall at the same points in every run.
    is_repeatable: bool,
    /// In the stress mode, the source of its schedule.
    stress: Option<Generator>,
}

impl Default for Pacing {
    fn default() -> Pacing {
        Pacing {
            parameters: GcParameters::DEFAULT,
            nursery: MIN_NURSERY,
            earned: 0,
            quick_period: BUSY_NURSERY,
            debt: 0,
            step_start: Instant::now(),
            interval: Duration::ZERO,
            survivors: FRESH_HEAP,
            live: FRESH_HEAP,
            floating: 0,
            peak: 0,
            allocated_since_cycle: 0,
            root_bytes: 0,
            stepped: 0,
            is_repeatable: false,
            stress: None,
        }
    }
}

impl Pacing {
    pub(crate) const FIRST_THRESHOLD: usize = FRESH_HEAP + 2 * MIN_NURSERY;

    pub(crate) fn is_stressed(&self) -> bool {
        self.stress.is_some()
    }

    pub(super) fn piece_length(&self) -> usize {
        if self.is_stressed() { 3 } else { PIECE_LENGTH }
    }

    pub(super) fn begin_step(&mut self, compiled_frames: usize) {
        let previous = std::mem::replace(&mut self.step_start, Instant::now());
        (self.interval, self.root_bytes) = (self.step_start - previous, compiled_frames * TYPICAL_FRAME);
    }

    /// A recursion that goes up and down a deep stack has much of it scanned at every step, so a smaller
    /// nursery would only make matters worse.
    pub(super) fn note_deep_stack(&mut self, bytes: usize) {
        self.root_bytes += bytes;
    }

    pub(super) fn begin_cycle(&mut self) {
        (self.floating, self.peak, self.allocated_since_cycle, self.stepped) = (0, self.survivors, 0, 0);
    }

    pub(super) fn note_size_before_full(&mut self, size: usize) {
        if !self.is_stressed() {
            self.note_allocation(size.saturating_sub(self.survivors));
        }
        self.peak = size;
    }

    /// Keeps `bytes` that survive this cycle without being known to be live from raising the allowance.
    pub(super) fn note_short_lived(&mut self, bytes: usize) {
        self.floating += bytes;
    }

    /// Keeps the memory that live objects have given up from raising the allowance.
    pub(super) fn note_shrinking_to(&mut self, size: usize) {
        self.live = self.live.min(size);
    }

    /// A VM that is seldom at work keeps a small nursery, however long it lives.
    fn note_allocation(&mut self, bytes: usize) {
        let busy_time = BUSY_TIME_PER_KIB.saturating_mul((bytes.max(self.nursery) >> 10) as u32);
        self.earned = if self.is_repeatable || self.interval < busy_time {
            let price =
                if self.earned < TINY_HEAP { ALLOCATED_PER_FIRST_EARNED } else { ALLOCATED_PER_EARNED };
            (self.earned + bytes / price).min(MAX_NURSERY)
        } else {
            self.earned / 2
        };
    }

    /// The nursery that the program gets even if nothing survives.
    fn least_nursery(&self) -> usize {
        (MIN_NURSERY + self.earned / 2 + 2 * self.live.saturating_sub(TINY_HEAP)).min(BUSY_NURSERY)
    }

    fn resize_nursery(&mut self, allocated: usize, survival: &Survival) {
        // A bigger nursery does not help the objects that only wait for their finalizers.
        let wanted = match survival.live_work * BYTES_PER_FUEL {
            survived if survived > allocated / 16 => 2 * self.nursery,
            survived if survived < allocated / 128 => self.nursery - self.nursery / 8,
            _ => self.nursery,
        };
        let in_proportion =
            2 * self.earned.saturating_sub(TINY_HEAP) + 8 * self.live.saturating_sub(TINY_HEAP);
        self.nursery = wanted.min(in_proportion).clamp(self.least_nursery(), MAX_NURSERY);
    }

    /// A minor collection has taken `time`, after the program had caused `load` bytes' worth of work.
    /// The thread may have been descheduled meanwhile, so one measurement changes only so much.
    fn resize_quick_period(&mut self, load: usize, time: Duration) {
        let in_time = (load as f64 * PAUSE_GOAL.div_duration_f64(time.max(Duration::from_nanos(1)))) as usize;
        let period = self.quick_period;
        self.quick_period = if self.debt != 0 {
            in_time.min(load / 4 * 3).clamp(period / 4, period)
        } else if time > PAUSE_GOAL {
            in_time.clamp(period / 4, period)
        } else {
            in_time.clamp(period, period + period / 8)
        }
        .clamp(MIN_QUICK_PERIOD, MAX_NURSERY);
    }

    fn period_for_stacks(&self) -> usize {
        (16 * self.root_bytes).min(MAX_NURSERY_FOR_STACKS)
    }

    /// How much may be added to what the last cycle found live before the next one starts.
    fn allowance(&self) -> usize {
        let GcParameters { mode, pause, major_multiplier, .. } = self.parameters;
        let percent = pause.clamp(100, 1000) as usize - 100;
        match mode {
            GcMode::Incremental => self.live / 100 * percent,
            GcMode::Generational => {
                // Most of a fresh heap is permanent, and costs a cycle nothing.
                let base = self.live.saturating_sub(FRESH_HEAP).max(2 * self.least_nursery() - MIN_NURSERY);
                base / 100 * (percent * major_multiplier.clamp(1, 1000) as usize / 100)
            }
        }
    }
}

impl Heap {
    pub fn gc_parameters(&self) -> GcParameters {
        self.gc.pacing.parameters
    }

    pub fn set_gc_parameters(&mut self, parameters: GcParameters) {
        self.gc.pacing.parameters = parameters;
        self.set_threshold();
    }

    /// Makes allocation fail with "not enough memory" once this many bytes are live.
    pub fn set_memory_limit(&mut self, bytes: Option<usize>) {
        self.memory.budget.chosen_limit = bytes.unwrap_or(usize::MAX);
        self.set_threshold();
    }

    /// From now on, estimates the time of automatic steps from their work, and takes the program to be busy.
    pub fn make_pacing_repeatable(&mut self) {
        self.gc.pacing.is_repeatable = true;
    }

    /// For testing: from now on takes tiny steps very often, on a schedule that follows from the
    /// seed, and verifies the heap each time.
    pub fn stress_collector(&mut self) {
        self.gc.pacing.stress = Some(Generator::new(self.seed(), 0));
        self.memory.poison_freed_cells();
        self.set_threshold();
    }

    /// Learns from a minor collection, and returns the fuel for the rest of the step, `work` included.
    pub(super) fn account_for_minor(
        &mut self,
        survival: Survival,
        work: usize,
        deadline: Option<Instant>,
    ) -> Fuel {
        let (size, is_active) = (self.memory.bytes(), self.is_cycle_active());
        let allocated = survival.size_before.saturating_sub(self.gc.pacing.survivors);
        let promoted = size.saturating_sub(self.gc.pacing.survivors);
        self.refill_singleton_allowance(allocated);
        let pacing = &mut self.gc.pacing;
        pacing.survivors = size;
        pacing.allocated_since_cycle += allocated;
        if is_active && self.gc.cycle.phase != Phase::Releasing {
            pacing.note_short_lived(promoted);
            pacing.peak = pacing.peak.max(size);
        }
        let spare_work = if deadline.is_some() { work.saturating_sub(MIN_CYCLE_WORK) } else { 0 };
        let credit = std::mem::take(&mut self.gc.cycle.credit);
        let assured = (work - spare_work).saturating_add(credit.min(MAX_ASSURED_CREDIT));
        if pacing.is_stressed() {
            return Fuel::new(assured);
        }
        let now = Instant::now();
        pacing.note_allocation(allocated);
        pacing.resize_nursery(allocated, &survival);
        let time_taken = if pacing.is_repeatable {
            TIME_PER_FUEL.mul_f64((survival.live_work + survival.recorded_work) as f64)
        } else {
            now - pacing.step_start
        };
        pacing.resize_quick_period(allocated.max(survival.recorded_work * BYTES_PER_FUEL), time_taken);

        let counted = if pacing.parameters.mode == GcMode::Incremental { allocated } else { promoted };
        let due = counted * MARKED_PER_PROMOTED / BYTES_PER_FUEL + allocated / 32 + survival.recorded_work;
        let due = pacing.parameters.hasten(due) + pacing.debt + credit.saturating_sub(MAX_ASSURED_CREDIT);
        if pacing.is_repeatable && deadline.is_none() {
            return Fuel::new(assured.saturating_add(due));
        }
        // A program that makes only huge objects gives the collector too few steps for short ones.
        let time = if is_active && pacing.floating > pacing.live / 2 + MAX_NURSERY {
            PAUSE_GOAL * (1 + promoted / BUSY_NURSERY) as u32
        } else {
            // A minor collection that has overrun its share leaves less.
            (2 * PAUSE_GOAL).saturating_sub(now - pacing.step_start).clamp(PAUSE_GOAL / 4, PAUSE_GOAL)
        };
        Fuel::new(assured).and_until(deadline.unwrap_or(now + time), due + spare_work)
    }

    /// The sweep has ended, so the size is that of the survivors.
    pub(super) fn note_live_size(&mut self) {
        let (size, pacing) = (self.memory.bytes(), &mut self.gc.pacing);
        pacing.floating = pacing.floating.min(size);
        pacing.live = size - pacing.floating;
        if self.gc.cycle.is_full {
            self.refill_singleton_allowance(BUSY_NURSERY);
        }
    }

    /// Returns whether the fuel was enough.
    pub(super) fn give_back_memory(&mut self, fuel: &mut Fuel) -> bool {
        let (pacing, tolerated) = (&self.gc.pacing, self.memory.budget.limit() / 8);
        // Faulting the pages in again would cost a busy program more than keeping them does.
        let needed_again = pacing.allowance() + pacing.nursery + 4 * pacing.earned + TINY_HEAP;
        if !self.memory.shrink_to(needed_again.min(tolerated), fuel) {
            return false;
        }
        if pacing.peak.saturating_sub(self.memory.bytes()) > tolerated {
            moontide_platform::allocator::trim();
        }
        self.memory.reconsider_system_limit();
        true
    }

    /// `fuel` is what this step has left.
    pub(super) fn plan_next_step(&mut self, fuel: Fuel) {
        self.gc.pacing.debt = if self.is_cycle_active() { fuel.left() } else { 0 };
        self.gc.pacing.survivors = self.memory.bytes();
        self.set_threshold();
        // Small allocations cannot fail, so a script could catch each error and grow on. From the
        // ceiling on, every safepoint collects and fails, until the script lets go.
        if self.memory.bytes() > self.memory.budget.ceiling().saturating_add(BUSY_NURSERY) {
            self.signals.raise(Signal::CollectAll);
        }
    }

    /// How much may be allocated between two steps.
    fn allocation_period(&self) -> usize {
        let pacing = &self.gc.pacing;
        let nursery = pacing.nursery.max(pacing.least_nursery()).min(pacing.quick_period);
        let period = match pacing.parameters.mode {
            GcMode::Generational => nursery * pacing.parameters.minor_multiplier.clamp(1, 100) as usize / 20,
            GcMode::Incremental if self.gc.cycle.phase == Phase::Idle => {
                nursery.min(pacing.allowance().saturating_sub(pacing.allocated_since_cycle).max(MIN_NURSERY))
            }
            GcMode::Incremental => nursery.min(pacing.parameters.step_bytes()),
        };
        period.max(pacing.period_for_stacks()).max(MIN_NURSERY.min(pacing.parameters.step_bytes()))
    }

    fn set_threshold(&mut self) {
        let pacing = &self.gc.pacing;
        let room = if pacing.parameters.is_running { self.allocation_period() } else { usize::MAX };
        // Garbage takes at most half of what the limit leaves, so that it cannot crowd out a big request.
        let (left, limit) =
            (self.memory.budget.room().saturating_sub(pacing.survivors), self.memory.budget.limit());
        let room = room.min((left / 2).max(limit / 64).max(BUSY_NURSERY / 8));
        self.memory.budget.threshold = pacing.survivors + self.room_under_stress().unwrap_or(room).min(room);
        self.memory.fit_runs_to(room);
        let pacing = &self.gc.pacing;
        self.memory.recorded.work_limit =
            pacing.quick_period.max(pacing.period_for_stacks()) / BYTES_PER_FUEL;
    }

    /// Mostly none at all. But verifying costs as much as the heap, so a big one must get further.
    fn room_under_stress(&mut self) -> Option<usize> {
        const QUICK_TO_VERIFY: usize = 256 << 10;
        let pacing = &mut self.gc.pacing;
        let random = pacing.stress.as_mut().filter(|_| pacing.parameters.is_running)?;
        let size = pacing.survivors + pacing.root_bytes;
        Some((1 << random.up_to(15)) + size.saturating_sub(QUICK_TO_VERIFY) / 2)
    }

    /// Whether the old generation has used up `eighths` of its allowance.
    fn has_grown_by(&self, eighths: usize) -> bool {
        let pacing = &self.gc.pacing;
        let allowance = pacing.allowance() / 8 * eighths;
        // A cycle should be over before the limit forces a full collection.
        let room = (self.memory.budget.room() / 4 * 3).saturating_sub(pacing.live);
        pacing.survivors > pacing.live + allowance.min(room / 2).max(pacing.floating + allowance / 4)
            || pacing.parameters.mode == GcMode::Incremental
                && pacing.allocated_since_cycle + self.memory.bytes().saturating_sub(pacing.survivors) >= allowance
            // Old garbage must be found in the end even if nothing more survives.
            || pacing.allocated_since_cycle > 128 * pacing.live.max(BUSY_NURSERY / 4)
    }

    fn is_short_of_memory(&self) -> bool {
        self.signals.is_raised(Signal::CollectAll)
            || self.memory.claimed_bytes() > self.memory.budget.room() / 4 * 3
    }

    /// The step that answers the signal which allocation has raised.
    pub fn due_collection(&mut self) -> Option<Collection> {
        let is_wanted = self.gc.pacing.parameters.is_running || self.memory.budget.limit() != usize::MAX;
        if !is_wanted && !self.signals.is_raised(Signal::CollectAll) {
            self.signals.take(Signal::Collect);
            return None;
        }
        if self.is_short_of_memory() {
            return Some(Collection::Full);
        }
        let (starts_cycle, pacing) = (!self.is_cycle_active() && self.has_grown_by(8), &mut self.gc.pacing);
        let parameters = pacing.parameters;
        Some(match &mut pacing.stress {
            Some(random) => match random.up_to(31) {
                0 => Collection::Full,
                choice => {
                    let work = (pacing.survivors / 4).max(1 << 14) >> random.up_to(13);
                    Collection::step(choice % 2 == 0, work)
                }
            },
            None if starts_cycle && pacing.survivors <= SMALL_HEAP => Collection::Full,
            None if parameters.mode == GcMode::Incremental => {
                // Steps are never further apart than a nursery, so a larger size is made up for in work.
                let work = parameters.step_bytes().saturating_sub(pacing.nursery) / BYTES_PER_FUEL;
                Collection::step(starts_cycle, MIN_CYCLE_WORK + work)
            }
            None => Collection::step(starts_cycle, MIN_CYCLE_WORK),
        })
    }

    /// As much of a cycle as making `bytes` old would call for. Zero stands for the step size.
    pub fn step_of_size(&self, bytes: usize) -> Collection {
        self.step_of(if bytes == 0 { self.gc.pacing.parameters.step_bytes() } else { bytes }, true)
    }

    /// A short step for a program that has time to spare. It starts a cycle early, but not so often
    /// that a step in every frame would keep the collector marking all the time.
    pub fn step_in_spare_time(&mut self) -> Collection {
        let pacing = &mut self.gc.pacing;
        pacing.stepped += BASIC_STEP;
        let is_paid_for = pacing.stepped >= pacing.survivors / MARKED_PER_PROMOTED;
        self.step_of(BASIC_STEP, is_paid_for || self.has_grown_by(4))
    }

    fn step_of(&self, bytes: usize, starts_cycle: bool) -> Collection {
        if self.is_short_of_memory() {
            return Collection::Full;
        }
        let work = self.gc.pacing.parameters.hasten(bytes / BYTES_PER_FUEL * MARKED_PER_PROMOTED);
        Collection::step(starts_cycle && !self.is_in_cycle(), work)
    }

    /// Whether a major collection has started, and has not ended yet.
    pub fn is_in_cycle(&self) -> bool {
        self.gc.cycle.phase != Phase::Idle
    }

    /// Counts `bytes` as allocated and already dead, so that a loop whose allocations the JIT has
    /// removed still brings on collections.
    pub fn advance_collector(&mut self, bytes: usize) {
        self.gc.pacing.allocated_since_cycle += bytes;
        self.memory.budget.threshold = self.memory.budget.threshold.saturating_sub(bytes);
        self.memory.check_budget();
    }
}
