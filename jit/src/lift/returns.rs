//! Returning from the compiled function or from an inlined one, and joining the results of several callees.

use super::calls::Want;
use super::emit::{Bounded, List, Vals, Vm, helpers};
use super::paths::Path;
use super::{Ended, Flow, Lifter};

impl Lifter<'_> {
    /// Ends the current function with these results.
    pub(super) fn return_values(&mut self, values: List) -> Flow {
        if self.scope.parent.is_none() {
            self.store_count();
        }
        if self.scope.parent.is_some() {
            // A pack that needs a guard must be made here, where there is a state to leave to.
            let needs_pack =
                matches!(self.scope.want, Want::Open { .. }) && self.emit.bound(&values).is_none();
            let values = if needs_pack {
                List { values: Vals::new(), pack: Some(self.pack(&values)?) }
            } else {
                values
            };
            let path = self.suspend();
            self.scope.returns.push((path, values));
        } else if let Some((tags, [first])) = self.emit.pass_list(&values) {
            self.emit.ret(tags, first);
        } else {
            let [tags, first] = self.emit.call_leaf(helpers::RETURN_VALUES, (Vm, &values));
            self.emit.ret(tags, first);
        }
        Err(Ended)
    }

    /// Joins paths that each bring the results of a call.
    pub(super) fn join_lists(&mut self, mut arms: Vec<(Path, List)>, want: Want) -> Flow<List> {
        if arms.len() <= 1 {
            let (path, list) = arms.pop().ok_or(Ended)?;
            self.resume(path);
            return Ok(list);
        }
        let length = |list: &List| list.pack.is_none().then_some(list.values.len());
        let count = match want {
            Want::Fixed { count, .. } => Some(count.into()),
            _ => length(&arms[0].1).filter(|&first| arms.iter().all(|(_, list)| length(list) == Some(first))),
        };
        let widest = |widest: usize, (_, list): &(Path, List)| Some(widest.max(self.emit.bound(list)?));
        if count.is_none()
            && let Some(bound) = arms.iter().try_fold(0, widest)
        {
            return self.join_bounded(arms, bound);
        }
        let mut adjusted = Vec::new();
        for (path, list) in arms {
            self.resume(path);
            let values = match count {
                Some(count) => Ok(self.adjust(&list, count)),
                None => self.pack(&list).map(|pack| Vals::from_slice(&[pack])),
            };
            adjusted.extend(values.ok().map(|values| (self.suspend(), values)));
        }
        let values = self.join(adjusted)?;
        Ok(if count.is_some() {
            List { values, pack: None }
        } else {
            List { values: Vals::new(), pack: Some(values[0]) }
        })
    }

    /// Joins lists of up to `bound` values each. Their lengths are joined like one more value.
    fn join_bounded(&mut self, arms: Vec<(Path, List)>, bound: usize) -> Flow<List> {
        let mut adjusted = Vec::new();
        for (path, list) in arms {
            self.resume(path);
            let (mut values, count) = (self.adjust(&list, bound), self.list_length(&list));
            values.push(self.emit.int_val(count));
            adjusted.push((self.suspend(), values));
        }
        let mut padded = self.join(adjusted)?;
        let count = padded.pop().expect("each arm brought its length").word();
        Ok(self.list_of(Bounded { padded, count }))
    }
}
