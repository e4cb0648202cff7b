//! Counting memory: against the next collection's threshold, and against the memory limit.
//!
//! Allocation cannot collect, so what it counts includes garbage, and the limit has two levels. What
//! survives a collection must fit in the *room*. Until the next one, memory may grow to the *ceiling*,
//! which is half the limit higher.
//!
//! The system has a limit too, such as that of `ulimit -v`, and Rust aborts when a small allocation
//! meets it. So a growing heap keeps asking whether the system could still supply a margin. When it
//! could not, the heap's present size becomes its limit, and the script gets the usual error.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use moontide_platform::pages::{self, Mapping};

use super::Memory;
use crate::signals::Signal;

/// The system or the memory limit refused a large allocation.
#[derive(Clone, Copy, Debug)]
pub struct OutOfMemory;

/// Requests beyond this are refused without asking a system that may overcommit.
const MAX_ALLOCATION: usize = 1 << 38;
/// Any heap may leave this much unused: about one block for each size class.
const UNAVOIDABLY_STRANDED: usize = 1280 << 10;
/// The system is asked for the margin each time the heap has grown by this much.
const PROBE_INTERVAL: usize = 4 << 20;
/// The least margin. It covers one interval, and the handling of the error.
const MIN_MARGIN: usize = 2 * PROBE_INTERVAL;
/// The most that one coroutine's stack takes, which may double in one step.
const LARGEST_STACK: usize = 48 << 20;

/// A host's allocator, which is charged for the heap's size and may refuse to let that grow.
pub trait Lender {
    /// Changes the charge to at least `bytes`, or else leaves it. Lowering it always succeeds.
    fn charge(&mut self, bytes: usize) -> bool;

    fn charged(&self) -> usize;
}

pub(crate) struct Budget {
    /// Marked cells, plus every run started since the last collection.
    pub(super) small_bytes: usize,
    /// What objects own outside the heap.
    pub(super) external_bytes: usize,
    /// Free cells in blocks that the last collection left partly used. Only their own size class can have them.
    pub(super) stranded_bytes: usize,
    /// See [`Memory::account_overhead`].
    overhead_bytes: usize,
    /// The total of all [`Reservation`]s.
    working_bytes: Rc<Cell<usize>>,
    /// A collection is due when the heap is this big.
    pub threshold: usize,
    /// The limit that the host has set.
    pub(crate) chosen_limit: usize,
    /// The heap's [footprint](Memory::footprint) when the system had no margin left, for as long as that is so.
    system_limit: usize,
    /// The footprint at which the system is next asked.
    next_probe: usize,
    lender: Option<RefCell<Box<dyn Lender>>>,
}

impl Budget {
    pub(super) fn new(threshold: usize) -> Budget {
        Budget {
            small_bytes: 0,
            external_bytes: 0,
            stranded_bytes: 0,
            overhead_bytes: 0,
            working_bytes: Rc::default(),
            threshold,
            chosen_limit: usize::MAX,
            system_limit: usize::MAX,
            next_probe: PROBE_INTERVAL,
            lender: None,
        }
    }

    pub(crate) fn limit(&self) -> usize {
        self.chosen_limit.min(self.system_limit)
    }

    /// What the limit leaves for objects.
    pub(crate) fn room(&self) -> usize {
        // A script could otherwise keep one cell in every block, and so hold many times the limit.
        let wasted = self.stranded_bytes.saturating_sub(self.limit() / 4 + UNAVOIDABLY_STRANDED);
        // A lender is charged for the objects, but the system has to supply whole blocks.
        let unusable = if self.lender.is_some() { 0 } else { self.stranded_bytes };
        self.chosen_limit
            .saturating_sub(self.overhead_bytes + wasted)
            .min(self.system_limit.saturating_sub(unusable))
    }

    /// What objects, garbage included, may take between two collections.
    pub(crate) fn ceiling(&self) -> usize {
        let excess = (self.chosen_limit / 2).min(self.system_limit / 16);
        self.room().saturating_add(excess).saturating_sub(self.working_bytes.get())
    }
}

/// Working memory of Rust code, such as a string's buffer. It counts until this is dropped.
pub struct Reservation {
    total: Rc<Cell<usize>>,
    bytes: usize,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.total.set(self.total.get() - self.bytes);
    }
}

/// The pages are never touched, so asking costs only a few system calls.
fn system_could_supply(bytes: usize) -> bool {
    Mapping::new(bytes.next_multiple_of(pages::size()), pages::size()).is_some()
}

impl Memory {
    /// Bytes in use, including garbage that has not been collected.
    pub fn bytes(&self) -> usize {
        self.claimed_bytes() - self.small.unused_bytes()
    }

    /// [`Memory::bytes`], and the rest of the runs that are being allocated from.
    pub(crate) fn claimed_bytes(&self) -> usize {
        self.budget.small_bytes + self.large.bytes + self.budget.external_bytes
    }

