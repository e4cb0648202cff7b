//! Lowers arithmetic, conversions, comparisons and selects.

use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{self as clif, InstBuilder, MemFlagsData, Value};
use moontide_ir::{NodeId, Op, Type};

use super::Lowering;

pub(super) enum Comparison {
    Int(IntCC),
    Float(FloatCC),
}

pub(super) fn comparison(op: Op) -> Option<Comparison> {
    Some(match op {
        Op::Eq => Comparison::Int(IntCC::Equal),
        Op::Ne => Comparison::Int(IntCC::NotEqual),
        Op::Lt => Comparison::Int(IntCC::SignedLessThan),
        Op::Le => Comparison::Int(IntCC::SignedLessThanOrEqual),
        Op::LtU => Comparison::Int(IntCC::UnsignedLessThan),
        Op::LeU => Comparison::Int(IntCC::UnsignedLessThanOrEqual),
        Op::FEq => Comparison::Float(FloatCC::Equal),
        Op::FLt => Comparison::Float(FloatCC::LessThan),
        Op::FLe => Comparison::Float(FloatCC::LessThanOrEqual),
        _ => return None,
    })
}

pub(super) fn is_comparison(op: Op) -> bool {
    comparison(op).is_some()
}

impl Lowering<'_, '_> {
    /// Emits a select or an operation that has an arithmetic signature.
    pub(super) fn compute(&mut self, node: NodeId) -> Value {
        let (graph, op) = (self.graph, self.graph.op(node));
        if let Some(comparison) = comparison(op) {
            return self.compare(node, comparison, true);
        }
        if let Some((whole, ty)) = self.as_truncation(node) {
            let whole = self.value(whole);
            let part = self.ins().ireduce(ty, whole);
            return self.ins().uextend(I64, part);
        }
        match (op, op.signature().map(|(operands, _)| operands.len())) {
            (Op::Select, _) => self.select(node),
            (Op::Not, _) => self.test(graph.input(node, 0), false),
            (_, Some(1)) => {
                let a = self.value(graph.input(node, 0));
                self.unary(op, a)
            }
            _ => {
                let (a, b) = (self.value(graph.input(node, 0)), self.value(graph.input(node, 1)));
                self.binary(op, a, b)
            }
        }
    }

    /// Cranelift folds a sum into the sums and addresses that use it, wherever they are. That would undo hoisting,
    /// and keep a counter alive beside its next value. It does not look through a cast, which emits nothing.
    pub(super) fn add(&mut self, node: NodeId) -> Value {
        let ((operand, constant), block) = (self.graph.split_constant(node), self.values.point.block);
        let sum = match self.successor(operand) {
            Some((next, step)) => {
                let next = self.value(next);
                self.ins().iadd_imm_s(next, constant.wrapping_sub(step))
            }
            None => self.compute(node),
        };
        self.note_step(node);
        let is_elsewhere = |user| {
            self.graph.ty(user) != Type::State
                && self.cfg[self.schedule.block_of(user)].in_loop != self.cfg[block].in_loop
        };
        let is_step = self.successor(operand).is_some_and(|(next, _)| next == node);
        if is_step || self.graph.users(node).any(is_elsewhere) {
            self.ins().bitcast(I64, MemFlagsData::new(), sum)
        } else {
            sum
        }
    }

    /// Recognises a mask that keeps the low 8, 16 or 32 bits, for which a narrower instruction does.
    fn as_truncation(&self, node: NodeId) -> Option<(NodeId, clif::Type)> {
        let mask =
            (self.graph.op(node) == Op::And).then(|| self.graph.as_int(self.graph.input(node, 1)))??;
        let ty = [I8, I16, I32].into_iter().find(|ty| mask == (1 << ty.bits()) - 1)?;
        Some((self.graph.input(node, 0), ty))
    }

    pub(super) fn unary(&mut self, op: Op, a: Value) -> Value {
        let ins = self.ins();
        match op {
            Op::FNeg => ins.fneg(a),
            Op::FAbs => ins.fabs(a),
            Op::FSqrt => ins.sqrt(a),
            Op::FFloor => ins.floor(a),
            Op::FCeil => ins.ceil(a),
            Op::IntToFloat => ins.fcvt_from_sint(F64, a),
            // One instruction on aarch64. On x86-64 a value in range costs two more, off its critical path.
            Op::FloatToInt => ins.fcvt_to_sint_sat(I64, a),
            Op::FloatToBits => ins.bitcast(I64, MemFlagsData::new(), a),
            Op::BitsToFloat => ins.bitcast(F64, MemFlagsData::new(), a),
            Op::FloatToSingle => {
                let single = ins.fdemote(F32, a);
                let bits = self.ins().bitcast(I32, MemFlagsData::new(), single);
                self.ins().uextend(I64, bits)
            }
            Op::SingleToFloat => {
                let bits = ins.ireduce(I32, a);
                let single = self.ins().bitcast(F32, MemFlagsData::new(), bits);
                self.ins().fpromote(F64, single)
            }
            Op::BoolToInt => ins.uextend(I64, a),
            _ => unreachable!("{op:?} is not unary"),
        }
    }

