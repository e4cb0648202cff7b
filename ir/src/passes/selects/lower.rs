//! Turns the selects that are too dear as conditional moves into branches. Those on one condition share a diamond.
//!
//! Sharing can make a graph unschedulable. If a select's operand depends on a phi of the diamond that it joins,
//! the diamond must come before itself; and two diamonds can come to depend on each other the same way:
//!
//! ```text
//! dependent                     crossed
//! a = select c, x, y            a = select c, x, y       b = select d, x, z
//! b = select c, a * 2, z        e = select d, a, z       f = select c, b, z
//! ```
//!
//! So the pass works on a schedule, and gives each diamond its place in it at once. Every node has a *time*, that
//! of its latest input, where a select's is that of its diamond. A select joins a diamond only if its operands'
//! times are earlier. Times thus rise along every edge, which rules out cycles, and one sweep computes them.

use foldhash::HashMap;

use super::{MAX_MOVES, MAX_WASTE, is_branchless, waste};
use crate::passes::{Context, Pass};
use crate::{Graph, NodeId, NodeMap, Nodes, Op, Probability, Schedule};

pub(crate) const PASS: Pass =
    Pass { name: "lower-selects", summary: "turns costly selects into shared branches", optional: true, run };

/// The selects that can share a diamond.
struct Group {
    /// The control node that the diamond follows.
    anchor: NodeId,
    /// The position in the schedule of the first select.
    time: usize,
    selects: Nodes,
}

fn run(graph: &mut Graph, context: &mut Context) {
    // No diamond may come between a marker and its branch or loop.
    if graph.has_exit_markers || !may_need_branch(graph) {
        return;
    }
    let mut groups = groups(graph, &Schedule::new(graph));
    groups.retain(|group| needs_branch(graph, &group.selects));
    // Each diamond goes directly after its anchor, so the last comes first.
    for group in groups.iter().rev() {
        if graph.must_stop() {
            return;
        }
        let count = group.selects.len();
        context.remark(graph.origin(group.selects[0]), || match count {
            1 => "a select has a diamond to itself".into(),
            _ => format!("{count} selects share a diamond"),
        });
        make_diamond(graph, group);
        context.changed();
    }
}

/// Saves scheduling the many graphs whose selects are all cheap.
fn may_need_branch(graph: &Graph) -> bool {
    let mut by_condition: HashMap<NodeId, Nodes> = HashMap::default();
    for select in graph.nodes_where(|op| op == Op::Select) {
        by_condition.entry(graph.input(select, 0)).or_default().push(select);
    }
    by_condition.values().any(|selects| needs_branch(graph, selects))
}

fn needs_branch(graph: &Graph, selects: &[NodeId]) -> bool {
    let is_move = |&select: &NodeId| {
        is_branchless(graph, graph.input(select, 0), graph.input(select, 1), graph.input(select, 2))
    };
    let operands = selects.iter().flat_map(|&select| graph.inputs(select)[1..].iter().copied());
    selects.len() > MAX_MOVES
        || !selects.iter().all(is_move)
        || waste(graph, selects, operands, MAX_WASTE) > MAX_WASTE
}

fn groups(graph: &Graph, schedule: &Schedule) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    let (mut times, mut now) = (NodeMap::new(graph, 0), 0);
    for block in schedule.cfg.blocks() {
        let mut latest_group: HashMap<NodeId, usize> = HashMap::default();
        for &node in schedule.nodes(block) {
            now += 1;
            if !graph.is_floating(node) {
                times[node] = now;
                continue;
            }
            times[node] = graph.inputs(node).iter().map(|&input| times[input]).max().unwrap_or(0);
            if graph.op(node) == Op::Select && !schedule.is_deferred(node) {
                let index = latest_group.entry(graph.input(node, 0)).or_insert(usize::MAX);
                if groups.get(*index).is_none_or(|group| group.time <= times[node]) {
                    *index = groups.len();
                    groups.push(Group { anchor: schedule.anchor(node), time: now, selects: Nodes::new() });
                }
                groups[*index].selects.push(node);
                times[node] = groups[*index].time;
            }
        }
    }
    groups
}

fn make_diamond(graph: &mut Graph, group: &Group) {
    graph.inherit_origin(group.selects[0]);
    let next = graph.successor(group.anchor).expect("a terminator anchors nothing");
    let arms = graph.add_branch(group.anchor, graph.input(group.selects[0], 0), Probability::EVEN);
    let merge = graph.add(Op::Merge, &arms);
    graph.set_input(next.user, next.index(), merge);
    for &select in &group.selects {
        let phi =
            graph.add(Op::Phi(graph.ty(select)), &[merge, graph.input(select, 1), graph.input(select, 2)]);
        graph.replace(select, phi);
    }
}
