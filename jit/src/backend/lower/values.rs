//! Finds the cheapest Cranelift value for each use of a node.
//!
//! The register allocator neither rematerialises values nor knows that a spill slot holds a copy, so both
//! happen here. Comparisons and most constants are made anew at each use. Code is cut into *epochs* at hot
//! calls and loop exits, and a value that went to its spill slot in an earlier epoch is loaded from there.
//! No register then carries it across the call, or through a loop that does not use it.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{Inst, InstBuilder, MemFlagsData, Value};
use moontide_ir::{BlockId, Cfg, Graph, LoopId, NodeId, NodeMap, Op, Type};
use smallvec::SmallVec;

use super::{Lowering, arithmetic, machine_type};
use crate::backend::heat;
use crate::backend::sites::SITE_WORD;
use crate::backend::spill_slots::{HEADER, SpillSlot};

/// A place in the code, as far as it matters for finding values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Point {
    pub block: BlockId,
    pub epoch: u32,
    /// How many stores to spill slots and steps of counters have been emitted.
    pub events: u32,
    /// Whether this is on a slow path off the block, which dominates nothing.
    pub is_aside: bool,
}

/// What is known about one node's value.
#[derive(Clone, Copy, Default)]
struct Copies {
    original: Option<Value>,
    /// Just after the store to its spill slot.
    stored: Option<Point>,
    /// Just after it was computed, if it is the next value of a counter.
    stepped: Option<Point>,
    /// The last load from its spill slot, with that load's block and epoch.
    reloaded: Option<(Value, BlockId, u32)>,
}

pub(super) struct Values {
    pub point: Point,
    copies: NodeMap<Copies>,
    epochs: u32,
    /// By block: the epoch at its end.
    final_epochs: Vec<u32>,
    /// By loop: whether an epoch starts within it.
    has_epochs: Vec<bool>,
    /// By loop: the jump that enters it.
    entries: Vec<Option<Inst>>,
}

impl Values {
    pub(super) fn new(graph: &Graph, cfg: &Cfg) -> Values {
        let has_call =
            |&block: &BlockId| cfg.controls(block).iter().any(|&node| heat::is_hot_site(graph, cfg, node));
        Values {
            point: Point { block: BlockId::ENTRY, epoch: 0, events: 0, is_aside: false },
            copies: NodeMap::new(graph, Copies::default()),
            epochs: 0,
            final_epochs: vec![0; cfg.blocks().len()],
            has_epochs: cfg
                .loops()
                .map(|id| !cfg[id].is_innermost || cfg[id].blocks.iter().any(has_call))
                .collect(),
            entries: vec![None; cfg.loops().len()],
        }
    }

    pub(super) fn start_epoch(&mut self) {
        self.epochs += 1;
        self.point.epoch = self.epochs;
    }

    pub(super) fn set_entry(&mut self, id: LoopId, jump: Inst) {
        self.entries[id.index()] = Some(jump);
    }

    /// The value as it was first computed, unless it is made at its uses.
    pub(super) fn original(&self, node: NodeId) -> Option<Value> {
        self.copies[node].original
    }
}

impl Lowering<'_, '_> {
    pub(super) fn enter_block(&mut self, block: BlockId) {
        let (cfg, values) = (self.cfg, &mut self.values);
        let inherited = cfg[block].predecessors.first().map_or(0, |from| values.final_epochs[from.index()]);
        let continues = |&from: &BlockId| match cfg[block].in_loop {
            Some(id) if from >= block => !values.has_epochs[id.index()],
            here => values.final_epochs[from.index()] == inherited && cfg.encloses(cfg[from].in_loop, here),
        };
        let is_same_epoch = cfg[block].predecessors.iter().all(continues);
        values.point = Point { block, epoch: inherited, ..values.point };
        if !is_same_epoch {
            values.start_epoch();
        }
    }

    pub(super) fn leave_block(&mut self, block: BlockId) {
        self.values.final_epochs[block.index()] = self.values.point.epoch;
    }