    pub(super) fn binary(&mut self, op: Op, a: Value, b: Value) -> Value {
        let ins = self.ins();
        match op {
            Op::Add => ins.iadd(a, b),
            Op::Sub => ins.isub(a, b),
            Op::Mul => ins.imul(a, b),
            Op::And | Op::BoolAnd => ins.band(a, b),
            Op::Or | Op::BoolOr => ins.bor(a, b),
            Op::Xor => ins.bxor(a, b),
            Op::Shl => ins.ishl(a, b),
            Op::ShrU => ins.ushr(a, b),
            Op::ShrS => ins.sshr(a, b),
            Op::MulHiU => ins.umulhi(a, b),
            Op::UDiv => ins.udiv(a, b),
            Op::FloorDiv => self.floor_divide(a, b),
            Op::FloorMod => self.floor_modulo(a, b),
            Op::FAdd => ins.fadd(a, b),
            Op::FSub => ins.fsub(a, b),
            Op::FMul => ins.fmul(a, b),
            Op::FDiv => ins.fdiv(a, b),
            _ => unreachable!("{op:?} is not binary"),
        }
    }

    fn floor_divide(&mut self, a: Value, b: Value) -> Value {
        // `MIN / -1` would trap, and `a / -1` is `-a / 1`.
        let by_minus_one = self.ins().icmp_imm_s(IntCC::Equal, b, -1);
        let (negated, one) = (self.ins().ineg(a), self.ins().iconst(I64, 1));
        let (a, b) = (self.ins().select(by_minus_one, negated, a), self.ins().select(by_minus_one, one, b));
        let quotient = self.ins().sdiv(a, b);
        let product = self.ins().imul(quotient, b);
        let remainder = self.ins().isub(a, product);
        let rounded_up = self.rounded_up(remainder, b);
        self.ins().iadd(quotient, rounded_up)
    }

    fn floor_modulo(&mut self, a: Value, b: Value) -> Value {
        let remainder = self.ins().srem(a, b);
        let rounded_up = self.rounded_up(remainder, b);
        let correction = self.ins().band(rounded_up, b);
        self.ins().iadd(remainder, correction)
    }

    /// -1 if a truncating division that left this remainder rounded up, and else 0.
    fn rounded_up(&mut self, remainder: Value, divisor: Value) -> Value {
        let signs = self.ins().bxor(remainder, divisor);
        let signs_differ = self.ins().sshr_imm_u(signs, 63);
        self.ins().select(remainder, signs_differ, remainder)
    }

    fn select(&mut self, node: NodeId) -> Value {
        let &[condition, then, otherwise] = self.graph.inputs(node) else {
            unreachable!("a select has three inputs")
        };
        if let (Op::Float(a), Op::Float(b)) = (self.graph.op(then), self.graph.op(otherwise)) {
            // Choosing between their bits needs no branch on x86-64.
            let (a, b, condition) = (self.int(a as i64), self.int(b as i64), self.test(condition, true));
            let bits = self.ins().select(condition, a, b);
            return self.unary(Op::BitsToFloat, bits);
        }
        let (then_value, other_value) = (self.value(then), self.value(otherwise));
        // Cranelift recognises a minimum or maximum only if it compares the very values that it selects.
        let condition = match (self.graph.op(condition), self.graph.inputs(condition)) {
            (Op::FLt, &[a, b]) if (a, b) == (then, otherwise) => {
                self.ins().fcmp(FloatCC::LessThan, then_value, other_value)
            }
            (Op::FLt, &[a, b]) if (b, a) == (then, otherwise) => {
                self.ins().fcmp(FloatCC::LessThan, other_value, then_value)
            }
            _ => self.test(condition, true),
        };
        self.ins().select(condition, then_value, other_value)
    }

    /// Whether the condition is `expected`, in a form that Cranelift fuses with a branch or select.
    pub(super) fn test(&mut self, condition: NodeId, expected: bool) -> Value {
        let (condition, expected) = self.strip_not(condition, expected);
        if let Some(comparison) = comparison(self.graph.op(condition)) {
            return self.compare(condition, comparison, expected);
        }
        let value = self.value(condition);
        if expected { value } else { self.ins().icmp_imm_u(IntCC::Equal, value, 0) }
    }

    /// Peepholes remove double negations, so one step is enough.
    pub(super) fn strip_not(&self, condition: NodeId, expected: bool) -> (NodeId, bool) {
        match self.graph.op(condition) {
            Op::Not => (self.graph.input(condition, 0), !expected),
            _ => (condition, expected),
        }
    }

    fn compare(&mut self, node: NodeId, comparison: Comparison, expected: bool) -> Value {
        let (a, b) = (self.value(self.graph.input(node, 0)), self.value(self.graph.input(node, 1)));
        match comparison {
            Comparison::Int(code) => self.ins().icmp(if expected { code } else { code.complement() }, a, b),
            Comparison::Float(code) => self.ins().fcmp(if expected { code } else { code.complement() }, a, b),
        }
    }
}
