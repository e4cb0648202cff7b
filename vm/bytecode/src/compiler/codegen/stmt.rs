//! Code for statements, and for the scopes that they open and leave.

use super::assembler::{Label, NEXT_LINE};
use super::expr::Value;
use super::table::Place;
use super::{ActiveLocal, Exit, Generator};
use crate::compiler::ast::{
    Block, Expr, ExprId, ForLoop, GENERIC_FOR_STATE, Guarded, NUMERIC_FOR_STATE, Node, Stmt,
};
use crate::compiler::chains::Chain;
use crate::{Closable, Instr, OPEN, Reg};

/// The left side of an assignment, evaluated.
#[derive(Clone, Copy)]
enum Target {
    Reg(Reg),
    Cell(Reg),
    Upvalue(u8),
    Place(Place),
}

impl Generator<'_> {
    pub(super) fn function_body(&mut self, body: &Block) {
        // No frame is smaller, as in PUC Lua.
        self.make_room(2);
        self.begin_locals(self.function.params, NEXT_LINE);
        self.statements(body);
        // The locals stay in scope, for a return hook to see.
        self.close_down_to(0, body.last_line);
        self.emit(Instr::Return { first: 0, count: 0 }, body.last_line);
        self.end_locals(0);
    }

    fn statements(&mut self, block: &Block) {
        for statement in self.tree.statements.iter(block.statements) {
            if self.has_failed() {
                return;
            }
            self.statement(statement);
            self.free = self.level();
        }
    }

    /// Generates a block, and then leaves the scope of the registers from `level` on.
    fn block(&mut self, block: &Block, level: Reg) {
        self.statements(block);
        if self.falls_through(block) {
            self.close_down_to(level, block.last_line);
        }
        self.end_locals(level);
    }

    fn falls_through(&self, block: &Block) -> bool {
        let last = self.tree.statements.last(block.statements);
        !matches!(last, Some(Stmt::Return { .. } | Stmt::Break { .. } | Stmt::Goto { .. }))
    }

    fn statement(&mut self, statement: &Stmt) {
        let tree = self.tree;
        match *statement {
            Stmt::Local { count, closable, values, line } => {
                let first = self.level();
                self.push_exactly(tree.list(values), count, line);
                self.begin_locals_to_close(count, closable.map(|position| first + position), line);
            }
            Stmt::LocalFunction(function) => self.local_function(function),
            Stmt::Assign { targets, values, line } => {
                self.assign(tree.list(targets), tree.list(values), line)
            }
            Stmt::Call(call) => self.push_results(call, 0),
            Stmt::Do(ref block) => self.block(block, self.level()),
            Stmt::If { arms, ref otherwise } => self.if_statement(arms, otherwise.as_ref()),
            Stmt::While(ref guarded) => self.while_loop(guarded),
            Stmt::Repeat(ref guarded) => self.repeat_loop(guarded),
            Stmt::NumericFor(ref parts) => self.numeric_for(parts),
            Stmt::GenericFor(ref parts) => self.generic_for(parts),
            Stmt::Return { values, line } => self.return_statement(tree.list(values), line),
            Stmt::Break { line } | Stmt::Goto { line, .. } => {
                let exit = self.exit_of(statement).expect("the statement is a jump");
                self.close_down_to(exit.level, line);
                self.asm.jump(exit.label, line);
            }
            Stmt::Label { label, line } => {
                // A label that ends a block is outside the scope of the block's locals.
                let level = tree.label_levels[label as usize];
                self.close_down_to(level, line);
                self.end_locals(level);
                self.asm.bind(Label(label));
            }
        }
    }

    /// Brings the next `count` locals into scope, whose registers hold their values.
    fn begin_locals(&mut self, count: u8, line: u32) {
        let first = self.level();
        self.enter_scope(count);
        self.make_cells(first, line);
    }

    /// As [`Self::begin_locals`], where one of them may be a to-be-closed variable.
    fn begin_locals_to_close(&mut self, count: u8, closable: Option<Reg>, line: u32) {
        let first = self.level();
        self.enter_scope(count);
        if let Some(reg) = closable {
            self.emit(Instr::CheckClosable { reg }, line);
            self.closables.push(self.function.closables.len());
            self.function.closables.push(Closable { reg, start: self.asm.pc(), end: 0 });
        }
        self.make_cells(first, self.asm.last_line());
    }

    fn enter_scope(&mut self, count: u8) {
        self.free = self.level();
        self.reserve(count.into());
        for index in self.locals_seen..self.locals_seen + u32::from(count) {
            self.function.locals[index as usize].start = self.asm.pc();
            self.scope.push(ActiveLocal { index, is_cell: self.tree.captured[index as usize] });
        }
        self.locals_seen += u32::from(count);
    }

    fn make_cells(&mut self, first: Reg, line: u32) {
        for reg in first..self.level() {
            if self.local(reg) == Value::Cell(reg) {
                self.emit(Instr::NewCell { reg }, line);
            }
        }
    }

    /// Ends the scope of the registers from `level` on.
    fn end_locals(&mut self, level: Reg) {
        let (end, function) = (self.asm.pc(), &mut self.function);
        for local in self.scope.drain(usize::from(level)..) {
            function.locals[local.index as usize].end = end;
        }
        while let Some(index) = self.closables.pop_if(|index| function.closables[*index].reg >= level) {
            function.closables[index].end = end;
        }
        self.free = level;
    }

    fn must_close(&self, level: Reg) -> bool {
        self.closables.last().is_some_and(|&index| self.function.closables[index].reg >= level)
    }

    /// Closes the to-be-closed variables from register `level` on, innermost first.
    fn close_down_to(&mut self, level: Reg, line: u32) {
        let registers = self.closables.iter().rev().map(|&index| self.function.closables[index].reg);
        for reg in registers.take_while(|&reg| reg >= level) {
            self.asm.emit(Instr::Close { reg }, line);
        }
    }

    #[inline(never)]
    fn local_function(&mut self, function: ExprId) {
        let (reg, line) = (self.level(), self.tree[function].line);
        if self.tree.captured[self.locals_seen as usize] {
            // The function may capture itself, so the cell comes first.
            self.emit(Instr::LoadNil { dst: reg, count: 1 }, line);
            self.begin_locals(1, line);
            self.store(Target::Cell(reg), function, line);
        } else {
            self.push(function);
            self.begin_locals(1, line);
        }
    }

    /// Evaluates the targets and then the values from left to right, and stores from right to left.
    #[inline(never)]
    fn assign(&mut self, targets: &[ExprId], values: &[ExprId], line: u32) {
        if let (&[target], &[value]) = (targets, values) {
            let target = self.target(target, &[]);
            return self.store(target, value, line);
        }
        let mut targets: Vec<Target> =
            targets.iter().enumerate().map(|(index, &id)| self.target(id, &targets[index + 1..])).collect();
        let first = self.free;
        if let Some((&last, leading)) = values.split_last().filter(|_| values.len() == targets.len()) {
            for &value in leading {
                self.push(value);
            }
            self.store(targets.pop().expect("as many as values"), last, line);
        } else {
            self.push_exactly(values, targets.len() as u8, line);
        }
        for (position, &target) in targets.iter().enumerate().rev() {
            self.store_register(target, first.saturating_add(position as u8), line);
        }
    }

    /// Evaluates a target. A variable that it uses is copied if it is among the `later` targets,
    /// which are stored first.
    fn target(&mut self, id: ExprId, later: &[ExprId]) -> Target {
        let Node { expr, line } = self.tree[id];
        let (object, key) = match expr {
            Expr::Local(reg) if self.local(reg) == Value::Cell(reg) => return Target::Cell(reg),
            Expr::Local(reg) => return Target::Reg(reg),
            Expr::Upvalue(upvalue) => return Target::Upvalue(upvalue),
            Expr::Index { object, key } => (object, key),
            _ => unreachable!("the parser checked the target"),
        };
        let tree = self.tree;
        let is_overwritten = |used: ExprId| {
            later.iter().any(|&target| match (tree[used].expr, tree[target].expr) {
                (Expr::Local(a), Expr::Local(b)) | (Expr::Upvalue(a), Expr::Upvalue(b)) => a == b,
                _ => false,
            })
        };
        let object = if is_overwritten(object) { Value::Reg(self.push(object)) } else { self.object(object) };
        Target::Place(if is_overwritten(key) {
            let object = Value::Reg(self.load(object, line));
            Place::Index { object, index: Value::Reg(self.push(key)) }
        } else {
            self.place(object, key, line)
        })
    }

    fn store(&mut self, target: Target, value: ExprId, line: u32) {
        let base = self.free;
        if let Target::Reg(dst) = target {
            self.compute(value, dst);
        } else {
            let src = self.register(value, self.tree[value].line);
            self.store_register(target, src, line);
        }
        self.free = base;
    }

    fn store_register(&mut self, target: Target, src: Reg, line: u32) {
        let base = self.free;
        match target {
            Target::Reg(dst) => self.copy(Value::Reg(src), dst, line),
            Target::Cell(cell) => self.emit(Instr::SetCell { cell, src }, line),
            Target::Upvalue(upvalue) => self.emit(Instr::SetUpvalue { upvalue, src }, line),
            Target::Place(place) => self.set(place, src, line),
        }
        self.free = base;
    }

    /// Where a `break` or `goto` leads.
    fn exit_of(&self, statement: &Stmt) -> Option<Exit> {
        match *statement {
            Stmt::Break { .. } => self.loops.last().copied(),
            Stmt::Goto { goto, .. } => {
                let label = self.tree.goto_labels[goto as usize];
                Some(Exit { label: Label(label), level: self.tree.label_levels[label as usize] })
            }
            _ => None,
        }
    }

    /// The label that a block leads to, if all it does is to jump forward.
    fn plain_jump(&self, block: &Block) -> Option<Label> {
        let exit = self.exit_of(self.tree.statements.only(block.statements)?)?;
        (!self.asm.is_bound(exit.label) && !self.must_close(exit.level)).then_some(exit.label)
    }

    #[inline(never)]
    fn if_statement(&mut self, arms: Chain, otherwise: Option<&Block>) {
        let end = self.asm.new_label();
        let mut arms = self.tree.arms.iter(arms).peekable();
        while let Some(Guarded { condition, body }) = arms.next()
            && !self.has_failed()
        {
            if let Some(target) = self.plain_jump(body) {
                self.branch(*condition, true, target);
                continue;
            }
            let next = self.asm.new_label();
            self.branch(*condition, false, next);
            self.block(body, self.level());
            if self.falls_through(body) && (arms.peek().is_some() || otherwise.is_some()) {
                self.asm.jump(end, body.last_line);
            }
            self.asm.bind(next);
        }
        if let Some(block) = otherwise {
            self.block(block, self.level());
        }
        self.asm.bind(end);
    }

    /// Makes the label that `break` leads to, with the locals now in scope.
    fn enter_loop(&mut self) -> Label {
        let label = self.asm.new_label();
        self.loops.push(Exit { label, level: self.level() });
        label
    }

    fn leave_loop(&mut self) {
        let exit = self.loops.pop().expect("a loop was entered");
        self.asm.bind(exit.label);
    }

    #[inline(never)]
    fn while_loop(&mut self, Guarded { condition, body }: &Guarded) {
        let (exit, head) = (self.enter_loop(), self.asm.label_here());
        self.branch(*condition, false, exit);
        self.block(body, self.level());
        self.asm.jump(head, body.last_line);
        self.leave_loop();
    }

    #[inline(never)]
    fn repeat_loop(&mut self, Guarded { condition, body }: &Guarded) {
        let (level, line) = (self.level(), self.tree[*condition].line);
        self.enter_loop();
        let (head, done) = (self.asm.label_here(), self.asm.new_label());
        self.statements(body);
        self.branch(*condition, true, done);
        self.close_down_to(level, line);
        self.asm.jump(head, line);
        self.asm.bind(done);
        self.close_down_to(level, line);
        self.end_locals(level);
        self.leave_loop();
    }

    fn for_body(&mut self, parts: &ForLoop) {
        let level = self.level();
        self.begin_locals(parts.variables, NEXT_LINE);
        self.block(&parts.body, level);
    }

    #[inline(never)]
    fn numeric_for(&mut self, parts: &ForLoop) {
        let base = self.level();
        self.push_exactly(self.tree.list(parts.values), NUMERIC_FOR_STATE, parts.do_line);
        self.begin_locals(NUMERIC_FOR_STATE, parts.do_line);
        let exit = self.enter_loop();
        self.emit(Instr::ForPrep { base, offset: exit.offset() }, parts.do_line);
        let head = self.asm.label_here();
        self.for_body(parts);
        self.emit(Instr::ForLoop { base, offset: head.offset() }, parts.line);
        self.leave_loop();
        self.end_locals(base);
    }

    #[inline(never)]
    fn generic_for(&mut self, parts: &ForLoop) {
        let base = self.level();
        self.push_exactly(self.tree.list(parts.values), GENERIC_FOR_STATE, parts.do_line);
        let closing_value = base + GENERIC_FOR_STATE - 1;
        self.begin_locals_to_close(GENERIC_FOR_STATE, Some(closing_value), parts.do_line);
        // `ForInCall` copies the iterator and its two arguments above the state.
        self.make_room(3);
        let (exit, head) = (self.enter_loop(), self.asm.label_here());
        self.emit(Instr::ForInCall { base, results: parts.variables }, parts.line);
        self.emit(Instr::ForInTest { base, offset: exit.offset() }, parts.line);
        self.for_body(parts);
        self.asm.jump(head, parts.body.last_line);
        self.leave_loop();
        self.close_down_to(base, parts.end_line);
        self.end_locals(base);
    }

    #[inline(never)]
    fn return_statement(&mut self, values: &[ExprId], line: u32) {
        let (first, count) = match *values {
            [] => (0, 0),
            [call] if matches!(self.tree[call].expr, Expr::Call { .. }) && !self.must_close(0) => {
                let (func, args) = self.push_call(call);
                self.emit(Instr::TailCall { func, args }, self.tree[call].line);
                (func, OPEN)
            }
            _ if let Some(first) = self.returnable_in_place(values) => (first, values.len() as u8),
            _ => (self.free, self.push_all(values)),
        };
        self.close_down_to(0, line);
        self.emit(Instr::Return { first, count }, line);
    }

    /// The first register of `values`, if they are adjacent plain locals that no `__close` can change.
    fn returnable_in_place(&self, values: &[ExprId]) -> Option<Reg> {
        let Expr::Local(first) = self.tree[values[0]].expr else { return None };
        let is_in_place = |(position, &value): (usize, &ExprId)| {
            matches!(self.tree[value].expr, Expr::Local(reg)
                if usize::from(reg) == usize::from(first) + position && self.local(reg) == Value::Reg(reg))
        };
        (!self.must_close(first) && values.iter().enumerate().all(is_in_place)).then_some(first)
    }
}
