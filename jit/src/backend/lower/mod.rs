//! Lowering: walks a schedule and writes Cranelift's IR. Each submodule handles one family of operations.

mod arithmetic;
mod calls;
mod constants;
mod control;
mod exits;
mod heap;
mod memory;
mod states;
mod values;
mod vectors;

use cranelift_codegen::ir::types::{F64, I8, I64, I64X2};
use cranelift_codegen::ir::{self as clif, InstBuilder, SourceLoc, StackSlotData, StackSlotKind, Value};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_frontend::{FuncInstBuilder, FunctionBuilder};
use moontide_ir::{BlockId, Cfg, Graph, NodeId, NodeMap, Op, Schedule, Type};

use super::spill_slots::{HEADER, SpillSlots};
use super::{Request, SiteTable, Stubs, heat};
use crate::limits::{MAX_LOWERED_SIZE, Refusal};

pub(super) struct Input<'a> {
    pub graph: &'a Graph,
    pub schedule: &'a Schedule,
    pub stubs: &'a Stubs,
    pub isa: &'a dyn TargetIsa,
    pub request: Request,
}

struct Lowering<'a, 'f> {
    builder: &'a mut FunctionBuilder<'f>,
    graph: &'a Graph,
    schedule: &'a Schedule,
    cfg: &'a Cfg,
    stubs: &'a Stubs,
    request: Request,
    c_convention: CallConv,
    parameters: &'a [Value],
    spill_slots: &'a SpillSlots,
    record: clif::StackSlot,
    /// The record's address, for loads and stores only. Cranelift folds it into them, so it takes no register.
    record_base: Value,
    /// How many words of the record are in use so far.
    record_words: u32,
    /// By block: the first of the Cranelift blocks that it becomes.
    heads: Vec<clif::Block>,
    out_of_line: Vec<bool>,
    signatures: Vec<(calls::Shape, clif::SigRef)>,
    values: values::Values,
    constants: constants::Constants,
    constant_stores: memory::ConstantStores,
    /// The scratch word of each value in the state that was described last.
    scratch_words: NodeMap<u32>,
    exits: exits::Exits,
    sites: SiteTable,
}

/// Fills the builder's function, starting in its entry block.
pub(super) fn function(
    builder: &mut FunctionBuilder<'_>,
    parameters: &[Value],
    input: Input<'_>,
) -> Result<SiteTable, Refusal> {
    let Input { graph, schedule, stubs, isa, request } = input;
    let cfg = &schedule.cfg;
    let spill_slots = SpillSlots::plan(graph, schedule);
    let entry = builder.current_block();
    let heads = entry.into_iter().chain(cfg.blocks().skip(1).map(|_| builder.create_block())).collect();
    let record = builder.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 0, 3));
    let record_base = builder.ins().stack_addr(I64, record, 0);
    let mut lowering = Lowering {
        builder,
        graph,
        schedule,
        cfg,
        stubs,
        request,
        c_convention: isa.default_call_conv(),
        parameters,
        spill_slots: &spill_slots,
        record,
        record_base,
        record_words: 0,
        heads,
        out_of_line: heat::out_of_line(graph, cfg),
        signatures: Vec::new(),
        values: values::Values::new(graph, cfg),
        constants: constants::Constants::new(isa),
        constant_stores: memory::ConstantStores::default(),
        scratch_words: NodeMap::new(graph, 0),
        exits: exits::Exits::new(),
        sites: SiteTable::default(),
    };
    for block in cfg.blocks() {
        lowering.block(block)?;
    }
    lowering.emit_exits();
    lowering.check_limits()?;
    lowering.builder.func.sized_stack_slots[record].size = 8 * lowering.record_words;
    Ok(lowering.sites)
}

/// How values of a type are held.
fn machine_type(ty: Type) -> clif::Type {
    match ty {
        Type::I64 => I64,
        Type::F64 => F64,
        Type::Bool => I8,
        Type::V128 => I64X2,
        Type::Control | Type::Memory | Type::State => unreachable!("{ty:?} has no value"),
    }
}

