//! When to collect, and whether in full.

use moontide_bytecode::number::Generator;

use crate::Heap;
use crate::signals::Signal;

/// The least that is allocated between two collections. It fits the processor's cache.
const MIN_NURSERY: usize = 1 << 20;
const MAX_NURSERY: usize = 32 << 20;
/// What an object, and a compiled frame, are taken to weigh where they are not measured.
const TYPICAL_OBJECT: usize = 96;
const TYPICAL_FRAME: usize = 256;
/// So many bytes of empty blocks are never worth the page faults of returning them to the system.
const MIN_SPARE_BLOCKS: usize = 2 * MAX_NURSERY;
/// The size of a step that names none.
const BASIC_STEP: usize = 64 << 10;
/// How many bytes of heap one byte of a step pays for.
const TRACED_PER_STEPPED: usize = 4;

/// What `collectgarbage` selects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GcMode {
    #[default]
    Generational,
    /// Every collection is a full one.
    Incremental,
}

/// The settings that scripts can read and change.
#[derive(Clone, Copy, Debug)]
pub struct GcParameters {
    pub mode: GcMode,
    pub is_running: bool,
    /// The size at which the next full collection is due, in percent of what the last one kept.
    pub pause: i64,
    /// Only reported back: collections are not done in steps.
    pub step_multiplier: i64,
}

impl GcParameters {
    /// Returns the mode that it had. A zero leaves its parameter as it is, and those of generational
    /// mode have no meaning here.
    pub fn switch_mode(&mut self, mode: GcMode, pause: i64, step_multiplier: i64) -> GcMode {
        if mode == GcMode::Incremental && pause != 0 {
            self.pause = pause;
        }
        if mode == GcMode::Incremental && step_multiplier != 0 {
            self.step_multiplier = step_multiplier;
        }
        std::mem::replace(&mut self.mode, mode)
    }
}

/// A collection that should run now.
#[derive(Clone, Copy)]
pub struct Due {
    pub is_full: bool,
    /// What `collectgarbage("step")` answers after it.
    pub ends_cycle: bool,
}

pub(crate) struct Pacing {
    pub parameters: GcParameters,
    nursery: usize,
    /// The size after the last collection of either kind.
    survivors: usize,
    /// The size after the last full collection.
    live: usize,
    allocated_since_full: usize,
    /// How many stack slots, and how many compiled frames, the last collection looked at.
    pub(super) stack_slots: usize,
    pub(super) compiled_frames: usize,
    /// What scripts have paid towards the next full collection, in steps.
    stepped: usize,
    /// In the stress mode, the source of its schedule.
    stress: Option<Generator>,
}

impl Pacing {
    pub(crate) const FIRST_THRESHOLD: usize = MIN_NURSERY;

    pub(crate) fn is_stressed(&self) -> bool {
        self.stress.is_some()
    }
}

