//! Reads the text form.
//!
//! Written by hand, a graph may leave out its memory operands and memory phis, and all of its exit markers.
//! Floating nodes that nothing uses are dropped.

use std::fmt;

use foldhash::{HashMap, HashMapExt};

use super::operation::{Attributes, number, operation};
use super::{MARKED_HEADER, PLAIN_HEADER, TYPES, value_in};
use crate::verify::verify_shape;
use crate::{CallInfo, Graph, NodeId, NodeMap, Op, Type, VerifyError, close_loops, thread_memory, verify};

/// Why a text is not a valid graph.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    /// Counted from one.
    pub line: usize,
    pub message: String,
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for ParseError {}

/// Parses and verifies a graph.
pub fn parse(text: &str) -> Result<Graph, ParseError> {
    let uncommented = text.lines().map(|line| line.split(';').next().unwrap_or_default().trim());
    let mut lines = (1..).zip(uncommented).filter(|(_, line)| !line.is_empty());
    let graph = Graph::new();
    let mut parser =
        Parser { lines: NodeMap::new(&graph, 1), graph, names: HashMap::new(), statements: Vec::new() };
    match lines.next() {
        Some((_, PLAIN_HEADER)) => {}
        Some((_, MARKED_HEADER)) => parser.graph.has_exit_markers = true,
        other => {
            let message = format!("expected `{PLAIN_HEADER}` or `{MARKED_HEADER}`");
            return Err(ParseError { line: other.map_or(1, |(line, _)| line), message });
        }
    }
    parser.names.insert("m0", Graph::START);
    for (line, text) in lines {
        parser.declare(line, text).map_err(|message| ParseError { line, message })?;
    }
    parser.finish()
}

/// A line, split into words.
struct Statement<'t> {
    line: usize,
    mnemonic: &'t str,
    operands: Vec<&'t str>,
    /// Absent for a jump.
    node: Option<NodeId>,
}

struct Parser<'t> {
    graph: Graph,
    names: HashMap<&'t str, NodeId>,
    statements: Vec<Statement<'t>>,
    lines: NodeMap<usize>,
}

impl<'t> Parser<'t> {
    /// Makes the line's node, without inputs: they may be defined further down.
    fn declare(&mut self, line: usize, text: &'t str) -> Result<(), String> {
        let (mut words, mut attributes, mut origin) = (Vec::new(), Attributes(Vec::new()), 0);
        for word in text.split([' ', '\t', ',', '[', ']']).filter(|word| !matches!(*word, "" | "+")) {
            match (word.strip_prefix('@'), word.split_once('=')) {
                (Some(digits), _) => origin = number(digits)?,
                (_, Some(pair)) if word != "=" => attributes.0.push(pair),
                _ => words.push(word),
            }
        }
        let (name, mnemonic, operands) = match words[..] {
            [name, "=", mnemonic, ref operands @ ..] => (Some(name), mnemonic, operands),
            [label] if label.ends_with(':') => (label.strip_suffix(':'), "label", &[][..]),
            [label, kind @ ("merge" | "loop"), ref from @ ..] if label.ends_with(':') => {
                (label.strip_suffix(':'), kind, from)
            }
            [mnemonic, ref operands @ ..] => (None, mnemonic, operands),
            [] => return Err("expected an operation".into()),
        };
        let mut operands = operands.to_vec();
        self.graph.set_origin(origin);
        let node = match (mnemonic, self.statements.is_empty()) {
            ("label", true) => Some(Graph::START),
            (_, true) => return Err("expected the label of the entry block".into()),
            ("jump", _) => None,
            _ => {
                let op = operation(mnemonic, &mut operands, &mut attributes)?;
                Some(self.graph.add_unconnected(op, op.result_type().unwrap_or(Type::I64)))
            }
        };
        if let Some((key, _)) = attributes.0.first() {
            return Err(format!("`{mnemonic}` has no attribute `{key}`"));
        }
        if let Some(node) = node {
            self.lines[node] = line;
            if let Some(name) = name
                && self.names.insert(name, node).is_some()
            {
                return Err(format!("`{name}` is defined twice"));
            }
        }
        self.statements.push(Statement { line, mnemonic, operands, node });
        Ok(())
    }

    fn finish(mut self) -> Result<Graph, ParseError> {
        let statements = std::mem::take(&mut self.statements);
        let mut wiring =
            Wiring { head: Graph::START, control: None, ends: HashMap::new(), lacking: Vec::new() };
        let at = |statement: &Statement| {
            let line = statement.line;
            move |message| ParseError { line, message }
        };
        for statement in &statements {
            self.connect(statement, &mut wiring).map_err(at(statement))?;
        }
        for statement in statements.iter().filter(|statement| matches!(statement.mnemonic, "merge" | "loop"))
        {
            self.connect_join(statement, &mut wiring).map_err(at(statement))?;
        }
        let Self { mut graph, lines, .. } = self;
        let invalid = |error: VerifyError| ParseError {
            line: lines[error.node],
            message: format!("this node {}", error.problem),
        };
        remove_unused(&mut graph);
        let cfg = verify_shape(&graph).map_err(invalid)?;
        if !wiring.lacking.is_empty() {
            thread_memory(&mut graph, &cfg);
            for (node, control) in wiring.lacking {
                if graph.is_live(node) && !graph.op(node).is_control() {
                    graph.set_input(node, 0, graph.memory_after(control));
                }
            }
        }
        if graph.has_exit_markers && !graph.nodes().any(|node| graph.op(node) == Op::LoopExit) {
            graph.has_exit_markers = false;
            verify(&graph).map_err(invalid)?;
            close_loops(&mut graph);
        }
        verify(&graph).map_err(invalid)?;
        Ok(graph)
    }

