//! The earliest place of each node, which defines its meaning, and the place at which each use needs it.

use std::borrow::Cow;

use crate::{Cfg, Graph, NodeId, NodeMap, Op, Use};

/// For every node, the control node after which it runs. That of a control node is itself.
pub(crate) type Anchors = NodeMap<NodeId>;

/// The two analyses that nearly every pass starts from.
#[derive(Clone, Debug)]
pub(crate) struct Earliest {
    floating: Vec<NodeId>,
    anchors: Anchors,
}

/// The floating nodes that control needs, directly or not, each after its floating inputs.
pub(crate) fn floating_postorder(graph: &Graph, cfg: &Cfg) -> Vec<NodeId> {
    Earliest::of(graph, cfg).floating.clone()
}

/// The earliest place of every node: its deepest input. A node belongs to the loop of that place.
pub(crate) fn earliest(graph: &Graph, cfg: &Cfg) -> Anchors {
    Earliest::of(graph, cfg).anchors.clone()
}

impl Earliest {
    fn of<'g>(graph: &'g Graph, cfg: &Cfg) -> Cow<'g, Self> {
        if graph.is_current(cfg) {
            Cow::Borrowed(graph.earliest.get_or_init(|| Self::new(graph, cfg)))
        } else {
            Cow::Owned(Self::new(graph, cfg))
        }
    }

    fn new(graph: &Graph, cfg: &Cfg) -> Self {
        let mut anchors = NodeMap::new(graph, Graph::START);
        let mut roots = Vec::with_capacity(graph.node_count());
        for &control in cfg.all_controls() {
            let first = roots.len();
            roots.push(control);
            roots.extend(graph.pinned(control));
            roots[first + 1..].sort_unstable();
            roots[first..].iter().for_each(|&node| anchors[node] = control);
        }
        // A depth-first walk over floating inputs. A node is finished, and placed, after all of them.
        let mut seen = NodeMap::new(graph, false);
        let (mut floating, mut stack) = (Vec::with_capacity(graph.node_count()), Vec::new());
        for root in roots {
            let (mut node, mut inputs) = (root, graph.inputs(root).iter());
            loop {
                if let Some(&input) = inputs.find(|&&input| graph.is_floating(input) && !seen[input]) {
                    seen[input] = true;
                    stack.push((node, inputs));
                    (node, inputs) = (input, graph.inputs(input).iter());
                    continue;
                }
                let Some(user) = stack.pop() else { break };
                anchors[node] = deepest(cfg, graph.inputs(node).iter().map(|&input| anchors[input]));
                floating.push(node);
                (node, inputs) = user;
            }
        }
        Self { floating, anchors }
    }
}

/// The last of some control nodes that lie on one dominator path.
pub(crate) fn deepest(cfg: &Cfg, controls: impl Iterator<Item = NodeId>) -> NodeId {
    controls.max_by_key(|&control| cfg.order(control)).unwrap_or(Graph::START)
}

/// The control node after which the edge's value must be ready, given where floating users are.
pub(crate) fn needed_after(graph: &Graph, anchors: &Anchors, edge: Use) -> NodeId {
    match graph.op(edge.user) {
        _ if graph.is_floating(edge.user) => anchors[edge.user],
        Op::Phi(_) => graph.input(graph.input(edge.user, 0), edge.index() - 1),
        op if op.is_pinned() => graph.input(graph.input(edge.user, 0), 0),
        _ => graph.input(edge.user, 0),
    }
}
