//! The measure of the collector's work.

use std::time::Instant;

/// With a deadline, the clock is read after each so many units.
const PORTION: usize = 2000;

/// How much work the collector may still do in this step.
///
/// One unit is the work of following one reference. That takes a nanosecond or two in the cache and
/// twenty times as long outside it, so a step can have a deadline too. Each loop tests the fuel
/// between pieces of bounded size, so a step overdraws by one piece at most.
#[derive(Clone, Copy)]
pub(crate) struct Fuel {
    /// What may be spent without a look at the clock.
    ready: isize,
    /// What may be spent after that, until the deadline.
    reserve: usize,
    deadline: Option<Instant>,
}

impl Fuel {
    /// More than any collection uses.
    pub(crate) const UNLIMITED: Fuel = Fuel { ready: isize::MAX / 2, reserve: 0, deadline: None };

    pub(crate) fn new(units: usize) -> Fuel {
        Fuel { ready: units.min(Fuel::UNLIMITED.ready as usize) as isize, ..Fuel::UNLIMITED }
    }

    /// This fuel, and `units` more if they can be spent before `deadline`.
    pub(crate) fn and_until(self, deadline: Instant, units: usize) -> Fuel {
        Fuel { reserve: units, deadline: Some(deadline), ..self }
    }

    #[inline(always)]
    pub(crate) fn spend(&mut self, units: usize) {
        self.ready -= units as isize;
    }

    #[inline(always)]
    pub(crate) fn is_spent(&mut self) -> bool {
        self.ready <= 0 && !self.draw_on_reserve()
    }

    #[cold]
    fn draw_on_reserve(&mut self) -> bool {
        self.deadline = self.deadline.filter(|&deadline| self.reserve != 0 && Instant::now() < deadline);
        if self.deadline.is_some() {
            let units = (PORTION + self.ready.unsigned_abs()).min(self.reserve);
            (self.ready, self.reserve) = (self.ready + units as isize, self.reserve - units);
        }
        self.ready > 0
    }

    /// [`Fuel::left`], but of what has a deadline only as much as is likely to meet it.
    pub(crate) fn left_in_time(self) -> usize {
        self.reserve.min(64 * PORTION).saturating_add_signed(self.ready)
    }

    /// What has not been spent, whether or not there is time for it.
    pub(crate) fn left(self) -> usize {
        self.reserve.saturating_add_signed(self.ready)
    }
}