    /// Emits code that later code in the block cannot rely on having run.
    pub(super) fn aside<T>(&mut self, emit: impl FnOnce(&mut Self) -> T) -> T {
        let was_aside = std::mem::replace(&mut self.values.point.is_aside, true);
        let result = emit(self);
        self.values.point.is_aside = was_aside;
        result
    }

    pub(super) fn define(&mut self, node: NodeId, value: Value) {
        self.values.copies[node].original = Some(value);
    }

    /// Whether the node emits nothing where it is scheduled.
    pub(super) fn is_made_at_uses(&self, node: NodeId) -> bool {
        let op = self.graph.op(node);
        op.is_constant()
            || matches!(op, Op::FrameAddress | Op::Param(0) | Op::VirtualRef { .. })
            || arithmetic::is_comparison(op)
            || self.schedule.is_deferred(node)
    }

    /// The node's value, for use by the next instruction.
    pub(super) fn value(&mut self, node: NodeId) -> Value {
        match self.graph.op(node) {
            _ if self.graph.ty(node) == Type::V128 => self.vector(node, machine_type(Type::V128)),
            Op::Int(value) => self.int(value),
            Op::Float(bits) => self.float(bits),
            Op::Bool(value) => self.ins().iconst(I8, i64::from(value)),
            Op::Undef(ty) => self.zero(ty),
            Op::FrameAddress => self.record_address(),
            Op::Param(0) => self.value(HEADER),
            _ => match (self.filled_spill_slot(node), self.values.original(node)) {
                (Some(slot), original) if original.is_none() || self.is_stale(node) => {
                    self.reload(node, slot)
                }
                (_, Some(original)) => match self.successor(node).filter(|_| self.values.point.is_aside) {
                    Some((next, step)) => {
                        let next = self.value(next);
                        self.ins().iadd_imm_s(next, -step)
                    }
                    None => original,
                },
                _ => self.recompute(node),
            },
        }
    }

    /// For a counter whose next value has been computed: that value, and the step. Going back from there lets the
    /// two share a register, and so saves a move and a jump on the back edge.
    pub(super) fn successor(&self, counter: NodeId) -> Option<(NodeId, i64)> {
        let (graph, here) = (self.graph, self.values.point);
        let is_loop_phi = graph.op(counter) == Op::Phi(Type::I64)
            && matches!(graph.op(graph.input(counter, 0)), Op::Loop(_));
        let next = is_loop_phi.then(|| graph.last_input(counter))?;
        let (stepped, step) = graph.split_constant(next);
        let is_computed = self.values.copies[next]
            .stepped
            .is_some_and(|at| at.events <= here.events && self.cfg.block_dominates(at.block, here.block));
        (stepped == counter && is_computed && i32::try_from(step).is_ok()).then_some((next, step))
    }

    /// Notes that the node has just been computed, in case it is the next value of a counter.
    pub(super) fn note_step(&mut self, node: NodeId) {
        let (counter, step) = self.graph.split_constant(node);
        if step != 0 && matches!(self.graph.op(counter), Op::Phi(_)) && self.graph.last_input(counter) == node
        {
            self.values.point.events += 1;
            self.values.copies[node].stepped = Some(self.values.point);
        }
    }

    /// The register that an exit can store the node from, without computing anything.
    pub(super) fn ready(&self, node: NodeId) -> Option<Value> {
        self.values.original(node).filter(|_| self.successor(node).is_none())
    }

    fn zero(&mut self, ty: Type) -> Value {
        match ty {
            Type::F64 => self.ins().f64const(0.0),
            _ => self.ins().iconst(machine_type(ty), 0),
        }
    }

    /// Computes a comparison or a deferred node. A chain of deferred nodes can be long, so no recursion.
    fn recompute(&mut self, node: NodeId) -> Value {
        let graph = self.graph;
        let mut chain: SmallVec<[NodeId; 4]> = SmallVec::new();
        let mut next = Some(node);
        while let Some(link) = next {
            chain.push(link);
            let is_missing = |&input: &NodeId| {
                self.schedule.is_deferred(input)
                    && !graph.op(input).is_constant()
                    && self.filled_spill_slot(input).is_none()
            };
            next = graph.inputs(link).iter().copied().find(is_missing);
        }
        for &link in chain.iter().rev() {
            let value = self.compute(link);
            self.define(link, value);
        }
        let value = self.values.original(node).expect("just defined");
        chain.into_iter().for_each(|link| self.values.copies[link].original = None);
        value
    }

