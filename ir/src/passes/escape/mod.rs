//! Partial escape analysis: an object is *virtual*, its fields plain values, until something needs its address.
//!
//! ```text
//! before                              after
//! p = alloc                           s = state &1.0
//! store [p + 8], x                    o = object id=1 (field offset=8 x)
//! guard c, (state p)                  guard c, (virtual_state s, o)
//! branch rare, b1, b2                 branch rare, b1, b2
//! b1: call f, p                       b1: p = alloc; store [p + 8], x; call f, p
//! b2: return (load [p + 8])           b2: return x
//! ```
//!
//! Objects are handled one at a time, containers before their contents: once a container is virtual, its contents
//! are used only by frame states and by the former users of its loads, and get their turn in the next round.
//!
//! A phi of objects that are each built right on their edge counts as one object, born at the join with phis for
//! fields. That covers a value that a loop replaces in every iteration.

mod flow;
mod rewrite;
mod uses;

use foldhash::HashSet;

use self::flow::Flow;
use self::rewrite::Rewriter;
use self::uses::{Action, Object};
use super::{Context, Pass};
use crate::{Alias, Anchors, Cfg, Graph, NodeId, NodeMap, Op, earliest, thread_memory};

pub(super) const PASS: Pass = Pass {
    name: "escape",
    summary: "replaces objects by their fields until they escape",
    optional: true,
    run,
};

/// One round per level of nesting, and two for a phi of objects.
const MAX_ROUNDS: usize = 8;
/// Each is a copy of the code that builds the object.
const MAX_COPIES: usize = 4;
/// Delaying an allocation is a gain in itself if it then runs less than this often, relative to before.
const RARER: f64 = 0.9;

fn run(graph: &mut Graph, context: &mut Context) {
    // The objects that an earlier round found no use in changing, and that nothing has touched since.
    let mut settled = NodeMap::new(graph, false);
    for round in 1..=MAX_ROUNDS {
        if graph.must_stop() {
            return;
        }
        let mut roots: Vec<NodeId> =
            graph.nodes().filter(|&node| graph.is_alloc(node) && !settled[node]).collect();
        roots.extend(graph.nodes().filter(|&node| joins_objects(graph, node)));
        if roots.is_empty() {
            return;
        }
        let cfg = graph.cfg();
        let early = earliest(graph, &cfg);
        let next_id =
            graph.nodes().filter_map(|node| virtual_id(graph.op(node))).max().map_or(0, |id| id + 1);
        let mut sweep = Round {
            cfg: &cfg,
            early: &early,
            touched: HashSet::default(),
            rebuilt: HashSet::default(),
            next_id,
        };
        let mut changed = false;
        for root in containers_first(graph, &roots) {
            if graph.must_stop() {
                return;
            }
            if graph.is_live(root) && !sweep.touched.contains(&root) {
                let replaced = sweep.try_object(graph, root, context);
                settled[root] = !replaced;
                changed |= replaced;
            }
        }
        if !changed {
            return;
        }
        sweep.touched.iter().for_each(|&node| settled[node] = false);
        sweep.repair_memory(graph);
        context.end_round(graph, round);
    }
}

fn virtual_id(op: Op) -> Option<u32> {
    if let Op::VirtualRef { object, .. } | Op::VirtualObject { object, .. } = op {
        Some(object)
    } else {
        None
    }
}

/// Whether the node is a phi of allocations of one size.
fn joins_objects(graph: &Graph, node: NodeId) -> bool {
    let Op::Phi(_) = graph.op(node) else { return false };
    let first = graph.op(graph.input(node, 1));
    matches!(first, Op::Alloc { .. }) && graph.inputs(node)[2..].iter().all(|&input| graph.op(input) == first)
}

/// A postorder of "is stored into".
fn containers_first(graph: &Graph, roots: &[NodeId]) -> Vec<NodeId> {
    let mut waiting: HashSet<NodeId> = roots.iter().copied().collect();
    let mut stack: Vec<(NodeId, bool)> = roots.iter().rev().map(|&root| (root, false)).collect();
    let mut order = Vec::new();
    while let Some((node, expanded)) = stack.pop() {
        if expanded {
            order.push(node);
        } else if waiting.remove(&node) {
            stack.push((node, true));
            let holder = |user| match graph.op(user) {
                Op::Store(_) => graph.address(user).map(|address| graph.split_constant(address.base).0),
                Op::Phi(_) => Some(user),
                _ => None,
            };
            stack.extend(graph.users(node).filter_map(holder).map(|container| (container, false)));
        }
    }
    order
}

/// One sweep over the objects, with one analysis of the control flow.
struct Round<'a> {
    cfg: &'a Cfg,
    early: &'a Anchors,
    /// Values that have gained users which `cfg` and `early` do not know.
    touched: HashSet<NodeId>,
    /// The classes of the stores that were added.
    rebuilt: HashSet<Alias>,
    /// The number for the next virtual object.
    next_id: u32,
}

impl Round<'_> {
    fn try_object(&mut self, graph: &mut Graph, root: NodeId, context: &mut Context) -> bool {
        let Some(object) = Object::analyse(graph, self, root) else { return false };
        let Some(flow) = Flow::new(graph, self.cfg, &object) else { return false };
        if !self.is_worthwhile(graph, &object, &flow) {
            return false;
        }
        context.remark(graph.origin(root), || match flow.copies.len() {
            0 => "allocation removed".into(),
            _ => "allocation delayed until the object escapes".into(),
        });
        self.next_id += 1;
        Rewriter::new(self, &object, &flow).apply(graph);
        true
    }

    fn is_worthwhile(&self, graph: &Graph, object: &Object, flow: &Flow) -> bool {
        let cfg = self.cfg;
        let allocations: f64 = flow.copies.iter().map(|&block| cfg[block].frequency).sum();
        if flow.copies.len() > MAX_COPIES {
            return false;
        }
        if allocations < RARER * cfg.frequency_of(object.birth) {
            return true;
        }
        // It is allocated about as often as before, so something else must improve.
        let virtual_events =
            || object.events.iter().zip(&flow.is_virtual).filter(|(_, is_virtual)| **is_virtual);
        let mut stored = HashSet::default();
        let saves_work = virtual_events().any(|(event, _)| match event.action {
            Action::Store(field) => !stored.insert(field),
            Action::Load(_) | Action::Compare | Action::Barrier => true,
            _ => false,
        });
        // Then it ends up built on the phi's edge, where the phi's own turn needs it.
        let escapes = object.events.iter().zip(&flow.is_virtual).filter(|(_, is_virtual)| !**is_virtual);
        let enables_phi = matches!(escapes.collect::<Vec<_>>()[..], [(only, _)] if joins_objects(graph, only.node))
            && uses::built_on_edge(graph, object.root).is_none();
        object.root == object.birth && (saves_work || enables_phi)
    }

    /// Links the new stores into the memory chain. A load that may read them must now come after them.
    fn repair_memory(&self, graph: &mut Graph) {
        if self.rebuilt.is_empty() {
            return;
        }
        thread_memory(graph, &graph.cfg());
        for load in
            graph.nodes_where(|op| matches!(op, Op::Load(access) if self.rebuilt.contains(&access.alias)))
        {
            graph.set_input(load, 0, graph.memory_after(graph.resolve(self.early[load])));
        }
    }
}