impl<'f> Lowering<'_, 'f> {
    /// Cranelift's time grows with its values and instructions, and it cannot be stopped once it has started.
    fn check_limits(&self) -> Result<(), Refusal> {
        let function = &self.builder.func.dfg;
        self.graph.budget.check()?;
        let size = function.num_insts() + function.num_values();
        if size > MAX_LOWERED_SIZE { Err(Refusal::TooLarge) } else { Ok(()) }
    }

    fn block(&mut self, block: BlockId) -> Result<(), Refusal> {
        let (graph, head) = (self.graph, self.heads[block.index()]);
        if block != BlockId::ENTRY {
            self.builder.switch_to_block(head);
        }
        if self.out_of_line[block.index()] {
            self.builder.set_cold_block(head);
        }
        self.enter_block(block);
        self.locate(self.cfg.first(block));
        let phis = self.phis(block);
        let parameters: Vec<_> = phis
            .clone()
            .map(|phi| self.builder.append_block_param(head, machine_type(graph.ty(phi))))
            .collect();
        for (phi, value) in phis.zip(parameters) {
            self.define(phi, value);
        }
        for &value in self.spill_slots.at_top(block) {
            self.store_spill_slot(value);
        }
        for &node in self.schedule.nodes(block) {
            self.check_limits()?;
            self.locate(node);
            self.node(node);
            if self.spill_slots.of(node).is_some_and(|slot| slot.block == block) {
                self.store_spill_slot(node);
            }
        }
        if !graph.op(self.cfg.last(block)).ends_block() {
            self.flush_constant_stores();
            self.jump(block);
        }
        self.leave_block(block);
        Ok(())
    }

    fn node(&mut self, node: NodeId) {
        let (graph, op) = (self.graph, self.graph.op(node));
        if op.is_control() && !matches!(op, Op::Store(_) | Op::Anchor) {
            self.flush_constant_stores();
        }
        let value = match op {
            Op::Start => return self.define(HEADER, self.parameters[0]),
            Op::Branch(_) => return self.branch(node),
            Op::Guard { reason } => return self.guard(node, reason),
            Op::Deopt { reason } => return self.deopt(node, reason),
            Op::Safepoint { .. } => return self.safepoint(node),
            Op::Return => return self.ret(node),
            Op::TailCall => return self.tail_call(node),
            Op::Call(info) => return self.call(node, info),
            Op::Store(_) => return self.store(node),
            Op::VectorStore(access) => return self.store_vector(node, access),
            Op::Barrier => return self.barrier(node),
            // The other control nodes emit nothing, and phis and results are defined with their owners.
            Op::Phi(_) | Op::CallResult(_) => return,
            _ if !graph.ty(node).is_value() || self.is_made_at_uses(node) => return,
            Op::Param(index) => self.parameters[usize::from(index)],
            Op::LoopExitValue => self.value(graph.input(node, 1)),
            Op::Alloc { size } => self.allocate(size),
            Op::Load(_) => self.load(node),
            Op::PureCall { address } => self.pure_call(node, address),
            Op::VectorLoad(access) => self.load_vector(node, access),
            Op::Lanewise(op) => self.lanewise(node, op.scalar()),
            Op::Pack => self.pack(node),
            Op::Lane { index, .. } => self.lane(node, index),
            Op::Blend => self.blend(node),
            Op::Add => self.add(node),
            _ => self.compute(node),
        };
        self.define(node, value);
    }

    /// Attributes the next instructions to `node`.
    fn locate(&mut self, node: NodeId) {
        if self.request.source_map {
            self.builder.set_srcloc(SourceLoc::new(node.index() as u32));
        }
    }

    fn ins(&mut self) -> FuncInstBuilder<'_, 'f> {
        self.builder.ins()
    }

    /// An address for a slow path, which keeps no constant in a register.
    fn address_constant(&mut self, address: usize) -> Value {
        self.ins().iconst(I64, address as i64)
    }

    /// A further Cranelift block for the current block.
    fn continuation(&mut self) -> clif::Block {
        if self.out_of_line[self.values.point.block.index()] {
            self.cold_block()
        } else {
            self.builder.create_block()
        }
    }

    fn cold_block(&mut self) -> clif::Block {
        let block = self.builder.create_block();
        self.builder.set_cold_block(block);
        block
    }
}
