//! Builds a graph block by block. The builder threads control and memory, and simplifies each node as it is made.

mod instructions;

use crate::{Budget, Graph, LoopInfo, NodeId, Nodes, Op, Probability, Type, close_loops};

/// A block under construction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(u32);

/// The end of a block so far.
#[derive(Clone, Copy)]
struct Cursor {
    control: NodeId,
    memory: NodeId,
}

struct Jump {
    from: Cursor,
    arguments: Vec<NodeId>,
}

#[derive(Default)]
struct Pending {
    types: Vec<Type>,
    /// Set for a loop header.
    info: Option<LoopInfo>,
    /// The forward edges until the block is opened, and the back edges after that.
    jumps: Vec<Jump>,
    /// Set when the block is opened, which fixes its forward predecessors.
    head: Option<Cursor>,
    params: Vec<NodeId>,
    /// Absent before the block is opened and after its last instruction.
    end: Option<Cursor>,
}

/// Builds a reducible graph. It starts in the entry block.
///
/// Every forward jump to a block must come before the first [`Builder::switch_to`] or [`Builder::params`] on
/// it. A block may be left unfinished and continued later, but all must be finished in the end.
pub struct Builder {
    graph: Graph,
    blocks: Vec<Pending>,
    current: Label,
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    pub fn new() -> Self {
        let start = Some(Cursor { control: Graph::START, memory: Graph::START });
        let entry = Pending { head: start, end: start, ..Pending::default() };
        Self { graph: Graph::new(), blocks: vec![entry], current: Label(0) }
    }

    /// A builder whose graph draws on `budget`.
    pub fn with_budget(budget: Budget) -> Self {
        let mut builder = Self::new();
        builder.graph.budget = budget;
        builder
    }

    /// The graph so far.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Sets the origin of the nodes that are made from now on.
    pub fn set_origin(&mut self, origin: u32) {
        self.graph.set_origin(origin);
    }

    /// Creates a block with parameters of these types.
    pub fn block(&mut self, params: &[Type]) -> Label {
        self.blocks.push(Pending { types: params.to_vec(), ..Pending::default() });
        Label(self.blocks.len() as u32 - 1)
    }

    /// Creates a loop header. Jumps to it after it is opened are its back edges; there may be none.
    pub fn loop_header(&mut self, params: &[Type], info: LoopInfo) -> Label {
        let label = self.block(params);
        self.pending(label).info = Some(info);
        label
    }

    /// Gives the loop whose header was just opened the state that resumes at the top of an iteration. It is made
    /// from the header's parameters, so that it stays right when iterations are peeled off.
    pub fn loop_state(&mut self, state: NodeId) {
        assert!(
            matches!(self.graph.op(self.cursor().control), Op::Loop(_)),
            "a loop's state comes first in its header"
        );
        self.append(Op::LoopState, &[state]);
    }

    pub fn current_block(&self) -> Label {
        self.current
    }

    /// Continues at the end of a block.
    pub fn switch_to(&mut self, block: Label) {
        self.open(block);
        self.current = block;
    }

    /// The parameters of a block. Outside loop headers, one on which all jumps agree is that value itself.
    pub fn params(&mut self, block: Label) -> &[NodeId] {
        self.open(block);
        &self.pending(block).params
    }

    /// A dependency on every test that leads here. It pins its dependents, so prefer the guard that matters.
    pub fn control(&mut self) -> NodeId {
        match self.cursor().control {
            last if self.graph.op(last) == Op::Anchor => last,
            _ => self.append(Op::Anchor, &[]),
        }
    }

    /// A dependency on just the test that chose the current block, if a branch did and is its only predecessor.
    /// Otherwise like [`Builder::control`].
    pub fn arm(&mut self) -> NodeId {
        match self.blocks[self.current.0 as usize].head {
            Some(head) if self.graph.op(head.control).is_arm() => head.control,
            _ => self.control(),
        }
    }

    /// Ends the current block with a jump.
    pub fn jump(&mut self, target: Label, arguments: &[NodeId]) {
        let from = self.close();
        self.connect(from, target, arguments);
    }

    /// Ends the current block with a branch to two blocks without parameters. `probability` is that of `then`.
    pub fn branch(&mut self, condition: NodeId, probability: f64, then: Label, otherwise: Label) {
        let Cursor { control, memory } = self.close();
        let arms = self.graph.add_branch(control, condition, Probability::new(probability));
        for (control, target) in arms.into_iter().zip([then, otherwise]) {
            self.connect(Cursor { control, memory }, target, &[]);
        }
    }

    /// Declares that the branch before `arm` never goes that way after all.
    pub fn rule_out(&mut self, arm: NodeId) {
        let (branch, never) = (self.graph.input(arm, 0), self.graph.op(arm) == Op::IfFalse);
        let condition = self.graph.bool(never);
        self.graph.set_input(branch, 1, condition);
    }