    fn connect(&mut self, statement: &Statement<'t>, wiring: &mut Wiring) -> Result<(), String> {
        let starts_block = statement.node.filter(|&node| self.graph.op(node).starts_block());
        let control = match (starts_block, wiring.control) {
            (Some(head), None) => {
                (wiring.head, wiring.control) = (head, Some(head));
                return Ok(());
            }
            (Some(_), Some(_)) => return Err("the block before this one has no end".into()),
            (None, control) => control.ok_or("expected a label")?,
        };
        let mut inputs =
            statement.operands.iter().map(|word| self.operand(word)).collect::<Result<Vec<_>, _>>()?;
        let graph = &mut self.graph;
        let Some(node) = statement.node else {
            let [target] = inputs[..] else { return Err("a jump has one target".into()) };
            wiring.ends.insert((wiring.head, target), control);
            wiring.control = None;
            return Ok(());
        };
        let op = graph.op(node);
        let takes_memory = op.is_control() && op.is_memory_state() || matches!(op, Op::Load(_));
        if takes_memory && !inputs.first().is_some_and(|&first| graph.op(first).is_memory_state()) {
            inputs.insert(0, Graph::START);
            wiring.lacking.push((node, control));
        }
        match op {
            Op::Branch(_) => {
                let [_, if_true, if_false] = inputs[..] else {
                    return Err("a branch has a condition and two arms".into());
                };
                for (arm, op) in [(if_true, Op::IfTrue), (if_false, Op::IfFalse)] {
                    if graph.op(arm) != Op::IfTrue || !graph.inputs(arm).is_empty() {
                        return Err("an arm must be a plain label that nothing else leads to".into());
                    }
                    graph.set_op(arm, op);
                    graph.push_input(arm, node);
                }
                inputs.truncate(1);
            }
            Op::Call(call) => {
                let has_state = inputs.last().is_some_and(|&last| graph.ty(last) == Type::State);
                graph.set_op(node, Op::Call(CallInfo { has_state, ..call }));
            }
            Op::Select | Op::LoopExitValue if inputs.len() > 1 => graph.set_type(node, graph.ty(inputs[1])),
            Op::Phi(_) => inputs.insert(0, wiring.head),
            _ => {}
        }
        if op.is_control() {
            inputs.insert(0, control);
            wiring.control = Some(node).filter(|_| !op.ends_block());
        }
        graph.set_inputs(node, &inputs);
        Ok(())
    }

    fn connect_join(&mut self, statement: &Statement<'t>, wiring: &mut Wiring) -> Result<(), String> {
        let join = statement.node.expect("a label has a node");
        for word in &statement.operands {
            let end = wiring.ends.remove(&(self.operand(word)?, join));
            self.graph.push_input(join, end.ok_or_else(|| format!("`{word}` does not jump here"))?);
        }
        Ok(())
    }

    fn operand(&mut self, word: &str) -> Result<NodeId, String> {
        if let Some(&node) = self.names.get(word) {
            return Ok(node);
        }
        let op = match word.split_once('.').unwrap_or((word, "")) {
            ("true", "") => Op::Bool(true),
            ("false", "") => Op::Bool(false),
            ("frame", "") => Op::FrameAddress,
            ("undef", ty) => Op::Undef(value_in(TYPES, ty)?),
            ("nan", bits) => Op::Float(number(bits)?),
            (object, offset) if object.starts_with('&') => {
                Op::VirtualRef { object: number(&object[1..])?, offset: number(offset)? }
            }
            _ => (word.strip_prefix('p').and_then(|index| index.parse().ok()).map(Op::Param))
                .or_else(|| {
                    number(word).or_else(|_| number::<u64>(word).map(|bits| bits as i64)).ok().map(Op::Int)
                })
                .or_else(|| word.parse::<f64>().ok().map(|value| Op::Float(value.to_bits())))
                .ok_or_else(|| format!("`{word}` is not defined"))?,
        };
        Ok(self.graph.intern(op, &[]))
    }
}

/// What is known while control edges are connected.
struct Wiring {
    head: NodeId,
    /// The last control node of the current block, until that ends.
    control: Option<NodeId>,
    /// The last control node of each block that jumps, by the heads of both blocks.
    ends: HashMap<(NodeId, NodeId), NodeId>,
    /// The nodes written without a memory operand, and the control nodes before them.
    lacking: Vec<(NodeId, NodeId)>,
}

/// Text that is written by hand may compute values that nothing uses.
fn remove_unused(graph: &mut Graph) {
    let mut stack: Vec<NodeId> = graph.nodes().collect();
    while let Some(node) = stack.pop() {
        if graph.is_floating(node) && graph.uses(node).is_empty() {
            stack.extend(graph.inputs(node));
            graph.kill(node);
        }
    }
}
