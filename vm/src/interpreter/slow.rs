//! The general case of each instruction, and finishing one after a call that it made.

use moontide_bytecode::number::ArithOp;
use moontide_bytecode::{self as bytecode, CompareOp, Instr, OPEN, Operand, Reg};
use moontide_heap::names::Event;
use moontide_heap::object::Proto;
use moontide_heap::profile::{IndexUse, Target};
use moontide_heap::value::{Tag, Value};
use smallvec::SmallVec;

use super::unwind::to_close;
use super::{Outcome, Step};
use crate::error::Result;
use crate::machine::Machine;

/// Whether the stack's top marks the end of open values when the instruction at `pc` starts.
pub(super) fn holds_open_values(proto: Proto, pc: usize) -> bool {
    let consumer = proto.code[pc..].iter().find(|op| !matches!(op.instr, Instr::Close { .. }));
    consumer.is_some_and(|op| op.instr.takes_open().is_some())
}

impl Machine {
    /// The newest frame's function and base, and the instruction that it is at.
    #[inline(always)]
    fn current(&mut self) -> (Proto, usize, usize) {
        let frame = *self.stack.frame();
        let (proto, next) = self.stack.position(&frame).expect("it is a Lua frame");
        (proto, frame.base as usize, next - 1)
    }

    /// Runs the newest frame's instruction at `pc`, which the dispatch loop gave up on.
    #[inline(never)]
    pub(super) fn execute_slowly(&mut self, proto: Proto, base: usize, pc: usize) -> Result<Step> {
        let (instr, feedback) = (proto.code[pc].instr, &proto.code[pc].feedback);
        let open_top = self.stack.top;
        self.stack.top = base + usize::from(proto.registers);
        let slot = |reg: Reg| base + usize::from(reg);
        let end = |first: usize, count: u8| if count == OPEN { open_top } else { first + usize::from(count) };
        let register = |vm: &Machine, reg: Reg| vm.stack.values[slot(reg)];
        let operand = |vm: &Machine, operand| match operand {
            Operand::Reg(reg) => register(vm, reg),
            Operand::Const(k) => proto.constants[k as usize],
        };
        let upvalue = |vm: &mut Machine, index: u8| {
            let frame = *vm.stack.frame();
            vm.stack.closure(&frame).cells()[usize::from(index)].get().get()
        };
        let key = |key: u32| proto.constants[key as usize];

        let outcome = match instr {
            Instr::GetUpField { upvalue: index, key: k, .. } => {
                let object = upvalue(self, index);
                self.load_slowly(proto, pc, object, key(k))
            }
            Instr::GetField { object, key: k, .. } | Instr::GetMethod { object, key: k, .. } => {
                self.load_slowly(proto, pc, register(self, object), key(k))
            }
            Instr::SetUpField { upvalue: index, src, key: k } => {
                let object = upvalue(self, index);
                self.try_set_index(object, key(k), register(self, src), true)
            }
            Instr::SetField { object, src, key: k } => {
                self.try_set_index(register(self, object), key(k), register(self, src), true)
            }
            Instr::GetIndex { object, index, .. } => {
                feedback.indexing().see_use(IndexUse::METAMETHOD);
                self.try_index(register(self, object), register(self, index))
            }
            Instr::GetItem { object, index, .. } => {
                feedback.indexing().see_use(IndexUse::METAMETHOD);
                self.try_index(register(self, object), i64::from(index).into())
            }
            Instr::SetIndex { object, index, src } => {
                feedback.indexing().see_use(IndexUse::METAMETHOD);
                self.try_set_index(register(self, object), register(self, index), register(self, src), false)
            }
            Instr::SetItem { object, src, index } => {
                feedback.indexing().see_use(IndexUse::METAMETHOD);
                self.try_set_index(
                    register(self, object),
                    i64::from(index).into(),
                    register(self, src),
                    false,
                )
            }
            Instr::Neg { src, .. } | Instr::BNot { src, .. } => {
                let op = if matches!(instr, Instr::Neg { .. }) { ArithOp::Neg } else { ArithOp::BNot };
                let value = register(self, src);
                feedback.operands().see(value.tag, value.tag);
                self.try_arith(op, value, value)
            }
            Instr::Len { src, .. } => {
                let value = register(self, src);
                feedback.operands().see(value.tag, value.tag);
                self.try_length(value)
            }
            Instr::Concat { first, count } => {
                let operands =
                    SmallVec::<[Value; 8]>::from_slice(&self.stack.values[slot(first)..][..count.into()]);
                operands.iter().for_each(|operand| feedback.operands().see(operand.tag, operand.tag));
                self.try_concat(&operands)
            }
            Instr::ForPrep { base: first, offset } => {
                let operands = [0, 1, 2].map(|index| register(self, first + index));
                let prepared = self.prepare_loop(operands)?;
                feedback.branch().count(prepared.is_none());
                feedback.see(operands[0].tag);
                feedback.see(operands[2].tag);
                proto.code[pc + offset as usize].feedback.see(operands[1].tag);
                match prepared {
                    Some([start, limit, step]) => {
                        self.stack.values[slot(first)..][..4].copy_from_slice(&[start, limit, step, start])
                    }
                    None => self.stack.frame().jump(offset),
                }
                return Ok(Step::Execute);
            }
            Instr::ForInCall { base: first, .. } => {
                let first = slot(first);
                if self.stack.values[first + 3].tag == Tag::Cursor {
                    self.stack.values[first + 3] = Value::NIL;
                }
                self.stack.values.copy_within(first..first + 3, first + 4);
                self.stack.top = first + 7;
                proto.call_site(pc).is_called.set(true);
                return Ok(Step::Call(first as u32 + 4));
            }
            Instr::Call { func, args, .. } | Instr::TailCall { func, args } => {
                let func = slot(func);
                self.stack.top = end(func + 1, args);
                if !self.stack.values[func].is_function() {
                    proto.call_site(pc).see(&mut self.heap.memory, proto, Target::Other);
                    proto.see_receiver(pc, &self.stack.values[func..=func]);
                }
                if matches!(instr, Instr::TailCall { .. }) && self.resolve_callee(func)?.tag == Tag::Closure {
                    let own = self.stack.frame().func;
                    self.stack.frames.pop();
                    self.stack.move_down(func, own as usize);
                    return Ok(Step::TailCall(own));
                }
                return Ok(Step::Call(func as u32));
            }
            Instr::Return { first, count } => {
                // Compiled code does a tail call and its return in one, so they count as one.
                if self.hooks_are_live()
                    && pc != 0
                    && matches!(proto.code[pc - 1].instr, Instr::TailCall { .. })
                {
                    self.add_instructions(-1);
                }
                self.stack.top = end(slot(first), count);
                return self.return_from(slot(first));
            }
            Instr::Vararg { dst, .. } => {
                let varargs = self.stack.frame().varargs();
                self.ensure_stack(slot(dst) + varargs.len())?;
                self.stack.top = slot(dst) + varargs.len();
                self.stack.values.copy_within(varargs, slot(dst));
                return Ok(Step::Execute);
            }
            Instr::CheckClosable { reg } => {
                feedback.see(register(self, reg).tag);
                self.check_closable(proto, pc, reg, register(self, reg))?;
                return Ok(Step::Execute);
            }
            Instr::Close { reg } => {
                if holds_open_values(proto, pc) {
                    self.stack.top = open_top;
                }
                let Some(value) = to_close(register(self, reg)) else {
                    return Ok(Step::Execute);
                };
                feedback.see(value.tag);
                Ok(Outcome::Call(self.push_close_call(value, Value::NIL)))
            }
            _ => {
                if let Some((op, _, lhs, rhs)) = instr.binary() {
                    let (lhs, rhs) = (operand(self, lhs), operand(self, rhs));
                    feedback.operands().see(lhs.tag, rhs.tag);
                    self.try_arith(op, lhs, rhs)
                } else if let Some(comparison) = instr.comparison() {
                    let (lhs, rhs) = (register(self, comparison.lhs), operand(self, comparison.rhs));
                    feedback.see(lhs.tag);
                    feedback.see(rhs.tag);
                    match comparison.op {
                        CompareOp::Eq => Ok(self.try_equals(lhs, rhs)),
                        CompareOp::Lt | CompareOp::Le => {
                            self.try_less(lhs, rhs, comparison.op == CompareOp::Le)
                        }
                        CompareOp::Gt | CompareOp::Ge => {
                            self.try_less(rhs, lhs, comparison.op == CompareOp::Ge)
                        }
                    }
                } else {
                    // Only `debug.setlocal` can put anything else in the register of a cell or a constructor.
                    return Err(self.runtime_error("a register holds a value of the wrong type"));
                }
            }
        };
        // Matching in place reads the parts as they were written. A copy of the whole would stall.
        match outcome {
            Ok(Outcome::Done(value)) => Ok(Step::Deliver(self.push(value) as u32)),
            Ok(Outcome::Call(slot)) => {
                if self.tiering.tier.is_some() {
                    proto.see_receiver(pc, self.slots_from(slot + 1));
                }
                if instr.comparison().is_some() {
                    feedback.see(Tag::Closure);
                }
                self.begin_call(slot, false)
            }
            Err(throw) => Err(throw),
        }
    }