    /// Ends the current block by leaving the code.
    pub fn deopt(&mut self, reason: u32, state: NodeId) {
        self.append(Op::Deopt { reason }, &[state]);
        self.close();
    }

    /// Ends the current block with a return.
    pub fn ret(&mut self, a: NodeId, b: NodeId) {
        self.append(Op::Return, &[a, b]);
        self.close();
    }

    /// Ends the current block with a tail call to compiled code.
    pub fn tail_call(&mut self, target: NodeId, arguments: [NodeId; 6]) {
        self.append(Op::TailCall, &[&[target], &arguments[..]].concat());
        self.close();
    }

    /// Returns the graph, simplified and with its loops in canonical form, unless [`Graph::must_stop`].
    pub fn finish(self) -> Graph {
        let mut graph = self.close_back_edges();
        close_loops(&mut graph);
        graph
    }

    /// [`Builder::finish`] for [`crate::optimize_quickly`], which needs no exit markers and simplifies for itself.
    pub fn finish_unmarked(self) -> Graph {
        self.close_back_edges()
    }

    fn close_back_edges(mut self) -> Graph {
        for label in (0..self.blocks.len() as u32).map(Label) {
            let block = self.pending(label);
            assert!(
                block.end.is_none() && (block.head.is_some() || block.jumps.is_empty()),
                "{label:?} is unfinished"
            );
            if let Some(head) = block.head.filter(|_| !block.jumps.is_empty()) {
                self.graph.inherit_origin(head.control);
                let (latch, values) = self.join(label);
                self.graph.push_input(head.control, latch.control);
                self.graph.push_input(head.memory, latch.memory);
                for (&phi, value) in self.blocks[label.0 as usize].params.iter().zip(values) {
                    self.graph.push_input(phi, value);
                }
            }
        }
        self.graph
    }

    fn pending(&mut self, block: Label) -> &mut Pending {
        &mut self.blocks[block.0 as usize]
    }

    fn cursor(&self) -> Cursor {
        self.blocks[self.current.0 as usize].end.expect("the current block is already finished")
    }

    fn close(&mut self) -> Cursor {
        let cursor = self.cursor();
        self.pending(self.current).end = None;
        cursor
    }

    fn append(&mut self, op: Op, operands: &[NodeId]) -> NodeId {
        let Cursor { control, memory } = self.cursor();
        let chains = std::iter::once(control).chain(op.is_memory_state().then_some(memory));
        let node = self.graph.add(op, &chains.chain(operands.iter().copied()).collect::<Nodes>());
        let memory = if op.is_memory_state() { node } else { memory };
        self.pending(self.current).end = Some(Cursor { control: node, memory });
        node
    }

    fn connect(&mut self, from: Cursor, target: Label, arguments: &[NodeId]) {
        let block = &mut self.blocks[target.0 as usize];
        assert!(block.head.is_none() || block.info.is_some(), "a jump to {target:?} after it was opened");
        let types = arguments.iter().map(|&argument| self.graph.ty(argument));
        assert!(types.eq(block.types.iter().copied()), "a jump to {target:?} has the wrong argument types");
        block.jumps.push(Jump { from, arguments: arguments.to_vec() });
    }

    fn open(&mut self, label: Label) {
        if self.pending(label).head.is_some() {
            return;
        }
        let (mut head, mut params) = self.join(label);
        if let Some(info) = self.pending(label).info {
            head.control = self.graph.add(Op::Loop(info), &[head.control]);
            for value in params.iter_mut().chain([&mut head.memory]) {
                let ty = if self.graph.op(*value).is_memory_state() {
                    Type::Memory
                } else {
                    self.graph.ty(*value)
                };
                *value = self.graph.add(Op::Phi(ty), &[head.control, *value]);
            }
        }
        let block = self.pending(label);
        (block.head, block.end, block.params) = (Some(head), Some(head), params);
    }

    /// Merges the jumps to a block so far. Without any, the merge is unreachable and goes away later.
    fn join(&mut self, label: Label) -> (Cursor, Vec<NodeId>) {
        let block = &mut self.blocks[label.0 as usize];
        let (mut jumps, graph) = (std::mem::take(&mut block.jumps), &mut self.graph);
        if jumps.len() == 1 {
            let jump = jumps.remove(0);
            return (jump.from, jump.arguments);
        }
        let control = graph.add(Op::Merge, &jumps.iter().map(|jump| jump.from.control).collect::<Nodes>());
        let mut phi = |ty, input: &dyn Fn(&Jump) -> NodeId| {
            let inputs: Nodes = std::iter::once(control).chain(jumps.iter().map(input)).collect();
            match &inputs[1..] {
                [first, rest @ ..] if rest.iter().all(|other| other == first) => *first,
                _ => graph.intern(Op::Phi(ty), &inputs),
            }
        };
        let memory = phi(Type::Memory, &|jump| jump.from.memory);
        let params =
            block.types.iter().enumerate().map(|(index, &ty)| phi(ty, &|jump| jump.arguments[index]));
        (Cursor { control, memory }, params.collect())
    }
}
