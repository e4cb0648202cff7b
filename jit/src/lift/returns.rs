//! Returning from the compiled function or from an inlined one, and joining the results of several callees.

use super::calls::{MAX_FIXED_RESULTS, Want};
use super::emit::{List, Vals, Vm, helpers};
use super::paths::Path;
use super::{Ended, Flow, Lifter};

impl Lifter<'_> {
    /// Ends the current function with these results.
    pub(super) fn return_values(&mut self, values: List) -> Flow {
        if self.scope.parent.is_some() {
            // A pack that needs a guard must be made here, where there is a state to leave to.
            let needs_pack = matches!(self.scope.want, Want::Open { .. })
                && (values.pack.is_some() || values.values.len() > MAX_FIXED_RESULTS.into());
            let values = if needs_pack {
                List { values: Vals::new(), pack: Some(self.pack(&values)?) }
            } else {
                values
            };
            let path = self.suspend();
            self.scope.returns.push((path, values));
        } else if values.pack.is_some() {
            let [tags, first] = self.emit.call_leaf(helpers::RETURN_VALUES, (Vm, &values));
            self.emit.ret(tags, first);
        } else {
            let (tags, [first]) = self.emit.pass(&values.values);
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
}
