//! Decides whether each web of phis and loads carries its bits as integers or as floats.
//!
//! A dynamically typed value travels as an integer, and is cast wherever it is known to be a float. Each cast is a
//! move between register files. Loads, stores, phis and frame states work with either file, so a connected web of
//! them changes sides when that leaves fewer casts around it.
//!
//! ```text
//! before                          after
//! v1 = phi.i64 0, v4              v1 = phi.f64 0.0, v3
//! v2 = bits_to_float v1
//! v3 = fadd v2, 1.0               v3 = fadd v1, 1.0
//! v4 = float_to_bits v3
//! ```

use super::{Context, Pass};
use crate::{Access, Edge, Graph, NodeId, NodeMap, Op, Type, Use, Width};

pub(super) const PASS: Pass = Pass {
    name: "choose-registers",
    summary: "keeps floats in float registers through phis and loads",
    optional: true,
    run,
};

fn run(graph: &mut Graph, context: &mut Context) {
    let mut seen = NodeMap::new(graph, false);
    for cast in graph.nodes_where(Op::is_bitcast) {
        if graph.must_stop() {
            return;
        }
        for neighbour in graph.users(cast).chain([graph.input(cast, 0)]).collect::<Vec<_>>() {
            if graph.is_live(neighbour) && is_flexible(graph, neighbour) && !seen[neighbour] {
                let (web, gain) = explore(graph, neighbour, &mut seen);
                if gain > 0 {
                    change_sides(graph, &web, &mut seen);
                    context.changed();
                }
            }
        }
    }
}

fn is_flexible(graph: &Graph, node: NodeId) -> bool {
    match graph.op(node) {
        Op::Load(access) => access.width.bytes() == 8,
        Op::Phi(_) | Op::LoopExitValue => matches!(graph.ty(node), Type::I64 | Type::F64),
        _ => false,
    }
}

/// The values that a member of a web passes on.
fn sources(graph: &Graph, member: NodeId) -> &[NodeId] {
    if graph.op(member).is_pinned() { &graph.inputs(member)[1..] } else { &[] }
}

fn takes_either(graph: &Graph, edge: Use) -> bool {
    match graph.op(edge.user) {
        Op::Store(access) => access.width.bytes() == 8 && edge.index() + 1 == graph.inputs(edge.user).len(),
        op => op.is_pinned() || graph.ty(edge.user) == Type::State,
    }
}

/// Returns the web around a node, and how many casts it would save on the other side.
fn explore(graph: &Graph, start: NodeId, seen: &mut NodeMap<bool>) -> (Vec<NodeId>, i32) {
    let (mut web, mut gain, mut next) = (vec![start], 0, 0);
    seen[start] = true;
    while let Some(&member) = web.get(next) {
        next += 1;
        let carriers = graph.users(member).filter(|&user| graph.op(user).is_pinned());
        for neighbour in sources(graph, member).iter().copied().chain(carriers) {
            match graph.op(neighbour) {
                _ if is_flexible(graph, neighbour) => {
                    web.extend((!std::mem::replace(&mut seen[neighbour], true)).then_some(neighbour));
                }
                op if op.is_bitcast() => gain += 1,
                op => gain -= i32::from(!op.is_constant()),
            }
        }
        let is_cast = |edge: &Use| graph.op(edge.user).is_bitcast();
        gain += i32::from(graph.uses(member).iter().any(is_cast));
        gain -=
            i32::from(graph.uses(member).iter().any(|edge| !is_cast(edge) && !takes_either(graph, *edge)));
    }
    (web, gain)
}

/// Wraps each member in casts, which the peepholes then cancel against their neighbours.
fn change_sides(graph: &mut Graph, web: &[NodeId], seen: &mut NodeMap<bool>) {
    let (ty, width, cast, cast_back) = match graph.ty(web[0]) {
        Type::I64 => (Type::F64, Width::F64, Op::BitsToFloat, Op::FloatToBits),
        _ => (Type::I64, Width::I64, Op::FloatToBits, Op::BitsToFloat),
    };
    for &member in web {
        graph.inherit_origin(member);
        let op = match graph.op(member) {
            Op::Load(access) => Op::Load(Access { width, ..access }),
            Op::Phi(_) => Op::Phi(ty),
            op => op,
        };
        let twin = graph.add_unconnected(op, ty);
        seen[twin] = true;
        for (index, input) in graph.inputs(member).to_vec().into_iter().enumerate() {
            let is_source = op.is_pinned() && op.edge(index) == Edge::Data;
            let input = if is_source { graph.add(cast, &[input]) } else { input };
            graph.push_input(twin, input);
        }
        let as_before = graph.add(cast_back, &[twin]);
        graph.replace(member, as_before);
    }
}
