//! Prints a graph in scheduled order.

use std::fmt;

use super::{CALL_KINDS, MARKED_HEADER, PLAIN_HEADER, POLICIES, TYPES, WIDTHS, name_in};
use crate::{BlockId, Edge, Graph, LoopPolicy, NodeId, NodeMap, Op, Schedule, Type};

/// How a listing numbers its nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    /// From the top, so that equal graphs print alike.
    Sequential,
    /// By id, so that a node keeps its name from pass to pass. Lines end with the node's origin.
    Stable,
}

/// One line of the text form, without indentation.
#[derive(Clone, Debug)]
pub struct Line {
    pub block: BlockId,
    /// Absent for a jump. A label stands for the node that starts its block.
    pub node: Option<NodeId>,
    pub text: String,
}

/// `{}` names nodes sequentially, and `{:#}` stably.
impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", if self.has_exit_markers { MARKED_HEADER } else { PLAIN_HEADER })?;
        let naming = if f.alternate() { Naming::Stable } else { Naming::Sequential };
        for line in listing(self, &Schedule::new(self), naming) {
            let is_label = line.node.is_some_and(|node| self.op(node).starts_block());
            writeln!(f, "{}{}", if is_label { "" } else { "  " }, line.text)?;
        }
        Ok(())
    }
}

/// Lists the nodes by id. Unlike the text form, it works on a broken graph.
impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.nodes()
            .try_for_each(|node| writeln!(f, "{node:?} = {:?} {:?}", self.op(node), self.inputs(node)))
    }
}

/// The lines of the text form. Constants and parameters have none: they appear where they are used.
pub fn listing(graph: &Graph, schedule: &Schedule, naming: Naming) -> Vec<Line> {
    let cfg = &schedule.cfg;
    let shown =
        |block| schedule.nodes(block).iter().copied().filter(|&node| literal(graph.op(node)).is_none());
    let mut printer = Printer { graph, schedule, numbers: NodeMap::new(graph, None) };
    let named = cfg.blocks().flat_map(shown).filter(|&node| needs_name(graph, node));
    for (index, node) in named.enumerate() {
        printer.numbers[node] = Some(if naming == Naming::Stable { node.index() } else { index + 1 });
    }
    let mut lines = Vec::new();
    for block in cfg.blocks() {
        for node in shown(block) {
            let mut text =
                if graph.op(node).starts_block() { printer.label(block) } else { printer.instruction(node) };
            if naming == Naming::Stable {
                text += &format!(" @{}", graph.origin(node));
            }
            lines.push(Line { block, node: Some(node), text });
        }
        if let [next] = cfg[block].successors[..] {
            lines.push(Line { block, node: None, text: format!("jump b{}", next.index()) });
        }
    }
    lines
}

fn needs_name(graph: &Graph, node: NodeId) -> bool {
    let op = graph.op(node);
    let is_used = graph.uses(node).iter().any(|&edge| graph.edge(edge) != Edge::Control);
    !op.starts_block() && (is_used || op.is_memory_state() || !op.is_control())
}

fn literal(op: Op) -> Option<String> {
    Some(match op {
        Op::Int(value) if value.unsigned_abs() > u32::MAX.into() => format!("{value:#x}"),
        Op::Int(value) => value.to_string(),
        Op::Float(bits) if f64::from_bits(bits).is_nan() => format!("nan.{bits:#x}"),
        Op::Float(bits) => format!("{:?}", f64::from_bits(bits)),
        Op::Bool(value) => value.to_string(),
        Op::Undef(ty) => format!("undef.{}", name_in(TYPES, ty)),
        Op::Param(index) => format!("p{index}"),
        Op::FrameAddress => "frame".into(),
        Op::VirtualRef { object, offset } => format!("&{object}.{offset}"),
        _ => return None,
    })
}

struct Printer<'a> {
    graph: &'a Graph,
    schedule: &'a Schedule,
    numbers: NodeMap<Option<usize>>,
}