    /// The node's spill slot, if it holds the value at this point.
    pub(super) fn filled_spill_slot(&self, node: NodeId) -> Option<SpillSlot> {
        let (stored, here) = (self.values.copies[node].stored?, self.values.point);
        self.spill_slots
            .of(node)
            .filter(|_| stored.events <= here.events && self.cfg.block_dominates(stored.block, here.block))
    }

    fn is_stale(&self, node: NodeId) -> bool {
        let here = self.values.point;
        here.is_aside || self.values.copies[node].stored.is_some_and(|stored| stored.epoch != here.epoch)
    }

    fn reload(&mut self, node: NodeId, slot: SpillSlot) -> Value {
        let (cfg, here) = (self.cfg, self.values.point);
        let ty = if node == HEADER { I64 } else { machine_type(self.graph.ty(node)) };
        let (record, offset) = (self.record_base, 8 * slot.word as i32);
        let load =
            |mut cursor: FuncCursor<'_>| cursor.ins().load(ty, MemFlagsData::trusted(), record, offset);
        if here.is_aside {
            return load(self.builder.cursor());
        }
        if let Some((value, block, epoch)) = self.values.copies[node].reloaded
            && epoch == here.epoch
            && cfg.block_dominates(block, here.block)
        {
            return value;
        }
        let entry = self.entry_within_epoch().map(|(id, jump)| (cfg[id].preheader, jump));
        let (value, block) = match entry.filter(|&(preheader, _)| slot.block <= preheader) {
            Some((preheader, jump)) => (load(FuncCursor::new(self.builder.func).at_inst(jump)), preheader),
            None => (load(self.builder.cursor()), here.block),
        };
        self.values.copies[node].reloaded = Some((value, block, here.epoch));
        value
    }

    /// The loop around this point and the jump that enters it, if the loop lies within one epoch. What this point
    /// needs is then best fetched before that jump.
    pub(super) fn entry_within_epoch(&self) -> Option<(LoopId, Inst)> {
        let here = self.values.point;
        let id = self.cfg[here.block].in_loop.filter(|_| !self.out_of_line[here.block.index()])?;
        let jump = self.values.entries[id.index()]?;
        (self.values.final_epochs[self.cfg[id].preheader.index()] == here.epoch).then_some((id, jump))
    }

    pub(super) fn store_spill_slot(&mut self, node: NodeId) {
        let slot = self.spill_slots.of(node).expect("the value has a spill slot");
        if node == HEADER {
            self.store_header();
        } else {
            let value = self.value(node);
            self.store_word(slot.word, value);
        }
        self.values.point.events += 1;
        self.values.copies[node].stored = Some(self.values.point);
    }

    /// Stores the link to the caller's record, and the owner's half of the site word.
    pub(super) fn store_header(&mut self) {
        self.store_word(crate::backend::CALLER_WORD, self.parameters[0]);
        self.store_half_of_site_word(4, self.request.owner);
    }

    pub(super) fn store_site(&mut self, site: u32) {
        self.store_half_of_site_word(0, site);
    }

    /// Both targets are little-endian, and store a 32-bit constant more cheaply than a 64-bit one.
    fn store_half_of_site_word(&mut self, offset: i32, half: u32) {
        self.record_words = self.record_words.max(SITE_WORD + 1);
        let (value, record) = (self.ins().iconst(I32, i64::from(half)), self.record_base);
        self.ins().store(MemFlagsData::trusted(), value, record, 8 * SITE_WORD as i32 + offset);
    }

    pub(super) fn store_word(&mut self, word: u32, value: Value) {
        self.record_words = self.record_words.max(word + 1);
        let record = self.record_base;
        self.ins().store(MemFlagsData::trusted(), value, record, 8 * word as i32);
    }

    pub(super) fn record_address(&mut self) -> Value {
        self.record_words = self.record_words.max(SITE_WORD + 1);
        let record = self.record;
        self.ins().stack_addr(I64, record, 0)
    }
}
