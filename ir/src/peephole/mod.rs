//! Local rewrites and value numbering, run on a worklist to a fixed point.
//!
//! A rule for a floating operation sees only the operation and its inputs, so it also serves for nodes that do not
//! exist yet. It may look two levels up, and a change to a node therefore queues its users.

mod arithmetic;
mod control;
mod dead;
mod logic;

use crate::{Access, Graph, NodeId, Nodes, Op, Type, fold};

impl Graph {
    /// Returns a node that computes the floating operation: a simpler one, an equal one, or else a new one.
    pub fn make(&mut self, op: Op, inputs: &[NodeId]) -> NodeId {
        simplified(self, op, inputs).unwrap_or_else(|| self.intern(op, inputs))
    }

    /// Makes `a op constant`.
    pub(crate) fn make_with_int(&mut self, op: Op, a: NodeId, constant: i64) -> NodeId {
        let b = self.int(constant);
        self.make(op, &[a, b])
    }

    /// The bits of an integer or float, as either.
    pub(crate) fn reinterpret(&mut self, value: NodeId, ty: Type) -> NodeId {
        match (self.ty(value), ty) {
            (Type::I64, Type::F64) => self.make(Op::BitsToFloat, &[value]),
            (Type::F64, Type::I64) => self.make(Op::FloatToBits, &[value]),
            _ => value,
        }
    }

    /// The floating node with each input mapped. It is value-numbered but not simplified.
    pub(crate) fn map_inputs(
        &mut self,
        node: NodeId,
        mut map: impl FnMut(&mut Self, NodeId) -> NodeId,
    ) -> NodeId {
        let mut mapped: Option<Vec<NodeId>> = None;
        for index in 0..self.inputs(node).len() {
            let input = self.input(node, index);
            let result = map(self, input);
            if result != input {
                mapped.get_or_insert_with(|| self.inputs(node).to_vec())[index] = result;
            }
        }
        mapped.map_or(node, |inputs| self.intern(self.op(node), &inputs))
    }
}

/// Applies the rules until none applies, and removes what is unreachable or unused.
pub(crate) fn simplify(graph: &mut Graph) {
    let mut swept_at = None;
    while graph.has_work() {
        while let Some(node) = graph.dequeue() {
            if graph.must_stop() {
                return;
            }
            if graph.is_live(node) {
                visit(graph, node);
            }
        }
        // What a sweep queues is mostly dead already. Only a further rewrite can leave a new dead cycle.
        if swept_at != Some(graph.redirections) && dead::sweep(graph) {
            swept_at = Some(graph.redirections);
        }
    }
}

fn visit(graph: &mut Graph, node: NodeId) {
    let op = graph.op(node);
    graph.inherit_origin(node);
    if op.is_control() {
        return control::rewrite(graph, node);
    }
    if !op.is_memory_state() && graph.uses(node).is_empty() {
        return graph.kill(node);
    }
    if graph.is_copy(node) {
        return;
    }
    let simpler = if op.is_pinned() {
        control::pinned_value(graph, node)
    } else {
        simplified(graph, op, &Nodes::from_slice(graph.inputs(node)))
    };
    let changed = !graph.is_numbered(node);
    let best = simpler.unwrap_or_else(|| graph.number(node));
    if best != node && simpler.is_some() && op.is_pinned() {
        graph.replace_pinned(node, best);
    } else if best != node {
        graph.replace(node, best);
    } else if changed {
        graph.enqueue_users(node);
    }
}

/// A simpler or more canonical node for a floating operation, if a rule knows one. That node may be new.
pub(crate) fn simplified(graph: &mut Graph, op: Op, inputs: &[NodeId]) -> Option<NodeId> {
    if let Some((operands, result)) = op.signature() {
        let (a, b) = (inputs[0], inputs[operands.len() - 1]);
        if let (Some(a), Some(b)) = (graph.constant_bits(a), graph.constant_bits(b)) {
            return fold(op, a, b).map(|bits| graph.constant(result, bits));
        }
        let rank = |node| (graph.op(node).is_constant(), node);
        if op.is_commutative() && rank(a) > rank(b) {
            return Some(graph.make(op, &[b, a]));
        }
        let simpler = arithmetic::simplified(graph, op, a, b).or_else(|| logic::simplified(graph, op, a, b));
        return simpler.or_else(|| fewer_dependencies(graph, op, inputs));
    }
    match op {
        Op::Select => logic::select(graph, inputs[0], inputs[1], inputs[2]),
        Op::Load(access) => match fold_displacement(graph, access, &inputs[1..]) {
            Some((access, address)) => {
                let inputs: Nodes = [inputs[0]].iter().chain(&address).chain(&inputs[3..]).copied().collect();
                Some(graph.make(Op::Load(access), &inputs))
            }
            None => fewer_dependencies(graph, op, inputs),
        },
        // A state records bits, in whichever register they are.
        Op::FrameState { .. } | Op::VirtualField { .. }
            if inputs.iter().any(|&value| graph.op(value).is_bitcast()) =>
        {
            let uncast =
                |&value: &NodeId| if graph.op(value).is_bitcast() { graph.input(value, 0) } else { value };
            let values: Vec<NodeId> = inputs.iter().map(uncast).collect();
            Some(graph.make(op, &values))
        }
        _ => None,
    }
}

/// Moves constant parts of an element's base and index into its offset. A field's offset is part of its
/// identity for alias analysis, so it must stay as it is.
fn fold_displacement(graph: &Graph, access: Access, address: &[NodeId]) -> Option<(Access, [NodeId; 2])> {
    if !access.indexed {
        return None;
    }
    let ((base, bytes), (index, elements)) =
        (graph.split_constant(address[0]), graph.split_constant(address[1]));
    let offset = elements.checked_mul(access.width.bytes().into())?.checked_add(bytes)?;
    let offset = i32::try_from(offset).ok()?.checked_add(access.offset)?;
    ([base, index] != address[..2]).then_some((Access { offset, ..access }, [base, index]))
}

/// Sorts the dependencies, and drops those that say nothing.
fn fewer_dependencies(graph: &mut Graph, op: Op, inputs: &[NodeId]) -> Option<NodeId> {
    let (operands, dependencies) = inputs.split_at(op.first_dependency()?);
    let always_safe =
        !matches!(op, Op::Load(_)) && graph.as_int(operands[1]).is_some_and(|divisor| divisor != 0);
    let mut needed: Nodes =
        dependencies.iter().copied().filter(|&on| on != Graph::START && !always_safe).collect();
    needed.sort_unstable();
    needed.dedup();
    (needed[..] != *dependencies).then(|| graph.make(op, &[operands, &needed].concat()))
}

/// The two operands of `node`, if it has this operation.
fn operands(graph: &Graph, node: NodeId, op: Op) -> Option<(NodeId, NodeId)> {
    (graph.op(node) == op).then(|| (graph.input(node, 0), graph.input(node, 1)))
}
