//! Code for conditions, and for the short-circuit operators.

use super::Generator;
use super::assembler::Label;
use super::expr::Value;
use crate::compiler::ast::{Expr, ExprId, List, Literal, Node, UnaryOp};
use crate::{CompareOp, Comparison, Instr, Operand, Reg};

impl Generator<'_> {
    /// Jumps to `target`, which is ahead, if the truth of `id` is `when`.
    pub(super) fn branch(&mut self, id: ExprId, when: bool, target: Label) {
        self.branch_on_line(id, when, target, self.tree[id].line);
    }

    fn branch_on_line(&mut self, id: ExprId, when: bool, target: Label, line: u32) {
        if self.has_failed() {
            return;
        }
        let base = self.free;
        match self.tree[id].expr {
            Expr::Literal(literal) if literal.is_truthy() == when => self.asm.jump(target, line),
            Expr::Literal(_) => {}
            Expr::Single(inner) => self.branch_on_line(inner, when, target, line),
            Expr::Unary { op: UnaryOp::Not, operand } => self.branch_on_line(operand, !when, target, line),
            Expr::Compare { op, negated, lhs, rhs } => {
                let (left, right) = (self.value(lhs), self.value(rhs));
                self.compare(op, left, right, when != negated, target, self.tree[id].line);
            }
            Expr::Logic { stop_on, operands } => {
                let (&last, leading) = self.tree.list(operands).split_last().expect("a chain has operands");
                let past = self.asm.new_label();
                for &operand in leading {
                    self.branch(operand, stop_on, if stop_on == when { target } else { past });
                }
                self.branch_on_line(last, when, target, line);
                self.asm.bind(past);
            }
            _ => {
                let src = self.register(id, line);
                self.emit(Instr::JumpIf { src, when, offset: target.offset() }, line);
            }
        }
        self.free = base;
    }

    /// Jumps to `target` if `left op right` gives `when`.
    pub(super) fn compare(
        &mut self,
        op: CompareOp,
        left: Value,
        right: Value,
        when: bool,
        target: Label,
        line: u32,
    ) {
        let constant = |value| match value {
            Value::Literal(literal) if op == CompareOp::Eq || literal.number().is_some() => Some(literal),
            _ => None,
        };
        let (op, left, right) = match (constant(left), constant(right)) {
            (Some(_), None) => (op.mirrored(), right, left),
            _ => (op, left, right),
        };
        let (lhs, offset) = (self.load(left, line), target.offset());
        let with = |rhs| Instr::from_comparison(Comparison { op, lhs, rhs, when, offset });
        let instr = match constant(right) {
            Some(Literal::Nil) => Some(Instr::JumpNil { src: lhs, when, offset }),
            Some(literal) => with(Operand::Const(self.pool.constant(literal))),
            None => None,
        };
        let instr = instr.or_else(|| with(Operand::Reg(self.load(right, line))));
        self.emit(instr.expect("any two registers can be compared"), line);
    }

    /// Sets `dst` to true for the jumps to `holds`, and to false for what falls through to here.
    pub(super) fn materialize(&mut self, holds: Label, dst: Reg, line: u32) {
        let end = self.asm.new_label();
        self.emit(Instr::LoadBool { dst, value: false }, line);
        self.asm.jump(end, line);
        self.asm.bind(holds);
        self.emit(Instr::LoadBool { dst, value: true }, line);
        self.asm.bind(end);
    }

    /// Evaluates a chain of `and`s or `or`s into `dst`.
    #[inline(never)]
    pub(super) fn logic(&mut self, stop_on: bool, operands: List, dst: Reg) {
        let (&last, leading) = self.tree.list(operands).split_last().expect("a chain has operands");
        let end = self.asm.new_label();
        for &operand in leading {
            self.branch_with_value(operand, stop_on, dst, end, self.tree[operand].line);
        }
        self.compute(last, dst);
        self.asm.bind(end);
    }

    /// If the truth of `id` is `when`, jumps to `target` with its value in `dst`. Otherwise a local
    /// in `dst` is left alone, since later operands may read it.
    fn branch_with_value(&mut self, id: ExprId, when: bool, dst: Reg, target: Label, line: u32) {
        if self.has_failed() {
            return;
        }
        let base = self.free;
        let Node { expr, line: own_line } = self.tree[id];
        match expr {
            Expr::Literal(literal) if literal.is_truthy() == when => {
                self.compute(id, dst);
                self.asm.jump(target, line);
            }
            Expr::Literal(_) => {}
            Expr::Single(inner) => self.branch_with_value(inner, when, dst, target, line),
            Expr::Compare { .. } | Expr::Unary { op: UnaryOp::Not, .. } => {
                let past = self.asm.new_label();
                self.branch(id, !when, past);
                self.emit(Instr::LoadBool { dst, value: when }, own_line);
                self.asm.jump(target, own_line);
                self.asm.bind(past);
            }
            Expr::Logic { stop_on, operands } => {
                let (&last, leading) = self.tree.list(operands).split_last().expect("a chain has operands");
                let past = self.asm.new_label();
                for &operand in leading {
                    if stop_on == when {
                        self.branch_with_value(operand, when, dst, target, self.tree[operand].line);
                    } else {
                        self.branch(operand, stop_on, past);
                    }
                }
                self.branch_with_value(last, when, dst, target, line);
                self.asm.bind(past);
            }
            _ => {
                let (src, offset) = (self.register(id, line), target.offset());
                let instr = match src == dst {
                    true => Instr::JumpIf { src, when, offset },
                    false => Instr::JumpIfSet { dst, src, when, offset },
                };
                self.emit(instr, line);
            }
        }
        self.free = base;
    }
}
