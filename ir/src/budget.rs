//! A bound on the time and memory that one compilation may take.
//!
//! The unit is a *step*: about one look at a node or an edge. The graph counts steps as it is read and
//! extended, so every analysis pays without a line of its own, and the count is the same on every run.
//! New nodes and edges cost many steps, so the same limit bounds memory.
//!
//! Whatever can take more than linear time asks [`Graph::must_stop`](crate::Graph::must_stop) between
//! its items and gives up. The graph may then be in any state, and is good only for dropping.

use std::cell::Cell;
use std::sync::Arc;

/// What adding a node and an edge cost: about the bytes that they take.
pub(crate) const NODE_STEPS: usize = 100;
pub(crate) const EDGE_STEPS: usize = 20;
/// How many steps pass between two questions whether the work is still wanted.
const POLL_INTERVAL: u64 = 1 << 14;

/// Why work on a graph ended early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It took more steps than its budget has.
    OverBudget,
    /// Its result is no longer wanted.
    Cancelled,
}

/// The steps that a graph has taken, and may take. The default has no limit.
#[derive(Clone)]
pub struct Budget {
    spent: Cell<u64>,
    limit: u64,
    next_poll: Cell<u64>,
    is_cancelled: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
    stop: Cell<Option<Stop>>,
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(u64::MAX)
    }
}

impl Budget {
    /// A budget of `limit` steps.
    pub fn new(limit: u64) -> Self {
        Self { spent: 0.into(), limit, next_poll: 0.into(), is_cancelled: None, stop: None.into() }
    }

    /// Also stops the work soon after `is_cancelled` first says so.
    pub fn until(self, is_cancelled: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { is_cancelled: Some(Arc::new(is_cancelled)), ..self }
    }

    /// Counts work that does not go through the graph's accessors.
    #[inline]
    pub fn charge(&self, steps: usize) {
        self.spent.set(self.spent.get().wrapping_add(steps as u64));
    }

    /// The steps taken so far.
    pub fn spent(&self) -> u64 {
        self.spent.get()
    }

    /// Fails if the work must stop. Once it has failed, it always does.
    #[inline]
    pub fn check(&self) -> Result<(), Stop> {
        if self.spent() < self.next_poll.get() { Ok(()) } else { self.poll() }
    }

    #[cold]
    fn poll(&self) -> Result<(), Stop> {
        let stop = (self.stop.get())
            .or((self.spent() >= self.limit).then_some(Stop::OverBudget))
            .or_else(|| self.is_cancelled.as_ref()?().then_some(Stop::Cancelled));
        self.stop.set(stop);
        self.next_poll.set(if stop.is_some() { 0 } else { self.limit.min(self.spent() + POLL_INTERVAL) });
        stop.map_or(Ok(()), Err)
    }

    /// Runs a check or a tool for free and to its end, so that using it does not change what is compiled.
    pub(crate) fn exempt<T>(&self, work: impl FnOnce() -> T) -> T {
        let (spent, next_poll) = (self.spent(), self.next_poll.replace(u64::MAX));
        let result = work();
        self.spent.set(spent);
        self.next_poll.set(next_poll);
        result
    }
}
