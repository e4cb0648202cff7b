//! Rules for control nodes and for the nodes that are pinned to them.

use smallvec::{SmallVec, smallvec};

use super::fold_displacement;
use crate::{Access, Edge, Graph, NodeId, Nodes, Op, Type, Width};

pub(super) fn rewrite(graph: &mut Graph, node: NodeId) {
    match graph.op(node) {
        Op::Branch(_) => branch(graph, node),
        Op::Guard { reason } => guard(graph, node, reason),
        Op::Store(access) => store(graph, node, access),
        Op::Merge | Op::Loop(_) => join(graph, node),
        Op::Barrier if graph.as_bool(graph.last_input(node)) == Some(false) => graph.remove_control(node),
        Op::LoopState if !matches!(graph.op(graph.input(node, 0)), Op::Loop(_)) => graph.remove_control(node),
        Op::Anchor => {
            let before = graph.input(node, 0);
            if graph.uses(node).len() == 1 || matches!(graph.op(before), Op::Anchor | Op::Start) {
                graph.replace(node, before);
                // That may have emptied an arm of a diamond.
                graph.enqueue_users(before);
            }
        }
        Op::IfTrue | Op::IfFalse => graph.enqueue_users(node),
        _ => {}
    }
}

fn branch(graph: &mut Graph, node: NodeId) {
    let condition = graph.input(node, 1);
    match (graph.op(node), graph.op(condition)) {
        (_, Op::Bool(holds)) => {
            let (taken, skipped) = (graph.arm(node, holds), graph.arm(node, !holds));
            graph.cut(skipped);
            graph.remove_control(taken);
            graph.replace(node, graph.input(node, 0));
        }
        (Op::Branch(probability), Op::Not) => {
            let [if_true, if_false] = graph.arms(node);
            graph.set_op(if_true, Op::IfFalse);
            graph.set_op(if_false, Op::IfTrue);
            graph.set_op(node, Op::Branch(probability.inverse()));
            graph.set_input(node, 1, graph.input(condition, 0));
        }
        _ => {}
    }
}

fn guard(graph: &mut Graph, node: NodeId, reason: u32) {
    let &[before, condition, state] = graph.inputs(node) else { unreachable!("a guard has three inputs") };
    match graph.op(condition) {
        Op::Bool(true) => graph.remove_control(node),
        Op::Bool(false) => {
            graph.add(Op::Deopt { reason }, &[before, state]);
            graph.cut(node);
        }
        // Two jumps are cheaper than computing the conjunction, and each half may be redundant by itself.
        Op::BoolAnd => {
            let second = graph.insert_after(node, Op::Guard { reason }, &[graph.input(condition, 1), state]);
            graph.set_input(node, 1, graph.input(condition, 0));
            for edge in graph.uses_of_kind(node, Edge::Dependency).collect::<Vec<_>>() {
                graph.push_input(edge.user, second);
            }
        }
        _ => {}
    }
}

fn store(graph: &mut Graph, node: NodeId, access: Access) {
    let value = graph.last_input(node);
    if let Some((access, [base, index])) = fold_displacement(graph, access, &graph.inputs(node)[2..]) {
        graph.set_op(node, Op::Store(access));
        graph.set_input(node, 2, base);
        graph.set_input(node, 3, index);
    } else if graph.op(value).is_bitcast() && access.width.bytes() == 8 {
        let value = graph.input(value, 0);
        let width = if graph.ty(value) == Type::F64 { Width::F64 } else { Width::I64 };
        graph.set_op(node, Op::Store(Access { width, ..access }));
        graph.set_input(node, graph.inputs(node).len() - 1, value);
    }
}

fn join(graph: &mut Graph, node: NodeId) {
    match *graph.inputs(node) {
        [] => graph.cut(node),
        [_] => {
            for exit in graph.loop_exits(node).collect::<Nodes>() {
                graph.dissolve(exit);
            }
            graph.dissolve(node);
        }
        [a, b] if is_empty_diamond(graph, node, a, b) => {
            let holds = graph.bool(true);
            graph.set_input(graph.input(a, 0), 1, holds);
        }
        _ => {}
    }
}

fn is_empty_diamond(graph: &Graph, merge: NodeId, a: NodeId, b: NodeId) -> bool {
    let is_bare_arm = |arm| graph.op(arm).is_arm() && graph.uses(arm).len() == 1;
    is_bare_arm(a)
        && is_bare_arm(b)
        && graph.input(a, 0) == graph.input(b, 0)
        && graph.pinned(merge).next().is_none()
}

impl Graph {
    /// Removes a loop exit, or a join with one predecessor. Each marker or phi gives way to its input.
    pub(crate) fn dissolve(&mut self, control: NodeId) {
        for node in self.pinned(control).collect::<Nodes>() {
            self.replace_pinned(node, self.input(node, 1));
        }
        self.remove_control(control);
    }

    /// Replaces a phi or marker. What read through a phi stays below the tests that led to its join.
    pub(super) fn replace_pinned(&mut self, node: NodeId, value: NodeId) {
        let readers =
            if let Op::Phi(_) = self.op(node) { self.loads_through(node, value) } else { Nodes::new() };
        if !readers.is_empty() {
            let mut place = self.input(node, 0);
            if let Op::Loop(_) = self.op(place) {
                place = self.insert_after(self.input(place, 0), Op::Anchor, &[]);
            }
            readers.into_iter().for_each(|reader| self.add_dependency(reader, place));
        }
        self.replace(node, value);
    }
}

/// The one value that a phi or marker always has, if there is one.
pub(super) fn pinned_value(graph: &mut Graph, node: NodeId) -> Option<NodeId> {
    match graph.op(node) {
        Op::LoopExitValue => Some(graph.input(node, 1)).filter(|&value| graph.op(value).is_constant()),
        Op::Phi(_) => only_input(graph, node).or_else(|| only_source(graph, node)),
        _ => None,
    }
}

fn only_input(graph: &Graph, phi: NodeId) -> Option<NodeId> {
    let mut others = graph.inputs(phi)[1..].iter().copied().filter(|&input| input != phi);
    others.next().filter(|&first| others.all(|other| other == first))
}

/// Finds webs of phis that only pass one value around, such as the tag of a variable that one arm of a loop's
/// body assigns, and replaces the other phis of such a web.
fn only_source(graph: &mut Graph, phi: NodeId) -> Option<NodeId> {
    /// Every phi that changes searches its web anew, so the search must be short.
    const MAX_WEB: usize = 24;
    let mut web: SmallVec<[NodeId; MAX_WEB]> = smallvec![phi];
    let (mut source, mut undefined, mut left_loop, mut next) = (None, None, false, 0);
    while let Some(&member) = web.get(next) {
        next += 1;
        left_loop |= graph.op(member) == Op::LoopExitValue;
        for &input in &graph.inputs(member)[1..] {
            match graph.op(input) {
                Op::Phi(_) | Op::LoopExitValue if web.contains(&input) => {}
                Op::Phi(_) | Op::LoopExitValue if web.len() < MAX_WEB => web.push(input),
                Op::Undef(_) => undefined = Some(input),
                _ if *source.get_or_insert(input) == input => {}
                _ => return None,
            }
        }
    }
    // Only a constant is available on a path that never computed it, or outside its loop without a marker.
    let source =
        source.or(undefined).filter(|&s| graph.op(s).is_constant() || undefined.is_none() && !left_loop)?;
    web[1..].iter().for_each(|&member| graph.replace_pinned(member, source));
    Some(source)
}
