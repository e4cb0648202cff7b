//! The number, kinds and types of the inputs that each operation takes.

use crate::op::PARAMETERS;
use crate::{CallInfo, CallKind, Edge, Graph, NodeId, Op, Type};

/// A node's inputs other than its dependencies.
#[derive(Default)]
struct Inputs {
    /// In order, `c` for each control or owner edge and `m` for each memory edge.
    chains: String,
    data: Vec<Type>,
}

impl Inputs {
    /// Returns `None` if an input cannot be the source of its kind of edge.
    fn of(graph: &Graph, node: NodeId) -> Option<Self> {
        let mut inputs = Self::default();
        for (index, &input) in graph.inputs(node).iter().enumerate() {
            let source = graph.op(input);
            match graph.op(node).edge(index) {
                Edge::Control | Edge::Owner if source.is_control() => inputs.chains.push('c'),
                Edge::Memory if source.is_memory_state() => inputs.chains.push('m'),
                Edge::Dependency if source.is_control() && !source.ends_block() => {}
                Edge::Data if !matches!(source, Op::VirtualRef { .. }) || graph.ty(node) == Type::State => {
                    inputs.data.push(graph.ty(input));
                }
                _ => return None,
            }
        }
        Some(inputs)
    }
}

/// Whether the target, arguments and results of a call fit its kind.
fn fits_convention(call: CallInfo, data: &[Type]) -> bool {
    let words = &data[..data.len().saturating_sub(call.has_state.into())];
    let (least_arguments, most_results) = match call.kind {
        CallKind::Native => (PARAMETERS, 2),
        CallKind::Runtime => (0, 2),
        CallKind::Cold => (0, 1),
    };
    (1 + least_arguments..=1 + PARAMETERS).contains(&words.len())
        && call.results <= most_results
        && words.iter().all(|&ty| ty == Type::I64)
}

pub(super) fn has_right_inputs(graph: &Graph, node: NodeId) -> bool {
    use Type::{Bool, F64, I64, State, V128};
    let (op, inputs) = (graph.op(node), graph.inputs(node));
    let Some(Inputs { chains, data }) = Inputs::of(graph, node) else { return false };
    let is = |letters: &str, types: &[Type]| chains == letters && data == types;
    let source = |index: usize| graph.op(inputs[index]);
    let is_word = |ty: &Type| matches!(ty, I64 | F64);
    let is_frame = |&state: &NodeId| matches!(graph.op(state), Op::FrameState { .. });
    if op.takes_state() && !inputs.last().is_some_and(|s| is_frame(s) || graph.op(*s) == Op::VirtualState) {
        return false;
    }
    match op {
        Op::Start => node == Graph::START,
        Op::Branch(_) => is("c", &[Bool]),
        Op::IfTrue | Op::IfFalse => is("c", &[]) && matches!(source(0), Op::Branch(_)),
        Op::Merge => !inputs.is_empty(),
        Op::Loop(_) => is("cc", &[]),
        Op::LoopState => is("c", &[State]) && matches!(source(0), Op::Loop(_)),
        Op::LoopExit => is("cc", &[]) && matches!(source(1), Op::Loop(_)),
        Op::Anchor | Op::Alloc { .. } => is("c", &[]),
        Op::Guard { .. } => is("c", &[Bool, State]),
        Op::Store(access) => is("cm", &[I64, I64, access.width.ty()][usize::from(!access.indexed)..]),
        Op::VectorLoad(access) => is("c", &[I64, I64]) && access.indexed,
        Op::VectorStore(access) => is("cm", &[I64, I64, V128]) && access.indexed,
        Op::Lanewise(op) => is("", op.operands()),
        Op::Pack => is("", &[I64; 2]) || is("", &[F64; 2]),
        Op::Lane { index, .. } => is("", &[V128]) && index < 2,
        Op::Blend => is("", &[V128; 3]),
        Op::Barrier => is("c", &[I64, I64, I64, Bool]),
        Op::Call(call) => chains == "cm" && fits_convention(call, &data),
        Op::Safepoint { .. } => is("cm", &[State]),
        Op::Deopt { .. } => is("c", &[State]),
        Op::Return => is("c", &[I64; 2]),
        Op::TailCall => is("c", &[I64; 1 + PARAMETERS]),
        Op::Phi(ty) => {
            let per_edge = |join| graph.op(join).is_join() && graph.inputs(join).len() == inputs.len() - 1;
            inputs.first().copied().is_some_and(per_edge)
                && data.iter().all(|&input| input == ty && ty.is_value())
        }
        Op::LoopExitValue => is("c", &[graph.ty(node)]) && data[0].is_value() && source(0) == Op::LoopExit,
        Op::LoopExitEffect => is("cm", &[]) && source(0) == Op::LoopExit,
        Op::CallResult(index) => is("c", &[]) && matches!(source(0), Op::Call(call) if index < call.results),
        Op::Undef(ty) => inputs.is_empty() && ty.is_value() && ty != V128,
        Op::Param(index) => inputs.is_empty() && usize::from(index) < PARAMETERS,
        Op::Load(access) => is("m", &[I64, I64][usize::from(!access.indexed)..]),
        Op::PureCall { .. } => is("", &[F64]) || is("", &[F64, F64]),
        Op::Select => is("", &[Bool, graph.ty(node), graph.ty(node)]) && data[1].is_value(),
        Op::FrameState { .. } => {
            data[..data.len() - usize::from(inputs.last().is_some_and(is_frame))].iter().all(is_word)
        }
        Op::VirtualState => {
            inputs.first().is_some_and(is_frame)
                && (1..inputs.len()).all(|i| matches!(source(i), Op::VirtualObject { .. }))
        }
        Op::VirtualObject { .. } => {
            (0..inputs.len()).all(|index| matches!(source(index), Op::VirtualField { .. }))
        }
        Op::VirtualField { .. } => data.len() == 1 && is_word(&data[0]),
        _ => is("", op.signature().map_or(&[], |(operands, _)| operands)),
    }
}
