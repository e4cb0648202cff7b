//! Materialises the constants that are too wide for an instruction, such as addresses.
//!
//! Making one anew at each use costs an instruction on x86-64 and up to four on aarch64; keeping it costs a
//! register. So it is kept only for uses in quick succession, or throughout a small loop. An address also serves as
//! the base for those near it.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::immediates::Ieee64;
use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{self as clif, InstBuilder, Value};
use cranelift_codegen::isa::TargetIsa;
use moontide_ir::{BlockId, LoopId};
use target_lexicon::Architecture;

use super::Lowering;

/// For how many Cranelift instructions after its last use a constant is kept.
const LINGER: usize = 48;
/// How many control nodes a loop may have, and how many constants of each type it may then keep.
const MAX_LOOP_SIZE: usize = 24;
const MAX_PER_LOOP: usize = 3;

struct Kept {
    ty: clif::Type,
    bits: i64,
    value: Value,
    block: BlockId,
    /// The loop that it was made for, in its preheader.
    throughout: Option<LoopId>,
    last_use: usize,
}

pub(super) struct Constants {
    kept: Vec<Kept>,
    /// The largest offset that a load or store can add to a register for free.
    reach: u64,
}

impl Constants {
    pub(super) fn new(isa: &dyn TargetIsa) -> Constants {
        let reach = if isa.triple().architecture == Architecture::X86_64 { 1 << 30 } else { 255 };
        Constants { kept: Vec::new(), reach }
    }

    /// Nothing is kept across a call, which would save it to the stack.
    pub(super) fn forget(&mut self) {
        self.kept.clear();
    }
}

impl Lowering<'_, '_> {
    pub(super) fn int(&mut self, value: i64) -> Value {
        if i32::try_from(value).is_ok() {
            self.ins().iconst(I64, value)
        } else {
            self.constant_near(I64, value, 0).0
        }
    }

    pub(super) fn float(&mut self, bits: u64) -> Value {
        if bits == 0 { self.ins().f64const(0.0) } else { self.constant_near(F64, bits as i64, 0).0 }
    }

    /// A base and an offset for a constant address.
    pub(super) fn absolute(&mut self, address: i64) -> (Value, i32) {
        self.constant_near(I64, address, self.constants.reach)
    }

    /// A value at most `reach` from `bits`, and what must be added to it.
    fn constant_near(&mut self, ty: clif::Type, bits: i64, reach: u64) -> (Value, i32) {
        let make = |mut cursor: FuncCursor<'_>| match ty {
            F64 => cursor.ins().f64const(Ieee64::with_bits(bits as u64)),
            _ => cursor.ins().iconst(I64, bits),
        };
        let (cfg, here, now) = (self.cfg, self.values.point, self.builder.func.dfg.num_insts());
        if here.is_aside {
            return (make(self.builder.cursor()), 0);
        }
        let (in_loop, entry) = (cfg[here.block].in_loop, self.entry_within_epoch());
        let kept = &mut self.constants.kept;
        kept.retain(|kept| match kept.throughout {
            Some(id) => in_loop == Some(id),
            None => now - kept.last_use <= LINGER && in_loop == cfg[kept.block].in_loop,
        });
        let serves = |kept: &&mut Kept| {
            kept.ty == ty && kept.bits.abs_diff(bits) <= reach && cfg.block_dominates(kept.block, here.block)
        };
        if let Some(found) = kept.iter_mut().find(serves) {
            found.last_use = now;
            return (found.value, (bits - found.bits) as i32);
        }
        let has_room = |id: LoopId| {
            let controls =
                cfg[id].blocks.iter().take(MAX_LOOP_SIZE + 1).map(|&block| cfg.controls(block).len());
            controls.sum::<usize>() <= MAX_LOOP_SIZE
                && kept.iter().filter(|kept| kept.throughout.is_some() && kept.ty == ty).count()
                    < MAX_PER_LOOP
        };
        let (value, block, throughout) = match entry.filter(|&(id, _)| has_room(id)) {
            Some((id, jump)) => {
                (make(FuncCursor::new(self.builder.func).at_inst(jump)), cfg[id].preheader, Some(id))
            }
            None => (make(self.builder.cursor()), here.block, None),
        };
        kept.push(Kept { ty, bits, value, block, throughout, last_use: now });
        (value, 0)
    }
}
