//! Lets a guard make the stricter test of a later one, which `eliminate-conditions` then removes.
//!
//! ```text
//! before                         after
//! guard (lt_u 1, n), s           guard (lt_u 3, n), s
//! guard (lt_u 3, n), s           guard (lt_u 3, n), s
//! ```
//!
//! Both compare one value with constants, and both lie in a *stretch*: code without effects, all of whose paths lead
//! from one to the other or leave to the same state. So the code leaves for the same inputs as before, and to the
//! same place. Only the reason changes: it is that of the stricter test.

use foldhash::HashMap;

use super::{Context, Pass};
use crate::facts::{Orderings, Range};
use crate::{Graph, NodeId, Op};

pub(super) const PASS: Pass =
    Pass { name: "merge-guards", summary: "makes the strictest test of a value first", optional: true, run };

/// The stretch that the walk is in. Its guards all have one state.
#[derive(Default)]
struct Stretch {
    first_block: usize,
    /// Edges to blocks that are still to come. Every path passes a block at which there are none.
    open_edges: usize,
    state: Option<NodeId>,
    /// The first guard on each value.
    guards: HashMap<NodeId, NodeId>,
}

impl Stretch {
    fn restart(&mut self, first_block: usize) {
        (self.first_block, self.open_edges, self.state) = (first_block, 0, None);
        self.guards.clear();
    }
}

fn run(graph: &mut Graph, context: &mut Context) {
    let (cfg, mut stretch) = (graph.cfg(), Stretch::default());
    for block in cfg.blocks() {
        let (index, predecessors) = (block.index(), &cfg[block].predecessors);
        if predecessors.iter().all(|from| (stretch.first_block..index).contains(&from.index())) {
            stretch.open_edges -= predecessors.len();
        } else {
            stretch.restart(index);
        }
        for &node in cfg.controls(block) {
            match graph.op(node) {
                Op::Guard { .. } => {
                    let state = Some(graph.last_input(node));
                    if stretch.state != state {
                        stretch.restart(index);
                        stretch.state = state;
                    }
                    if stretch.open_edges == 0 && merge(graph, &mut stretch, node) {
                        context.changed();
                    }
                }
                Op::Branch(_) | Op::IfTrue | Op::IfFalse | Op::Merge | Op::Anchor => {}
                _ => stretch.restart(index),
            }
        }
        stretch.open_edges += cfg[block].successors.len();
    }
}

/// Gives the stretch's first guard on the same value the test of `later`, if that is stricter.
fn merge(graph: &mut Graph, stretch: &mut Stretch, later: NodeId) -> bool {
    let Some(strict) = Test::of(graph, later) else { return false };
    let earlier = *stretch.guards.entry(strict.subject).or_insert(later);
    let lax = Test::of(graph, earlier).expect("only tests are noted");
    if !strict.implies(graph, lax) || lax.implies(graph, strict) {
        return false;
    }
    graph.set_op(earlier, graph.op(later));
    graph.set_input(earlier, 1, graph.input(later, 1));
    true
}

/// `subject + offset` is in one of `orderings` with `constant`.
#[derive(Clone, Copy)]
struct Test {
    subject: NodeId,
    offset: i64,
    orderings: Orderings,
    constant: Range,
}

impl Test {
    fn of(graph: &Graph, guard: NodeId) -> Option<Self> {
        let condition = graph.input(guard, 1);
        let (op, &[a, b]) = (graph.op(condition), graph.inputs(condition)) else { return None };
        let orderings = op.compares_integers().then(|| Orderings::of(op))?;
        let (value, orderings, constant) = match graph.as_int(b) {
            Some(constant) => (a, orderings, constant),
            None => (b, orderings.reverse(), graph.as_int(a)?),
        };
        let (subject, offset) = graph.split_constant(value);
        Some(Self { subject, offset, orderings, constant: Range::exactly(constant) })
    }

    fn implies(self, graph: &Graph, other: Self) -> bool {
        let possible = match graph.op(self.subject) {
            Op::Load(access) => Range::of_width(access.width),
            _ => Range::FULL,
        };
        let passing = possible.plus(self.offset).constrain(self.orderings, self.constant);
        let compared = passing.plus(other.offset.wrapping_sub(self.offset));
        compared.orderings(other.constant).implies(other.orderings)
    }
}
