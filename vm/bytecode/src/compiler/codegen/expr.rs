//! Code for expressions whose value is wanted.
//!
//! An expression is computed into a destination, which is either the first free register or a
//! local. Only its last instruction writes there, so `x = f(x) + x` needs no extra move.

use super::Generator;
use crate::compiler::ast::{Expr, ExprId, List, Literal, Node, Packed, UnaryOp};
use crate::compiler::symbols::Symbol;
use crate::number::ArithOp;
use crate::{Instr, OPEN, Operand, Reg};

/// An operand that is evaluated but perhaps not yet in a register.
///
/// A cell is read only when the operation runs, just as a plain local is. Otherwise capturing `a`
/// would change the meaning of `a + f()`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Value {
    Reg(Reg),
    Cell(Reg),
    /// Only as the object of an indexing.
    Upvalue(u8),
    Literal(Literal),
}

impl Generator<'_> {
    /// Evaluates `id`, taking a register only if it is not a local or a literal.
    #[inline]
    pub(super) fn value(&mut self, id: ExprId) -> Value {
        match self.tree[id].expr {
            Expr::Literal(literal) => Value::Literal(literal),
            Expr::Local(reg) => self.local(reg),
            _ => Value::Reg(self.push(id)),
        }
    }

    pub(super) fn local(&self, reg: Reg) -> Value {
        if self.scope[usize::from(reg)].is_cell { Value::Cell(reg) } else { Value::Reg(reg) }
    }

    /// Evaluates `id` into some register.
    pub(super) fn register(&mut self, id: ExprId, line: u32) -> Reg {
        let value = self.value(id);
        self.load(value, line)
    }

    /// The register that holds `value`, which may be a new one.
    #[inline]
    pub(super) fn load(&mut self, value: Value, line: u32) -> Reg {
        match value {
            Value::Reg(reg) => reg,
            _ => self.push_value(value, line),
        }
    }

    pub(super) fn push_value(&mut self, value: Value, line: u32) -> Reg {
        self.copy(value, self.free, line);
        self.reserve(1)
    }

    pub(super) fn copy(&mut self, value: Value, dst: Reg, line: u32) {
        let instr = match value {
            Value::Reg(src) if src == dst => return,
            Value::Reg(src) => Instr::Move { dst, src },
            Value::Cell(cell) => Instr::GetCell { dst, cell },
            Value::Upvalue(upvalue) => Instr::GetUpvalue { dst, upvalue },
            Value::Literal(Literal::Nil) => Instr::LoadNil { dst, count: 1 },
            Value::Literal(Literal::Bool(value)) => Instr::LoadBool { dst, value },
            Value::Literal(Literal::Int(int)) if let Ok(value) = i32::try_from(int.0) => {
                Instr::LoadInt { dst, value }
            }
            Value::Literal(literal) => Instr::LoadConst { dst, k: self.pool.constant(literal) },
        };
        self.emit(instr, line);
    }

    /// Evaluates `id` into a new register.
    pub(super) fn push(&mut self, id: ExprId) -> Reg {
        self.compute(id, self.free);
        self.reserve(1)
    }

    /// Evaluates a list into new registers, with all values of an open last item. Gives the count.
    pub(super) fn push_all(&mut self, items: &[ExprId]) -> u8 {
        for (index, &item) in items.iter().enumerate() {
            if index + 1 == items.len() && self.tree[item].expr.is_open() {
                self.push_results(item, OPEN);
                return OPEN;
            }
            self.push(item);
        }
        items.len() as u8
    }

    /// Evaluates a list into exactly `count` new registers.
    pub(super) fn push_exactly(&mut self, items: &[ExprId], count: u8, line: u32) {
        let first = self.free;
        let open = items.last().filter(|&&last| self.tree[last].expr.is_open());
        let single = &items[..items.len() - usize::from(open.is_some())];
        for &item in single {
            self.push(item);
        }
        let missing = usize::from(count).saturating_sub(single.len()) as u8;
        match open {
            Some(&last) => self.push_results(last, missing),
            None if missing > 0 => self.emit(Instr::LoadNil { dst: self.free, count: missing }, line),
            None => {}
        }
        self.free = first;
        self.reserve(count.into());
    }

    /// Leaves `count` values of a call or `...` from the first free register on, unreserved.
    pub(super) fn push_results(&mut self, id: ExprId, count: u8) {
        let Node { expr, line } = self.tree[id];
        if let Expr::Call { .. } = expr {
            let (func, args) = self.push_call(id);
            self.emit(Instr::Call { func, args, results: count }, line);
        } else {
            self.make_room(1);
            self.emit(Instr::Vararg { dst: self.free, count }, line);
        }
    }

    /// Evaluates the callee and arguments of a call, for the next instruction to consume.
    pub(super) fn push_call(&mut self, id: ExprId) -> (Reg, u8) {
        let Expr::Call { callee, args } = self.tree[id].expr else { unreachable!("not a call") };
        let func = self.free;
        let first = self.value(self.call_operand(callee));
        (func, self.push_arguments(first, callee, args, func))
    }

    /// Evaluates `id` into `dst`, leaving `free` as it was.
    pub(super) fn compute(&mut self, id: ExprId, dst: Reg) {
        if self.has_failed() {
            return;
        }
        let base = self.free;
        let Node { expr, line } = self.tree[id];
        match expr {
            Expr::Literal(literal) => self.copy(Value::Literal(literal), dst, line),
            Expr::Local(reg) => self.copy(self.local(reg), dst, line),
            Expr::Upvalue(upvalue) => self.copy(Value::Upvalue(upvalue), dst, line),
            Expr::Vararg => self.emit(Instr::Vararg { dst, count: 1 }, line),
            Expr::Closure(function) => self.emit(Instr::Closure { dst, function }, line),
            Expr::Single(inner) => self.compute(inner, dst),
            Expr::Table(items) => self.table(items, dst, line),
            Expr::Unary { op, operand } => self.unary(op, operand, dst, line),
            Expr::Concat { .. } => self.concat(id, dst),
            Expr::Logic { stop_on, operands } => self.logic(stop_on, operands, dst),
            Expr::Index { .. } | Expr::Call { .. } | Expr::Arith { .. } | Expr::Compare { .. } => {
                self.chain(id, dst);
            }
            Expr::Entry { .. } | Expr::Method { .. } => unreachable!("handled with the enclosing node"),
        }
        self.free = base;
    }

    /// What a call evaluates first: the function, or the object of a method.
    fn call_operand(&self, callee: ExprId) -> ExprId {
        match self.tree[callee].expr {
            Expr::Method { object, .. } => object,
            _ => callee,
        }
    }

    fn left_operand(&self, id: ExprId) -> Option<ExprId> {
        match self.tree[id].expr {
            Expr::Arith { lhs, .. } | Expr::Compare { lhs, .. } => Some(lhs),
            Expr::Index { object, .. } => Some(object),
            Expr::Call { callee, .. } => Some(self.call_operand(callee)),
            _ => None,
        }
    }

    /// Evaluates operations that nest to the left, such as `a.b(c) + d + e`. The source does not
    /// nest there, so nothing limits their depth, and this is a loop.
    #[inline(never)]
    fn chain(&mut self, id: ExprId, dst: Reg) {
        let (base, outer_steps) = (self.free, self.spine.len());
        let (mut step, mut first) = (id, self.left_operand(id).expect("a chain has a step"));
        while let Some(left) = self.left_operand(first) {
            self.spine.push(step);
            (step, first) = (first, left);
        }
        let is_indexed = matches!(self.tree[step].expr, Expr::Index { .. });
        let mut value = if is_indexed { self.object(first) } else { self.value(first) };
        while self.spine.len() > outer_steps {
            if self.has_failed() {
                return self.spine.truncate(outer_steps);
            }
            self.apply(step, value, base, base);
            self.free = base;
            value = Value::Reg(self.reserve(1));
            step = self.spine.pop().expect("the length was checked");
        }
        self.apply(step, value, base, dst);
    }

    /// Performs one step of a chain on its left operand. The chain's temporaries begin at `base`.
    fn apply(&mut self, step: ExprId, left: Value, base: Reg, dst: Reg) {
        let Node { expr, line } = self.tree[step];
        match expr {
            Expr::Index { key, .. } => {
                let place = self.place(left, key, line);
                self.get(place, dst, line);
            }
            Expr::Call { callee, args } => {
                let args = self.push_arguments(left, callee, args, base);
                self.emit(Instr::Call { func: base, args, results: 1 }, line);
                self.copy(Value::Reg(base), dst, line);
            }
            Expr::Arith { op, rhs, .. } => {
                let right = self.value(rhs);
                self.arith(op, left, right, dst, line);
            }
            Expr::Compare { op, negated, rhs, .. } => {
                let (right, holds) = (self.value(rhs), self.asm.new_label());
                self.compare(op, left, right, !negated, holds, line);
                self.materialize(holds, dst, line);
            }
            _ => unreachable!("not a step of a chain"),
        }
    }

    /// Puts the callee in `func` and the arguments after it, and gives their count. `first` is the
    /// value of [`Self::call_operand`].
    fn push_arguments(&mut self, first: Value, callee: ExprId, args: List, func: Reg) -> u8 {
        let Node { expr, line } = self.tree[callee];
        self.free = func;
        let receivers = if let Expr::Method { name, .. } = expr {
            self.push_method(first, name, line);
            1
        } else {
            self.push_value(first, line);
            0
        };
        let count = self.push_all(self.tree.list(args));
        self.free = func;
        count.saturating_add(receivers)
    }

    fn push_method(&mut self, object: Value, name: Symbol, line: u32) {
        let dst = self.free;
        if self.is_short(name) {
            let (object, key) = (self.load(object, line), self.pool.string(name));
            self.emit(Instr::GetMethod { dst, object, key }, line);
        } else {
            self.copy(object, dst + 1, line);
            self.copy(Value::Literal(Literal::Str(Packed(name))), dst, line);
            self.emit(Instr::GetIndex { dst, object: dst + 1, index: dst }, line);
        }
        self.free = dst;
        self.reserve(2);
    }

    fn arith(&mut self, op: ArithOp, left: Value, right: Value, dst: Reg, line: u32) {
        let constant = |value| match value {
            Value::Literal(literal @ Literal::Int(_)) => Some(literal),
            Value::Literal(literal @ Literal::Float(_)) if !op.is_bitwise() => Some(literal),
            _ => None,
        };
        let (lhs, rhs) = match (constant(left), constant(right)) {
            (_, Some(k)) => (Operand::Reg(self.load(left, line)), Operand::Const(self.pool.constant(k))),
            (Some(k), _) if matches!(op, ArithOp::Add | ArithOp::Mul) => {
                (Operand::Const(self.pool.constant(k)), Operand::Reg(self.load(right, line)))
            }
            _ => {
                let lhs = self.load(left, line);
                (Operand::Reg(lhs), Operand::Reg(if right == left { lhs } else { self.load(right, line) }))
            }
        };
        self.emit(Instr::from_binary(op, dst, lhs, rhs).expect("the operands suit the operator"), line);
    }

    fn unary(&mut self, op: UnaryOp, operand: ExprId, dst: Reg, line: u32) {
        let src = self.register(operand, line);
        let instr = match op {
            UnaryOp::Neg => Instr::Neg { dst, src },
            UnaryOp::BNot => Instr::BNot { dst, src },
            UnaryOp::Not => Instr::Not { dst, src },
            UnaryOp::Len => Instr::Len { dst, src },
        };
        self.emit(instr, line);
    }

    /// Joins all of `a .. b .. c` in one instruction, on the line of the last operator.
    fn concat(&mut self, mut id: ExprId, dst: Reg) {
        let (first, mut line) = (self.free, 0);
        while let Expr::Concat { lhs, rhs } = self.tree[id].expr {
            self.push(lhs);
            (line, id) = (self.tree[id].line, rhs);
        }
        self.push(id);
        self.emit(Instr::Concat { first, count: self.free - first }, line);
        self.copy(Value::Reg(first), dst, line);
    }
}
