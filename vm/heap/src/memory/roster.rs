//! Lists of the objects that need attention when they die.

use std::collections::VecDeque;

use super::Fuel;

/// Items in the order in which they were added. A minor collection looks only at the young ones,
/// and a major one goes through the others a few at a time.
pub(crate) struct Roster<T> {
    /// Old items that the sweep in progress, if any, has already kept.
    old: VecDeque<T>,
    unswept: VecDeque<T>,
    young: Vec<T>,
}

impl<T> Default for Roster<T> {
    fn default() -> Roster<T> {
        Roster { old: VecDeque::new(), unswept: VecDeque::new(), young: Vec::new() }
    }
}

impl<T> Roster<T> {
    #[inline]
    pub(crate) fn push(&mut self, item: T) {
        self.young.push(item);
    }

    pub(crate) fn young_count(&self) -> usize {
        self.young.len()
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.old.iter().chain(&self.unswept).chain(&self.young)
    }

    /// Removes the young items that `keep` refuses, and makes the others old. During a sweep they
    /// join its end, which keeps the order.
    pub(crate) fn sweep_young(&mut self, keep: impl FnMut(&T) -> bool) {
        let survivors = if self.unswept.is_empty() { &mut self.old } else { &mut self.unswept };
        let count = self.young.len();
        survivors.extend(self.young.drain(..).filter(keep));
        self.young.shrink_to(4 * count + 16);
    }

    /// Starts a sweep of all items, in place of any that is in progress.
    pub(crate) fn begin_sweep(&mut self) {
        self.old.append(&mut self.unswept);
        self.old.extend(self.young.drain(..));
        std::mem::swap(&mut self.old, &mut self.unswept);
    }

    /// Removes items that `keep` refuses until the fuel is spent, and returns whether the sweep is over.
    pub(crate) fn sweep(&mut self, fuel: &mut Fuel, mut keep: impl FnMut(&T, &mut Fuel) -> bool) -> bool {
        while !fuel.is_spent()
            && let Some(item) = self.unswept.pop_front()
        {
            fuel.spend(2);
            if keep(&item, fuel) {
                self.old.push_back(item);
            }
        }
        if self.unswept.is_empty() {
            self.unswept.shrink_to(2 * self.old.len());
        }
        self.unswept.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_its_order_through_an_interrupted_sweep() {
        let mut roster = Roster::default();
        (0..10).for_each(|item| roster.push(item));
        roster.begin_sweep();
        assert!(!roster.sweep(&mut Fuel::new(8), |item, _| item % 2 == 0));
        (10..13).for_each(|item| roster.push(item));
        roster.sweep_young(|&item| item != 11);
        roster.push(13);
        assert!(roster.iter().eq(&[0, 2, 4, 5, 6, 7, 8, 9, 10, 12, 13]));

        roster.begin_sweep();
        assert!(roster.sweep(&mut Fuel::new(100), |item, _| item % 3 != 0));
        assert!(roster.iter().eq(&[2, 4, 5, 7, 8, 10, 13]));
    }
}