    /// [`Memory::claimed_bytes`], and the free cells between the objects.
    fn footprint(&self) -> usize {
        self.claimed_bytes() + self.budget.stranded_bytes
    }

    pub(crate) fn check_budget(&mut self) {
        if self.claimed_bytes() >= self.budget.threshold {
            self.signals.raise(Signal::Collect);
        }
        if self.footprint() >= self.budget.next_probe {
            self.probe_system();
        }
    }

    /// What must be to spare for all that allocates without asking first: the collector's work
    /// lists, the set of strings and a coroutine's stack. Each is bounded by a part of the heap.
    fn margin(&self) -> usize {
        let Budget { small_bytes, external_bytes, overhead_bytes, .. } = self.budget;
        MIN_MARGIN
            + small_bytes / 2
            + external_bytes / 2
            + external_bytes.min(LARGEST_STACK)
            + 2 * overhead_bytes
    }

    #[cold]
    fn probe_system(&mut self) {
        let (size, is_limited) = (self.footprint(), self.budget.system_limit != usize::MAX);
        self.budget.next_probe = size + PROBE_INTERVAL;
        if self.budget.lender.is_some() {
            self.settle_with_lender();
        } else if system_could_supply(self.margin()) {
            self.budget.system_limit = usize::MAX;
        } else if !is_limited || !system_could_supply(MIN_MARGIN) {
            self.budget.system_limit = self.budget.system_limit.min(size);
            self.signals.raise(Signal::CollectAll);
        }
    }

    /// Has `lender` take the system's place. It is asked whenever memory is claimed.
    pub fn set_lender(&mut self, lender: Box<dyn Lender>) {
        self.budget.lender = Some(lender.into());
        self.settle_with_lender();
    }

    /// Brings the lender's charge up or down to the heap's size. A refusal makes the charge the limit.
    pub(crate) fn settle_with_lender(&mut self) {
        let size = self.bytes();
        let Some(lender) = self.budget.lender.as_mut().map(RefCell::get_mut) else { return };
        self.budget.next_probe = 0;
        self.budget.system_limit = if lender.charge(size) { usize::MAX } else { lender.charged() };
        if self.budget.system_limit != usize::MAX {
            self.signals.raise(Signal::CollectAll);
        }
    }

    /// After a major collection: lifts the system's limit if enough has been given back.
    pub(crate) fn reconsider_system_limit(&mut self) {
        if self.budget.system_limit != usize::MAX {
            self.probe_system();
        }
        self.budget.next_probe = self.budget.next_probe.min(2 * self.footprint() + PROBE_INTERVAL);
    }

    /// Whether the objects take more than the limit allows to survive a collection.
    pub fn is_over_limit(&self) -> bool {
        self.bytes() > self.budget.room()
    }

    /// A quicker test, which counts the runs that are being allocated from as used.
    #[inline]
    pub fn may_be_over_limit(&self) -> bool {
        self.claimed_bytes() > self.budget.room()
    }

    /// Whether `size` more bytes may be used.
    pub fn has_room(&self, size: usize) -> bool {
        let is_supplied = || match &self.budget.lender {
            Some(lender) => {
                let (mut lender, total) =
                    (lender.borrow_mut(), self.bytes() + self.budget.working_bytes.get() + size);
                // Garbage may be all that is in the way. As under a chosen limit, the heap may then
                // overdraw until the next collection decides.
                total <= lender.charged() || lender.charge(total) || total <= lender.charged() / 2 * 3
            }
            None => size < PROBE_INTERVAL || system_could_supply(size + MIN_MARGIN),
        };
        size <= MAX_ALLOCATION.min(self.budget.chosen_limit)
            && self.claimed_bytes() + size <= self.budget.ceiling()
            && is_supplied()
    }

    /// Refuses a request for `size` more bytes if there is no room, and has garbage collected.
    pub fn check_room(&self, size: usize) -> Result<(), OutOfMemory> {
        if self.has_room(size) {
            return Ok(());
        }
        self.signals.raise(Signal::CollectAll);
        Err(OutOfMemory)
    }

    /// [`Memory::check_room`] for memory that stays in use while more is allocated.
    pub fn reserve(&self, bytes: usize) -> Result<Reservation, OutOfMemory> {
        self.check_room(bytes)?;
        let total = Rc::clone(&self.budget.working_bytes);
        total.set(total.get() + bytes);
        Ok(Reservation { total, bytes })
    }

    /// Counts memory that an object holds outside the heap, when it changes from `old` to `new` bytes.
    pub fn account(&mut self, old: usize, new: usize) {
        self.budget.external_bytes = self.budget.external_bytes + new - old;
        self.check_budget();
    }

    /// Likewise for the VM's own memory, such as machine code. It takes from the memory limit, but
    /// scripts do not see it in the size of the heap.
    pub fn account_overhead(&mut self, old: usize, new: usize) {
        self.budget.overhead_bytes = self.budget.overhead_bytes + new - old;
    }
}
