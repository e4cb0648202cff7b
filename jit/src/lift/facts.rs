//! What tests have established on the way to the current point: narrower types, and shapes.
//!
//! The optimizer would remove the repeated checks anyway. Knowing them while lifting also picks one
//! case at a polymorphic site, which keeps graphs small and lets inlining go on.

use moontide_heap::Tag;
use moontide_heap::table::{Fields, ShapeId};
use moontide_ir::NodeId;
use smallvec::SmallVec;

use super::Lifter;
use super::emit::Val;

/// Older facts are not looked at, which bounds the cost of a query.
const MAX_LOOKBACK: usize = 80;

#[derive(Clone, Copy)]
pub(super) enum Fact {
    /// The first value is known to be the second.
    Is(Val, Val),
    Shape {
        table: NodeId,
        shape: ShapeId,
        proof: Option<NodeId>,
    },
    /// Some table has lost this shape.
    ShapeLeft(ShapeId),
    /// Any table may have changed shape.
    ShapesUnknown,
}

/// The facts of one path: the index of its newest in the [`FactList`].
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Facts(Option<u32>);

/// All facts, each linked to the one before it on its path, so that paths share what they can.
#[derive(Default)]
pub(super) struct FactList(Vec<(Fact, Facts)>);

impl FactList {
    fn push(&mut self, facts: Facts, fact: Fact) -> Facts {
        self.0.push((fact, facts));
        Facts(Some(self.0.len() as u32 - 1))
    }

    fn newest_first(&self, facts: Facts) -> impl Iterator<Item = &Fact> {
        let entry = |facts: Facts| facts.0.map(|index| &self.0[index as usize]);
        std::iter::successors(entry(facts), move |(_, earlier)| entry(*earlier))
            .map(|(fact, _)| fact)
            .take(MAX_LOOKBACK)
    }

    /// What holds after two paths join.
    pub(super) fn join(&mut self, mut a: Facts, mut b: Facts) -> Facts {
        let mut shapes_changed = false;
        while let (true, Some(newer)) = (a != b, a.max(b).0) {
            let (fact, earlier) = self.0[newer as usize];
            shapes_changed |= matches!(fact, Fact::ShapeLeft(_) | Fact::ShapesUnknown);
            (a, b) = (earlier, a.min(b));
        }
        if shapes_changed { self.push(a, Fact::ShapesUnknown) } else { a }
    }

    /// The most that is known about `val`.
    pub(super) fn refine(&self, facts: Facts, mut val: Val) -> Val {
        let is_about = |known: &Val, val: Val| {
            (known.tag, known.payload, known.tags) == (val.tag, val.payload, val.tags)
        };
        if val.tags.single().is_some_and(|tag| tag < Tag::FIRST_REFERENCE) {
            return val;
        }
        let steps: SmallVec<[(&Val, &Val); 16]> = self
            .newest_first(facts)
            .filter_map(|fact| if let Fact::Is(from, to) = fact { Some((from, to)) } else { None })
            .collect();
        for (from, to) in steps.into_iter().rev() {
            if is_about(from, val) {
                val = *to;
            }
        }
        val
    }
}

impl Lifter<'_> {
    pub(super) fn learn(&mut self, fact: Fact) {
        self.state.facts = self.facts.push(self.state.facts, fact);
    }

    pub(super) fn refined(&self, val: Val) -> Val {
        self.facts.refine(self.state.facts, val)
    }

    /// The shape that a table is known to have, and the test that showed it.
    pub(super) fn known_shape(&self, table: Val) -> Option<(ShapeId, Option<NodeId>)> {
        let shape = self.as_constant(table).and_then(|table| table.as_table()).map(|table| table.shape());
        if let Some(singleton) =
            shape.filter(|&shape| matches!(self.heap.shape(shape).fields, Fields::Singleton(_)))
        {
            return Some((singleton, None));
        }
        let mut left = SmallVec::<[ShapeId; 4]>::new();
        for &fact in self.facts.newest_first(self.state.facts) {
            match fact {
                Fact::Shape { table: known, shape, proof } if known == table.word() => {
                    return (!left.contains(&shape)).then_some((shape, proof));
                }
                Fact::ShapeLeft(shape) => left.push(shape),
                Fact::ShapesUnknown => break,
                _ => {}
            }
        }
        None
    }

    /// The shape that a table had when it was last looked at, which is a good guess.
    pub(super) fn last_shape(&self, table: Val) -> Option<ShapeId> {
        self.facts.newest_first(self.state.facts).find_map(|&fact| match fact {
            Fact::Shape { table: known, shape, .. } if known == table.word() => Some(shape),
            _ => None,
        })
    }
}
