//! Lowers allocation and the write barrier: a fast path in line, and a stub for the rest.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};
use moontide_ir::NodeId;

use super::Lowering;
use crate::backend::stubs::SlowPath;

const CURSOR: i32 = 0;
const LIMIT: i32 = 8;

impl Lowering<'_, '_> {
    pub(super) fn allocate(&mut self, size: u32) -> Value {
        let Some(class) = self.stubs.runtime().size_class(size) else { return self.refill(size) };
        let (slow, fast, done) = (self.cold_block(), self.continuation(), self.continuation());
        let flags = MemFlagsData::trusted();
        let (base, run) = self.absolute(class.free_run as i64);
        let cell = self.ins().load(I64, flags, base, run + CURSOR);
        let next = self.ins().iadd_imm_u(cell, i64::from(class.cell_size));
        let limit = self.ins().load(I64, flags, base, run + LIMIT);
        let is_full = self.ins().icmp(IntCC::UnsignedGreaterThan, next, limit);
        self.ins().brif(is_full, slow, &[], fast, &[]);

        self.builder.switch_to_block(fast);
        self.ins().store(flags, next, base, run + CURSOR);
        self.ins().jump(done, &[cell.into()]);

        self.builder.switch_to_block(slow);
        let cell = self.refill(size);
        self.ins().jump(done, &[cell.into()]);

        self.builder.switch_to_block(done);
        self.builder.append_block_param(done, I64)
    }

    fn refill(&mut self, size: u32) -> Value {
        let size = self.ins().iconst(I64, i64::from(size));
        self.call_slow_path(SlowPath::Refill, &[size]);
        self.slow_path_result(0)
    }

    pub(super) fn barrier(&mut self, node: NodeId) {
        let &[_, object, tag, value, is_reference] = self.graph.inputs(node) else {
            unreachable!("a barrier has five inputs")
        };
        let (object, value) = (self.value(object), self.value(value));
        let (slow, done) = (self.cold_block(), self.continuation());
        if self.graph.as_bool(is_reference) != Some(true) {
            let check = self.continuation();
            self.branch_if(is_reference, false, done, check);
            self.builder.switch_to_block(check);
        }
        let (holder_flags, scanned, runtime) =
            (self.header(object), self.continuation(), self.stubs.runtime());
        let is_scanned = self.ins().band_imm_u(holder_flags, i64::from(runtime.scanned_mask));
        let is_young = self.ins().icmp_imm_u(IntCC::Equal, is_scanned, 0);
        self.ins().brif(is_young, done, &[], scanned, &[]);

        self.builder.switch_to_block(scanned);
        let (base, offset) = self.aside(|this| this.absolute(runtime.exempt_flag as i64));
        let (exempt, value_flags) =
            (self.ins().uload8(I32, MemFlagsData::trusted(), base, offset), self.header(value));
        let is_exempt = self.ins().band(value_flags, exempt);
        let is_needed = self.ins().icmp_imm_u(IntCC::Equal, is_exempt, 0);
        self.ins().brif(is_needed, slow, &[], done, &[]);

        self.builder.switch_to_block(slow);
        let tag = self.aside(|this| this.value(tag));
        self.call_slow_path(SlowPath::Barrier, &[object, tag, value]);
        self.ins().jump(done, &[]);
        self.builder.switch_to_block(done);
    }

    fn header(&mut self, object: Value) -> Value {
        self.ins().uload8(I32, MemFlagsData::trusted(), object, 0)
    }
}
