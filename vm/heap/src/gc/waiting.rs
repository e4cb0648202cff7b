//! The halves of weak entries that must be marked once some other object is, as an ephemeron's value
//! must be once its key is.
//!
//! There can be millions. One hash table of them would take a long pause to grow, and another to
//! drop. So each region of addresses has a table of its own, and no entry owns any memory.

use hashbrown::HashMap;

use crate::memory::Segmented;
use crate::value::Value;

/// A region of 256 KiB has room for some thousands of objects.
const REGION_BITS: u32 = 18;

#[derive(Default)]
pub(super) struct Waiting {
    /// By region, and then by the address of the awaited object: the index of the last waiter.
    regions: HashMap<u64, HashMap<u32, u32>>,
    /// Each with the index of the one before it that awaits the same object.
    waiters: Segmented<(Value, Option<u32>)>,
    /// How many objects are awaited.
    awaited: usize,
}

impl Waiting {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.awaited == 0
    }

    pub(super) fn add(&mut self, awaited: Value, waiter: Value) {
        let index = u32::try_from(self.waiters.len()).expect("no heap has that many weak entries");
        let previous =
            self.regions.entry(awaited.bits >> REGION_BITS).or_default().insert(awaited.bits as u32, index);
        self.awaited += usize::from(previous.is_none());
        self.waiters.push((waiter, previous));
    }

    /// Takes out one of the values that are waiting for `awaited`.
    pub(super) fn take(&mut self, awaited: Value) -> Option<Value> {
        let region = self.regions.get_mut(&(awaited.bits >> REGION_BITS))?;
        let (waiter, previous) = self.waiters[region.remove(&(awaited.bits as u32))? as usize];
        match previous {
            Some(previous) => _ = region.insert(awaited.bits as u32, previous),
            None => self.awaited -= 1,
        }
        Some(waiter)
    }
}