impl Default for Pacing {
    fn default() -> Pacing {
        let parameters =
            GcParameters { mode: GcMode::default(), is_running: true, pause: 200, step_multiplier: 100 };
        Pacing {
            parameters,
            nursery: MIN_NURSERY,
            survivors: 0,
            live: 0,
            allocated_since_full: 0,
            stack_slots: 0,
            compiled_frames: 0,
            stepped: 0,
            stress: None,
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

    /// For testing: from now on collects very often, on a schedule that follows from the seed, and
    /// verifies the heap each time.
    pub fn stress_collector(&mut self) {
        self.gc.pacing.stress = Some(Generator::new(self.seed(), 0));
        self.set_threshold();
    }

    /// How much may be added to the last full collection's survivors before the next.
    fn growth_allowance(&self) -> usize {
        let percent = self.gc.pacing.parameters.pause.clamp(120, 1000) as usize - 100;
        self.gc.pacing.live / 100 * percent
    }

    fn is_full_collection_due(&self) -> bool {
        let (pacing, live) = (&self.gc.pacing, self.gc.pacing.live);
        pacing.parameters.mode == GcMode::Incremental
            || self.signals.is_raised(Signal::CollectAll)
            || self.memory.claimed_bytes() > self.memory.budget.room() / 4 * 3
            || pacing.survivors > live + self.growth_allowance().max(2 * MIN_NURSERY)
            // Old garbage must be found in the end even if nothing more survives.
            || pacing.allocated_since_full > 128 * live.max(MIN_NURSERY / 4)
    }

    pub(super) fn plan_next_collection(&mut self, was_full: bool, size_before: usize) {
        let size = self.memory.bytes();
        let root_bytes =
            (self.gc.pacing.stack_slots + self.gc.host_roots.values().len()) * size_of::<crate::Value>();
        let pacing = &mut self.gc.pacing;
        let allocated = size_before.saturating_sub(pacing.survivors);
        if was_full {
            (pacing.live, pacing.allocated_since_full, pacing.stepped) = (size, 0, 0);
        } else {
            // A bigger nursery gives objects longer to die, at the price of cache misses.
            // It does not help those that only wait for their finalizers.
            let work = size.saturating_sub(pacing.survivors + self.gc.pending.len() * TYPICAL_OBJECT)
                + root_bytes
                + pacing.compiled_frames * TYPICAL_FRAME;
            let ceiling = (size.min(2 * pacing.live) + 8 * MIN_NURSERY).min(MAX_NURSERY);
            pacing.nursery = match work {
                work if work > allocated / 16 => (pacing.nursery * 2).min(ceiling),
                work if work < allocated / 128 => (pacing.nursery - pacing.nursery / 8).max(MIN_NURSERY),
                _ => pacing.nursery,
            };
            pacing.allocated_since_full += allocated;
        }
        pacing.survivors = size;
        if was_full {
            let needed_again = (2 * self.growth_allowance()).max(MIN_SPARE_BLOCKS);
            let tolerated = self.memory.budget.limit() / 8;
            self.memory.shrink_to(needed_again.min(tolerated));
            if size_before.saturating_sub(size) > tolerated {
                moontide_platform::allocator::trim();
            }
            self.memory.reconsider_system_limit();
        }
        self.set_threshold();
        // Small allocations cannot fail, so a script could catch each error and grow on. From the
        // ceiling on, every safepoint collects and fails, until the script lets go.
        if size > self.memory.budget.ceiling().saturating_add(MIN_NURSERY) {
            self.signals.raise(Signal::CollectAll);
        }
    }

    /// How much may be allocated between two collections.
    fn allocation_period(&self) -> usize {
        match self.gc.pacing.parameters.mode {
            GcMode::Generational => self.gc.pacing.nursery,
            GcMode::Incremental => self.growth_allowance().max(MIN_NURSERY / 16),
        }
    }

    fn set_threshold(&mut self) {
        let pacing = &self.gc.pacing;
        let room = if pacing.parameters.is_running { self.allocation_period() } else { usize::MAX };
        // Garbage takes at most half of what the limit leaves, so that it cannot crowd out a big request.
        let (left, limit) =
            (self.memory.budget.room().saturating_sub(pacing.survivors), self.memory.budget.limit());
        let room = room.min((left / 2).max(limit / 64).max(MIN_NURSERY / 8));
        self.memory.budget.threshold = pacing.survivors + room.min(self.room_under_stress().unwrap_or(room));
    }

    /// Mostly none at all. But verifying costs as much as the heap, so a big one must get further.
    fn room_under_stress(&mut self) -> Option<usize> {
        const SMALL_HEAP: usize = 256 << 10;
        let pacing = &mut self.gc.pacing;
        let random = pacing.stress.as_mut().filter(|_| pacing.parameters.is_running)?;
        let size = pacing.survivors + pacing.compiled_frames * TYPICAL_FRAME;
        Some((1 << random.up_to(19)) + size.saturating_sub(SMALL_HEAP) / 2)
    }

    /// Answers the signal that allocation has raised.
    pub fn due_collection(&mut self) -> Option<Due> {
        let is_wanted = self.gc.pacing.parameters.is_running || self.memory.budget.limit() != usize::MAX;
        if !is_wanted && !self.signals.is_raised(Signal::CollectAll) {
            self.signals.take(Signal::Collect);
            return None;
        }
        let is_full_by_chance = self.gc.pacing.stress.as_mut().is_some_and(|random| random.up_to(3) == 0);
        let is_full = is_full_by_chance || self.is_full_collection_due();
        Some(Due { is_full, ends_cycle: is_full })
    }

    /// The collection that `collectgarbage("step")` runs, if any. A collection cannot be
    /// split, so steps add up until they are worth a full one: stepping at every frame must not trace
    /// the heap each time. A step also runs what would be due had the collector not been stopped.
    pub fn step(&mut self, bytes: usize) -> Option<Due> {
        let is_overdue = self.memory.bytes() >= self.gc.pacing.survivors + self.allocation_period();
        let pacing = &mut self.gc.pacing;
        // As in PUC Lua, a generational step without a size is a whole collection, of either kind.
        let is_whole = bytes == 0 && pacing.parameters.mode == GcMode::Generational;
        pacing.stepped = pacing.stepped.saturating_add(if bytes == 0 { BASIC_STEP } else { bytes });
        let is_paid_for = pacing.stepped >= pacing.survivors / TRACED_PER_STEPPED;
        if !(is_paid_for || is_whole || is_overdue) {
            return None;
        }
        let is_full = is_paid_for || self.is_full_collection_due();
        Some(Due { is_full, ends_cycle: is_full || is_whole })
    }

    /// Counts `bytes` as allocated and already dead, so that a loop whose allocations the JIT has
    /// removed still brings on collections.
    pub fn advance_collector(&mut self, bytes: usize) {
        self.gc.pacing.allocated_since_full += bytes;
        self.memory.budget.threshold = self.memory.budget.threshold.saturating_sub(bytes);
        self.memory.check_budget();
    }
}
