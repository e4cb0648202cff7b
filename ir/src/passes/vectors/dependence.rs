//! Whether two streams can touch the same element, and the tests that settle it at run time.

use super::kernel::Stream;
use crate::loops::{Polynomial, Preheader};
use crate::{Graph, Op};

/// More tests than this cost too much each time the loop starts.
pub(super) const MAX_TESTS: usize = 12;

/// In elements. With the bound on a kernel's trips, it keeps the extent of a stream from wrapping.
const MAX_STEP: i64 = 1 << 20;

/// How two streams relate. Distances are in bytes, from the first stream's address to the second's.
pub(super) enum Relation {
    Independent,
    /// Both are consecutive, so they keep their distance. It is positive if the second is ahead.
    Parallel(Polynomial),
    Unknown,
}

pub(super) fn relate(graph: &Graph, a: &Stream, b: &Stream) -> Relation {
    let root = |stream: &Stream| graph.split_constant(stream.address.base).0;
    if !a.is_store && !b.is_store
        || a.address.access.alias != b.address.access.alias
        || a.address.is_other_field(b.address)
        || graph.are_distinct_objects(root(a), root(b))
    {
        Relation::Independent
    } else if a.is_consecutive() && b.is_consecutive() && a.element_size() == b.element_size() {
        Relation::Parallel(&(b.start(graph) - &a.start(graph)) * &a.direction.into())
    } else {
        Relation::Unknown
    }
}

/// A condition on the distance between two streams when the loop starts.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Test {
    /// The distance is not between zero and `bytes`, both excluded.
    NotWithin { distance: Polynomial, bytes: i64 },
    /// Neither stream ever reaches what the other does. Each has an element size and a step, in bytes.
    Disjoint { distance: Polynomial, extents: [(i64, i64); 2] },
}

impl Test {
    /// The test that two streams never meet, if both have a small step that is known.
    pub(super) fn disjoint(graph: &Graph, a: &Stream, b: &Stream) -> Option<Test> {
        let extent = |stream: &Stream| {
            let step = stream.index.step.as_constant().filter(|step| (-MAX_STEP..MAX_STEP).contains(step))?;
            Some((stream.element_size(), step * stream.element_size()))
        };
        Some(Test::Disjoint { distance: b.start(graph) - &a.start(graph), extents: [extent(a)?, extent(b)?] })
    }

    /// Lets the loop after `preheader` run only if the test passes.
    pub(super) fn require(&self, graph: &mut Graph, preheader: &mut Preheader, back_edges: &Polynomial) {
        // The distance must not lie strictly between the two.
        let (distance, low, high) = match self {
            Test::NotWithin { distance, bytes } => (distance, 0.into(), (*bytes).into()),
            Test::Disjoint { distance, extents } => {
                // How far each stream reaches below its first address, and above it.
                let [below, above] = [-1, 1].map(|side: i64| {
                    extents.map(|(size, step)| back_edges * &(side * step).max(0).into() + side.max(0) * size)
                });
                let ([first_below, second_below], [first_above, second_above]) = (below, above);
                (distance, -&(first_below + &second_above), first_above + &second_below)
            }
        };
        let operands = [high, distance.clone()].map(|end: Polynomial| (end - &low + -1).emit(graph));
        let is_outside = graph.make(Op::LeU, &operands);
        preheader.require(graph, is_outside);
    }
}
