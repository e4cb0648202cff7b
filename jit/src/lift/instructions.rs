//! Which part of the lifter takes each instruction, and the simple ones themselves.

use moontide_bytecode::number::ArithOp;
use moontide_bytecode::{Instr, OPEN, Operand, Reg};
use moontide_heap::TagSet;

use super::calls::{Return, Want};
use super::emit::{List, Val, Vals};
use super::{Flow, Lifter};

impl Lifter<'_> {
    pub(super) fn lift_instruction(&mut self) -> Flow {
        self.count_instruction()?;
        self.stress()?;
        let (instr, proto) = (self.instr(), self.scope.proto);
        let target = instr.jump_target(self.scope.pc).unwrap_or_default();
        let (dst, val) = match instr {
            Instr::Move { dst, src } => (dst, self.state.registers[usize::from(src)]),
            Instr::LoadNil { dst, count } => return self.set_results(dst, count, List::default()),
            Instr::LoadBool { dst, value } => (dst, self.constant(value)),
            Instr::LoadInt { dst, value } => (dst, self.emit.int_val(value)),
            Instr::LoadConst { dst, k } => (dst, self.constant(proto.constants[k as usize])),

            Instr::NewCell { reg } => (reg, self.new_cell(reg)),
            Instr::GetCell { dst, cell } => {
                (dst, self.local_cell(cell).and_then(|cell| self.read_variable(cell))?)
            }
            Instr::SetCell { cell, src } => {
                return self.local_cell(cell).and_then(|cell| self.write_variable(cell, self.get(src)));
            }
            Instr::GetUpvalue { dst, upvalue } => {
                let variable = self.upvalue(upvalue);
                (dst, self.read_variable(variable)?)
            }
            Instr::SetUpvalue { upvalue, src } => {
                let variable = self.upvalue(upvalue);
                return self.write_variable(variable, self.get(src));
            }
            Instr::Closure { dst, function } => (dst, self.new_closure(proto.children[function as usize])?),

            Instr::GetUpField { dst, upvalue, .. } => {
                let object = self.upvalue_value(upvalue);
                (dst, self.load_field(object)?)
            }
            Instr::SetUpField { upvalue, src, .. } => {
                let object = self.upvalue_value(upvalue);
                return self.store_field(object, self.get(src));
            }
            Instr::GetField { dst, object, .. } => (dst, self.load_field(self.get(object))?),
            Instr::SetField { object, src, .. } => return self.store_field(self.get(object), self.get(src)),
            Instr::GetMethod { dst, object, .. } => {
                let method = self.load_field(self.get(object))?;
                self.set(dst + 1, self.state.registers[usize::from(object)]);
                (dst, method)
            }
            Instr::GetIndex { dst, object, index } => {
                (dst, self.get_index(self.get(object), self.get(index))?)
            }
            Instr::SetIndex { object, index, src } => {
                return self.set_index(self.get(object), self.get(index), self.get(src));
            }
            Instr::GetItem { dst, object, index } => {
                let key = self.emit.int_val(index);
                (dst, self.get_index(self.get(object), key)?)
            }
            Instr::SetItem { object, src, index } => {
                let key = self.emit.int_val(index);
                return self.set_index(self.get(object), key, self.get(src));
            }
            Instr::NewTable { dst, template } => (dst, self.new_table(template as usize)?),
            Instr::SetList { table, count, first } => {
                let items = self.list(table + 1, count);
                self.set_list(self.get(table), first as usize, &items)?;
                self.state.open = None;
                return Ok(());
            }

            Instr::Neg { dst, src } => (dst, self.arithmetic(ArithOp::Neg, self.get(src), self.get(src))?),
            Instr::BNot { dst, src } => (dst, self.arithmetic(ArithOp::BNot, self.get(src), self.get(src))?),
            Instr::Not { dst, src } => {
                let is_falsy = self.emit.has_tag_in(self.get(src), TagSet::FALSY);
                (dst, self.emit.bool_val(is_falsy))
            }
            Instr::Len { dst, src } => (dst, self.length(self.get(src))?),
            Instr::Concat { first, count } => (first, self.concat(&self.list(first, count).values)?),

            Instr::Jump { .. } => return self.goto(target),
            Instr::Loop { .. } => return self.back_edge(),
            Instr::JumpIf { src, when, .. } => {
                return self.jump_on_tag(self.get(src), TagSet::FALSY, !when, target, None);
            }
            Instr::JumpIfSet { dst, src, when, .. } => {
                return self.jump_on_tag(self.get(src), TagSet::FALSY, !when, target, Some(dst));
            }
            Instr::JumpNil { src, when, .. } => {
                return self.jump_on_tag(self.get(src), TagSet::NIL, when, target, None);
            }

            Instr::ForPrep { base, .. } => return self.for_prep(base, target),
            Instr::ForLoop { base, .. } => return self.for_loop(base),
            Instr::ForInCall { base, results } => return self.for_in_call(base, results),
            Instr::ForInTest { base, .. } => {
                self.jump_on_tag(self.get(base + 4), TagSet::NIL, true, target, None)?;
                (base + 2, self.get(base + 4))
            }

            Instr::Call { func, args, results } => {
                self.require_reached(proto.call_site(self.scope.pc).calls() != 0)?;
                let want = Want::at(proto, self.scope.pc, results);
                let values =
                    self.call_profiled(self.get(func), self.list(func + 1, args), Return::Here(want))?;
                return self.set_results(func, results, values);
            }
            Instr::TailCall { func, args } => {
                self.require_reached(proto.call_site(self.scope.pc).calls() != 0)?;
                let values =
                    self.call_profiled(self.get(func), self.list(func + 1, args), Return::ToCaller)?;
                return self.return_values(values);
            }
            Instr::Return { first, count } => return self.return_values(self.list(first, count)),
            Instr::Vararg { dst, count } => return self.set_results(dst, count, self.scope.varargs.clone()),

            Instr::CheckClosable { reg } => return self.check_closable(self.get(reg)),
            Instr::Close { reg } => return self.close(reg),

            _ => match (instr.binary(), instr.comparison()) {
                (Some((op, dst, lhs, rhs)), _) => {
                    let (lhs, rhs) = (self.operand(lhs), self.operand(rhs));
                    (dst, self.arithmetic(op, lhs, rhs)?)
                }
                (_, Some(comparison)) => return self.compare_and_jump(comparison, target),
                _ => unreachable!("{instr:?} is neither arithmetic nor a comparison"),
            },
        };
        self.set(dst, val);
        Ok(())
    }

    pub(super) fn operand(&mut self, operand: Operand) -> Val {
        match operand {
            Operand::Reg(reg) => self.get(reg),
            Operand::Const(k) => self.constant(self.scope.proto.constants[k as usize]),
        }
    }

    /// The `count` values from register `first` on.
    fn list(&self, first: Reg, count: u8) -> List {
        let registers = |end: Reg| (first..end).map(|reg| self.get(reg)).collect::<Vals>();
        match &self.state.open {
            Some((start, open)) if count == OPEN => {
                let mut values = registers(*start);
                values.extend(open.values.iter().map(|&val| self.refined(val)));
                List { values, pack: open.pack }
            }
            _ => List { values: registers(first + count), pack: None },
        }
    }

    /// Puts `count` of the values in the registers from `first` on.
    pub(super) fn set_results(&mut self, first: Reg, count: u8, values: List) -> Flow {
        self.state.open = None;
        if count == OPEN {
            self.state.open = Some((first, values));
        } else {
            let values = self.adjust(&values, count.into());
            (first..=Reg::MAX).zip(values).for_each(|(reg, val)| self.set(reg, val));
        }
        Ok(())
    }
}