    fn load_slowly(&mut self, proto: Proto, pc: usize, object: Value, key: Value) -> Result<Outcome> {
        proto.field_site(pc).inherited.set(true);
        self.try_index(object, key)
    }

    /// Raises the error for a to-be-closed variable whose value cannot be closed.
    pub fn check_closable(&mut self, proto: Proto, pc: usize, reg: Reg, value: Value) -> Result<()> {
        if to_close(value).is_none_or(|value| !self.heap.metamethod(value, Event::Close).is_nil()) {
            return Ok(());
        }
        let name = bytecode::describe_register(&proto.chunk, proto.function(), pc, reg)
            .filter(|name| name.kind == "local");
        let name = name.as_ref().map_or(&b"?"[..], |name| &name.name);
        Err(self.runtime_error([b"variable '", name, b"' got a non-closable value"].concat()))
    }

    /// Completes the newest frame's instruction with the results from `first` on.
    #[inline]
    pub(crate) fn finish_instruction(&mut self, first: usize) {
        let (proto, base, pc) = self.current();
        let (instr, feedback) = (proto.code[pc].instr, &proto.code[pc].feedback);
        let result = self.slot(first);
        self.hooks.last_pc = pc;
        let (dst, count) = match instr {
            Instr::Call { func, results, .. } => (func, results),
            Instr::TailCall { func, .. } => (func, OPEN),
            Instr::ForInCall { base, results } => (base + 4, results),
            Instr::GetMethod { dst, object, .. } => {
                self.stack.values[base + usize::from(dst) + 1] =
                    self.stack.values[base + usize::from(object)];
                (dst, 1)
            }
            _ => {
                self.stack.top = first;
                if let Some(comparison) = instr.comparison() {
                    let is_taken = result.is_truthy() == comparison.when;
                    feedback.branch().count(is_taken);
                    self.stack.frame().jump(if is_taken { comparison.offset } else { 0 });
                } else if let Some(dst) = instr.destination() {
                    feedback.see(result.tag);
                    self.stack.values[base + usize::from(dst)] = result;
                }
                return;
            }
        };
        feedback.see(result.tag);
        let dst = base + usize::from(dst);
        if count == OPEN {
            proto.call_site(pc).see_results(self.stack.top - first);
            self.stack.move_down(first, dst);
        } else {
            for index in 0..usize::from(count) {
                self.stack.values[dst + index] = self.slot(first + index);
            }
        }
    }
}
