//! Lists of values whose number is not known: varargs, and the results of a call for an open count.
//!
//! In general such values are kept in a *pack*, an array made for the purpose. Most lists are short,
//! though, and the profile knows how short. For those the lifter also remembers the values and their
//! count as nodes: the list is *bounded*. Whatever takes a bounded list uses those nodes, so that only
//! frame states refer to its pack, and escape analysis removes the allocation.

use moontide_heap::table::{ShapeId, TablePlan};
use moontide_heap::{Tag, TagSet};
use moontide_ir::NodeId;

use super::emit::layout::{END, KINDS};
use super::emit::{Bounded, Incoming, List, Val, Vals, Vm, helpers};
use super::{Flow, Lifter};
use crate::reason::Reason;

impl Lifter<'_> {
    /// One pack of all the values. It needs no guard if they are few.
    pub(super) fn pack(&mut self, list: &List) -> Flow<Val> {
        let plan = TablePlan::new(ShapeId::EMPTY, 0, 0, list.values.len().max(1));
        match list.pack {
            Some(pack) if list.values.is_empty() => Ok(pack),
            None if plan.capacity != 0 => {
                let pack = self.build_table(plan);
                self.fill_array(pack, &list.values);
                Ok(pack)
            }
            _ => match self.emit.bounded(list) {
                Some(bounded) => Ok(self.pack_bounded(bounded)),
                None => {
                    let pack = self.emit.call_leaf(helpers::PACK_LIST, (Vm, list));
                    self.made_object(pack, Reason::Error)
                }
            },
        }
    }

    fn pack_bounded(&mut self, bounded: Bounded) -> Val {
        let pack = self.build_table(TablePlan::new(ShapeId::EMPTY, 0, 0, bounded.padded.len().max(1)));
        self.fill_bounded(pack, &bounded);
        self.emit.note_contents(pack, bounded);
        pack
    }

    /// Stores the values in a table that this code has just made, with room for them and their padding.
    pub(super) fn fill_bounded(&mut self, table: Val, Bounded { padded, count }: &Bounded) {
        self.fill_array(table, padded);
        // The padding is past the end, and must not make the array seem to have holes.
        let mut kinds = self.emit.word(0);
        for (index, item) in padded.iter().enumerate() {
            let (is_inside, bit) = (self.emit.lt_u(index, *count), self.kind_of(*item));
            let bit = self.emit.select(is_inside, bit, 0);
            kinds = self.emit.or(kinds, bit);
        }
        let end = self.emit.add(*count, 1);
        self.emit.store(table, KINDS, kinds);
        self.emit.store(table, END, end);
    }

    pub(super) fn list_of(&mut self, bounded: Bounded) -> List {
        match self.emit.as_int(bounded.count).and_then(|count| bounded.padded.get(..count as usize)) {
            Some(values) => List::of(values),
            None if bounded.padded.is_empty() => List::default(),
            None => List { values: Vals::new(), pack: Some(self.pack_bounded(bounded)) },
        }
    }

    /// The arguments or results after the first `skipped`, behind a guard that there are at most
    /// `bound` of those. The guard also fails if a segment is unwinding.
    pub(super) fn receive_bounded(
        &mut self,
        incoming: &Incoming,
        (skipped, bound): (usize, usize),
        reason: Reason,
        state: NodeId,
    ) -> Flow<List> {
        let count = self.emit.small_incoming_count(incoming);
        let is_short = self.emit.le_u(count, skipped + bound);
        self.guard_with(is_short, reason, state)?;
        let padded =
            (skipped..skipped + bound).map(|index| self.emit.incoming_value(incoming, index)).collect();
        let count = self.count_after(count, skipped);
        Ok(self.list_of(Bounded { padded, count }))
    }

    /// How many of `count` values are left after the first `skipped`.
    fn count_after(&mut self, count: NodeId, skipped: usize) -> NodeId {
        let (has_enough, left) = (self.emit.le_u(skipped, count), self.emit.sub(count, skipped));
        self.emit.select(has_enough, left, 0)
    }

    /// Whether [`Lifter::skip`] can do without copying a pack.
    pub(super) fn can_skip(&self, list: &List, skipped: usize) -> bool {
        list.pack.is_none() || skipped <= list.values.len() || self.emit.bound(list).is_some()
    }

    /// The values after the first `skipped`, for which [`Lifter::can_skip`] holds.
    pub(super) fn skip(&mut self, list: &List, skipped: usize) -> List {
        if list.pack.is_none() || skipped <= list.values.len() {
            return List { values: list.values.iter().skip(skipped).copied().collect(), pack: list.pack };
        }
        let Bounded { padded, count } = self.emit.bounded(list).expect("the caller has asked `can_skip`");
        let count = self.count_after(count, skipped);
        self.list_of(Bounded { padded: padded.into_iter().skip(skipped).collect(), count })
    }

    /// How many values a list has.
    pub(super) fn list_length(&mut self, list: &List) -> NodeId {
        let Some(pack) = list.pack else { return self.emit.word(list.values.len()) };
        if let Some(bounded) = self.emit.bounded(list) {
            return bounded.count;
        }
        let end = self.emit.load(pack, END);
        self.emit.add(end, list.values.len() as i64 - 1)
    }

    /// A pack's value at `index`, counting from 1. Past its end, slot zero supplies the nil.
    pub(super) fn pack_value(&mut self, pack: Val, index: NodeId) -> Val {
        let end = self.emit.load(pack, END);
        let is_inside = self.emit.lt_u(index, end);
        let index = self.emit.select(is_inside, index, 0);
        self.load_any_element(pack, index, pack.proof)
    }

    /// The first `count` values, with nil for those that are missing.
    pub(super) fn adjust(&mut self, list: &List, count: usize) -> Vals {
        let (known, pack) = match list.pack.and_then(|_| self.emit.bounded(list)) {
            Some(bounded) => (bounded.padded, None),
            None => (list.values.clone(), list.pack),
        };
        let value = |index: usize| match (known.get(index), pack) {
            (Some(&val), _) => val,
            (None, Some(pack)) => {
                let index = self.emit.word(index - known.len() + 1);
                self.pack_value(pack, index)
            }
            (None, None) => self.emit.nil(),
        };
        (0..count).map(value).collect()
    }

    /// `val` if `condition` holds, and otherwise nil.
    pub(super) fn or_nil(&mut self, condition: NodeId, val: Val) -> Val {
        let tag = self.emit.select(condition, val.tag, Tag::Nil);
        self.emit.tagged(TagSet::ANY, tag, val.word())
    }
}
