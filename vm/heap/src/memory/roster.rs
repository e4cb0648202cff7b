//! Lists of the objects that need attention when they die.

use std::ops::Range;

use super::{Fuel, Segmented};

/// Items in the order in which they were added. A minor collection looks only at the young ones,
/// and a major one goes through the others a few at a time.
pub(crate) struct Roster<T> {
    old: Segmented<T>,
    /// During a sweep: the unused places between the items that it has kept and those still to come.
    gap: Option<Range<usize>>,
    young: Vec<T>,
}

impl<T> Default for Roster<T> {
    fn default() -> Roster<T> {
        Roster { old: Segmented::default(), gap: None, young: Vec::new() }
    }
}

impl<T: Copy> Roster<T> {
    #[inline]
    pub(crate) fn push(&mut self, item: T) {
        self.young.push(item);
    }

    pub(crate) fn young_count(&self) -> usize {
        self.young.len()
    }

    /// How many items the latest sweep has kept so far. They keep their places until the next one.
    pub(crate) fn swept_count(&self) -> usize {
        self.gap.as_ref().map_or(self.old.len(), |gap| gap.start)
    }

    pub(crate) fn swept_mut(&mut self, place: usize) -> &mut T {
        &mut self.old[place]
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        let gap = self.gap.clone().unwrap_or_default();
        self.old.iter().take(gap.start).chain(self.old.iter().skip(gap.end)).chain(&self.young)
    }

    /// Removes the young items that `keep` refuses, and makes the others old. During a sweep they
    /// join its end, which keeps the order.
    pub(crate) fn sweep_young(&mut self, keep: impl FnMut(&T) -> bool) {
        let count = self.young.len();
        self.old.extend(self.young.drain(..).filter(keep));
        self.young.shrink_to(4 * count + 16);
    }

    /// Starts a sweep of all items, in place of any that is in progress.
    pub(crate) fn begin_sweep(&mut self) {
        self.sweep(&mut { Fuel::UNLIMITED }, |_, _| true);
        self.old.extend(self.young.drain(..));
        self.gap = Some(0..0);
    }

    /// Removes items that `keep` refuses until the fuel is spent, and returns whether the sweep is over.
    pub(crate) fn sweep(&mut self, fuel: &mut Fuel, mut keep: impl FnMut(&T, &mut Fuel) -> bool) -> bool {
        let Some(gap) = &mut self.gap else { return true };
        while gap.end < self.old.len() {
            if fuel.is_spent() {
                return false;
            }
            fuel.spend(2);
            let item = self.old[gap.end];
            gap.end += 1;
            if keep(&item, fuel) {
                self.old[gap.start] = item;
                gap.start += 1;
            }
        }
        self.old.truncate(gap.start);
        self.old.shrink_to(2 * gap.start);
        self.gap = None;
        true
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