impl Printer<'_> {
    fn name(&self, node: NodeId) -> String {
        let op = self.graph.op(node);
        let prefix = match self.graph.ty(node) {
            _ if op.is_memory_state() => 'm',
            Type::Control => 'c',
            Type::State => 's',
            _ => 'v',
        };
        match self.numbers[node] {
            Some(number) => format!("{prefix}{number}"),
            None if op == Op::Start => "m0".into(),
            None => literal(op).unwrap_or_else(|| format!("b{}", self.schedule.block_of(node).index())),
        }
    }

    fn label(&self, block: BlockId) -> String {
        let cfg = &self.schedule.cfg;
        let from: Vec<String> =
            cfg[block].predecessors.iter().map(|from| format!("b{}", from.index())).collect();
        let mut text = format!("b{}:", block.index());
        match self.graph.op(cfg.first(block)) {
            Op::Merge => text += &format!(" merge {}", from.join(", ")),
            Op::Loop(info) => {
                text += &format!(" loop {}", from.join(", "));
                text += &attributes(&[("id", info.id), ("trips", info.trips), ("marks", info.marks.into())]);
                if info.policy != LoopPolicy::default() {
                    text += &format!(" policy={}", name_in(POLICIES, info.policy));
                }
            }
            _ => {}
        }
        text
    }

    fn instruction(&self, node: NodeId) -> String {
        let (graph, op) = (self.graph, self.graph.op(node));
        // The block and the order of its lines tell the control input.
        let implied = usize::from(op.is_control() || matches!(op, Op::Phi(_)));
        let mut operands: Vec<String> =
            graph.inputs(node)[implied..].iter().map(|&input| self.name(input)).collect();
        if let Op::Load(access) | Op::Store(access) | Op::VectorLoad(access) | Op::VectorStore(access) = op {
            let (alias, at) = (access.alias, usize::from(!matches!(op, Op::VectorLoad(_))));
            let index =
                access.indexed.then(|| format!(" + {}*{}", operands.remove(at + 1), access.width.bytes()));
            let (base, index) = (&operands[at], index.unwrap_or_default());
            operands[at] = format!("{}:{}[{base}{index} + {}]", alias.group, alias.id, access.offset);
        }
        if let Op::Branch(_) = op {
            operands.extend(graph.arms(node).map(|arm| self.name(arm)));
        }
        let (mnemonic, attributes) = spell(op);
        let target =
            if self.numbers[node].is_some() { format!("{} = ", self.name(node)) } else { String::new() };
        let space = if operands.is_empty() { "" } else { " " };
        format!("{target}{mnemonic}{space}{}{attributes}", operands.join(", "))
    }
}

/// Zero is the default of every attribute, and is left out.
fn attributes(pairs: &[(&str, u32)]) -> String {
    let spell = |&(key, value): &(&str, u32)| match key {
        _ if value == 0 => String::new(),
        "reads" | "writes" => format!(" {key}={value:#x}"),
        _ if value >= crate::HOISTED => format!(" {key}={value:#x}"),
        _ => format!(" {key}={value}"),
    };
    pairs.iter().map(spell).collect()
}

/// The mnemonic and the attributes of an operation that has a line of its own.
fn spell(op: Op) -> (String, String) {
    let plain = |name: &str| (name.to_string(), String::new());
    let with = |name: &str, pairs: &[(&str, u32)]| (name.to_string(), attributes(pairs));
    match op {
        Op::Branch(probability) if probability == crate::Probability::EVEN => plain("branch"),
        Op::Branch(probability) => ("branch".into(), format!(" p={}", probability.get())),
        Op::LoopState => plain("loop_state"),
        Op::LoopExit => plain("loop_exit"),
        Op::Anchor => plain("anchor"),
        Op::Guard { reason } => with("guard", &[("reason", reason)]),
        Op::Store(access) => plain(&format!("store.{}", name_in(WIDTHS, access.width))),
        Op::Alloc { size } => with("alloc", &[("size", size)]),
        Op::Barrier => plain("barrier"),
        Op::Call(call) => with(
            &format!("call.{}", name_in(CALL_KINDS, call.kind)),
            &[("results", call.results.into()), ("reads", call.reads.0), ("writes", call.writes.0)],
        ),
        Op::Safepoint { writes } => with("safepoint", &[("writes", writes.0)]),
        Op::Deopt { reason } => with("deopt", &[("reason", reason)]),
        Op::Return => plain("return"),
        Op::TailCall => plain("tail_call"),
        Op::Phi(ty) => plain(&format!("phi.{}", name_in(TYPES, ty))),
        Op::LoopExitValue => plain("exit_value"),
        Op::LoopExitEffect => plain("exit_effect"),
        Op::CallResult(index) => plain(&format!("result.{index}")),
        Op::Load(access) => plain(&format!("load.{}", name_in(WIDTHS, access.width))),
        Op::PureCall { address } => ("pure_call".into(), format!(" address={address:#x}")),
        Op::Select => plain("select"),
        Op::VectorLoad(access) => plain(&format!("vector_load.{}", name_in(WIDTHS, access.width))),
        Op::VectorStore(access) => plain(&format!("vector_store.{}", name_in(WIDTHS, access.width))),
        Op::Lanewise(op) => plain(&format!("vector.{}", spell(op.scalar()).0)),
        Op::Pack => plain("pack"),
        Op::Lane { index, is_float } => {
            plain(&format!("{}.{index}", if is_float { "flane" } else { "lane" }))
        }
        Op::Blend => plain("blend"),
        Op::FrameState { site } => with("state", &[("site", site)]),
        Op::VirtualState => plain("virtual_state"),
        Op::VirtualObject { object, size } => ("object".into(), format!(" id={object} size={size}")),
        Op::VirtualField { offset, width } => {
            (format!("field.{}", name_in(WIDTHS, width)), format!(" offset={offset}"))
        }
        _ => plain(op.arithmetic_name().expect("labels and literals are spelled elsewhere")),
    }
}
