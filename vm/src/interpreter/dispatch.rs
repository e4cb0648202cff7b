//! The dispatch loop: the common case of every instruction.
//!
//! Whatever may fail, call a metamethod or run a hook leaves the loop for [`super::slow`].

use super::Step;
use super::operators::primitive_less;
use super::unwind::to_close;
use crate::bytecode::{Capture, Instr, OPEN, Reg};
use crate::error::Result;
use crate::number::{self, ArithOp, Number};
use crate::object::{Closure, Frame, FrameKind, Intrinsic, Op, Proto};
use crate::profile::{Feedback, FieldSite, IndexUse, Target};
use crate::value::{Tag, Value};
use crate::vm::Vm;

/// The running frame, cached in locals. Its accessors skip bounds checks, on these grounds:
///
/// - The invariants of [`crate::bytecode`] hold for all code, compiled or loaded.
/// - Pushing a frame makes its registers exist, and the collector keeps them.
/// - Whatever can move the stack is followed by [`Cursor::load`].
#[derive(Clone, Copy)]
struct Cursor {
    pc: *const Op,
    registers: *mut Value,
    closure: Closure,
    proto: Proto,
}

impl Cursor {
    #[inline(always)]
    fn load(vm: &mut Vm) -> Cursor {
        let values = vm.stack.values.as_mut_ptr();
        let frame = newest_frame(vm);
        // SAFETY: the dispatch loop runs Lua frames, whose function slot holds their closure.
        let closure = unsafe { Closure::from_address((*values.add(frame.func as usize)).bits as usize) };
        Cursor {
            pc: frame.pc,
            registers: values.wrapping_add(frame.base as usize),
            closure,
            proto: closure.proto,
        }
    }

    #[inline(always)]
    fn fetch<'a>(&mut self) -> &'a Op {
        // SAFETY: see the type.
        let op = unsafe { &*self.pc };
        self.jump(1);
        op
    }

    #[inline(always)]
    fn jump(&mut self, offset: i32) {
        self.pc = self.pc.wrapping_offset(offset as isize);
    }

    #[inline(always)]
    fn branch(&mut self, feedback: &Feedback, is_taken: bool, offset: i32) {
        // Separate arms keep this a branch: as a conditional move it would stall the next fetch.
        if is_taken {
            feedback.count_branch(true);
            self.jump(offset);
        } else {
            feedback.count_branch(false);
            std::hint::black_box(());
        }
    }

    #[inline(always)]
    fn at(self, reg: Reg, offset: usize) -> *mut Value {
        self.registers.wrapping_add(usize::from(reg) + offset)
    }

    #[inline(always)]
    fn get_at(self, reg: Reg, offset: usize) -> Value {
        // SAFETY: see the type.
        unsafe { *self.at(reg, offset) }
    }

    #[inline(always)]
    fn set_at(self, reg: Reg, offset: usize, value: impl Into<Value>) {
        // SAFETY: see the type.
        unsafe { *self.at(reg, offset) = value.into() }
    }

    #[inline(always)]
    fn get(self, reg: Reg) -> Value {
        self.get_at(reg, 0)
    }

    #[inline(always)]
    fn set(self, reg: Reg, value: impl Into<Value>) {
        self.set_at(reg, 0, value);
    }

    #[inline(always)]
    fn set_seen(self, reg: Reg, value: Value, feedback: &Feedback) {
        feedback.see(value.tag);
        self.set(reg, value);
    }

    /// The registers from `reg` on, for use before the stack next changes.
    #[inline(always)]
    fn window<'a>(self, reg: Reg, count: usize) -> &'a mut [Value] {
        // SAFETY: see the type.
        unsafe { std::slice::from_raw_parts_mut(self.at(reg, 0), count) }
    }

    #[inline(always)]
    fn constant(self, k: impl Into<u32>) -> Value {
        // SAFETY: see the type.
        unsafe { *self.proto.constants.get_unchecked(k.into() as usize) }
    }

    #[inline(always)]
    fn upvalue(self, index: u8) -> crate::object::VarCell {
        // SAFETY: see the type.
        unsafe { self.closure.cells().get_unchecked(usize::from(index)).get() }
    }

    #[inline(always)]
    fn field_site<'a>(self, op: &Op) -> &'a FieldSite {
        // SAFETY: the prototype gave each field access a site.
        unsafe { self.proto.get_ref().field_sites.get_unchecked(op.feedback.site()) }
    }

    #[inline(always)]
    fn see_call(self, vm: &mut Vm, op: &Op, target: Target) {
        // SAFETY: the prototype gave each call a site.
        unsafe { self.proto.call_sites.get_unchecked(op.feedback.site()) }.see(&mut vm.heap, target);
    }

    /// The stack slot of a register.
    #[inline(always)]
    fn slot(self, vm: &Vm, reg: Reg) -> usize {
        (self.at(reg, 0) as usize - vm.stack.values.as_ptr() as usize) / size_of::<Value>()
    }

    #[inline(always)]
    fn count(self, vm: &Vm, first: Reg, skip: usize, count: u8) -> usize {
        if count == OPEN { vm.stack.top - self.slot(vm, first) - skip } else { count.into() }
    }

    /// Copies `count` values to the `wanted` slots from `to` on, which is not above them.
    #[inline(always)]
    fn adjust(from: *const Value, count: usize, to: *mut Value, wanted: usize) {
        for index in 0..wanted {
            // SAFETY: the callers name registers, or slots below the stack's top.
            unsafe {
                *to.add(index) = if index < count { from.add(index).read_volatile() } else { Value::NIL }
            };
        }
    }

    #[inline(always)]
    fn save(self, vm: &mut Vm) {
        newest_frame(vm).pc = self.pc;
    }
}

#[inline(always)]
fn newest_frame(vm: &mut Vm) -> &mut Frame {
    // SAFETY: the dispatch loop always has a frame to run.
    unsafe { vm.stack.frames.last_mut().unwrap_unchecked() }
}

/// Arithmetic on two numbers that raises no error.
#[inline(always)]
fn arith(op: ArithOp, lhs: Value, rhs: Value, feedback: &Feedback) -> Option<Value> {
    let result = if let (Some(a), Some(b)) = (lhs.as_int(), rhs.as_int()) {
        if matches!(op, ArithOp::Div | ArithOp::Pow) {
            feedback.see_operands(Tag::Int, Tag::Int);
        }
        number::arith(op, Number::Int(a), Number::Int(b))
    } else if let (Some(a), Some(b), false) = (lhs.as_float(), rhs.as_float(), op.is_bitwise()) {
        number::arith(op, Number::Float(a), Number::Float(b))
    } else {
        let (a, b) = (lhs.as_number()?, rhs.as_number()?);
        feedback.see_operands(lhs.tag, rhs.tag);
        number::arith(op, a, b)
    };
    result.ok().map(Value::from)
}

impl Vm {
    /// Runs Lua frames until something needs the trampoline.
    #[inline(never)]
    pub(super) fn dispatch<const HOOKED: bool>(&mut self) -> Result<Step> {
        let mut at = Cursor::load(self);
        loop {
            if HOOKED {
                if !self.hooks_are_live() {
                    at.save(self);
                    return Ok(Step::Execute);
                }
                newest_frame(self).pc = at.pc.wrapping_add(1);
                self.hook_instruction(at.proto, at.proto.pc_of(at.pc))?;
                at = Cursor { pc: at.pc, ..Cursor::load(self) };
            }
            let op = at.fetch();
            let feedback = &op.feedback;

            macro_rules! or_slow {
                ($value:expr) => {
                    match $value {
                        Some(value) => value,
                        None => break,
                    }
                };
            }
            macro_rules! leave {
                ($step:expr) => {{
                    at.save(self);
                    return $step;
                }};
            }
            macro_rules! arith {
                ($op:ident, $dst:ident, $lhs:expr, $rhs:expr) => {
                    at.set_seen($dst, or_slow!(arith(ArithOp::$op, $lhs, $rhs, feedback)), feedback)
                };
            }
            macro_rules! less {
                ($lhs:expr, $rhs:expr, $or_equal:literal, $when:ident, $offset:ident) => {{
                    let (lhs, rhs) = ($lhs, $rhs);
                    let result = if lhs.tag == Tag::Int && rhs.tag == Tag::Int {
                        feedback.see(Tag::Int);
                        primitive_less(lhs, rhs, $or_equal)
                    } else {
                        feedback.see(lhs.tag);
                        feedback.see(rhs.tag);
                        primitive_less(lhs, rhs, $or_equal)
                    };
                    at.branch(feedback, or_slow!(result) == $when, $offset)
                }};
            }
            macro_rules! load_field {
                ($object:expr) => {{
                    let (site, object) = (at.field_site(op), $object);
                    match object.as_table().and_then(|table| self.load_cached(site, table)) {
                        Some(value) => value,
                        None => or_slow!(self.load_field(site, object)),
                    }
                }};
            }
            macro_rules! store_field {
                ($object:expr, $src:ident) => {{
                    let (site, object, value) = (at.field_site(op), $object, at.get($src));
                    let is_done =
                        object.as_table().is_some_and(|table| self.store_cached(site, table, value));
                    if !is_done && !self.store_field(site, object, value) {
                        break;
                    }
                }};
            }
            macro_rules! load_index {
                ($dst:ident, $object:ident, $key:expr) => {{
                    let (object, key): (Value, Value) = (at.get($object), $key);
                    let value = match object
                        .as_table()
                        .zip(key.as_int())
                        .and_then(|(table, key)| Some((table, table.item(key)?)))
                    {
                        Some((table, place)) if !place.get().is_nil() => {
                            feedback.see_array(table.kinds());
                            place.get()
                        }
                        _ => or_slow!(self.load_index(feedback, object, key)),
                    };
                    at.set_seen($dst, value, feedback)
                }};
            }
            macro_rules! store_index {
                ($object:ident, $key:expr, $src:ident) => {{
                    let (object, key, value): (Value, Value, Value) = (at.get($object), $key, at.get($src));
                    feedback.see(value.tag);
                    match object
                        .as_table()
                        .zip(key.as_int())
                        .and_then(|(table, key)| Some((table, table.item(key)?)))
                    {
                        Some((table, place))
                            if !value.is_nil() && (!table.has_metatable() || !place.get().is_nil()) =>
                        {
                            if table.has_metatable() {
                                feedback.see_use(IndexUse::METATABLE);
                            }
                            place.set(value);
                            feedback.see_array(table.add_kind(value.tag));
                            self.heap.barrier(table, value);
                        }
                        _ if self.store_index(feedback, object, key, value) => {}
                        _ => break,
                    }
                }};
            }
            macro_rules! back_edge {
                ($offset:ident) => {{
                    at.jump($offset);
                    if feedback.count_iteration() {
                        leave!(self.loop_is_hot(at.closure, at.proto.pc_of(op)));
                    }
                    if self.signals.any() {
                        leave!(Ok(Step::Poll));
                    }
                }};
            }
            /// Calls the value in register `func` with `args` arguments, for `results` results.
            macro_rules! call {
                ($func:expr, $args:expr, $results:ident) => {{
                    let (func, args): (Reg, usize) = ($func, $args);
                    let (callee, slot) = (at.get(func), at.slot(self, func));
                    if let Some(closure) = callee.as_closure() {
                        let proto = closure.proto;
                        at.see_call(self, op, Target::Lua(proto));
                        at.save(self);
                        let params = usize::from(proto.params);
                        let fits = slot + 1 + usize::from(proto.registers) <= self.stack.values.len();
                        if HOOKED || !fits || proto.is_vararg && args > params {
                            self.stack.top = slot + 1 + args;
                            return self.begin_call(slot, false);
                        }
                        (args..params).for_each(|missing| at.set_at(func, 1 + missing, Value::NIL));
                        at = Cursor { pc: proto.code.as_ptr(), registers: at.at(func, 1), closure, proto };
                        self.stack.frames.push(Frame {
                            pc: at.pc,
                            wanted: $results,
                            ..Frame::new(FrameKind::Lua, slot, slot + 1)
                        });
                        if proto.countdown.get() <= 1 || self.signals.any() {
                            match self.enter_function(closure)? {
                                Step::Execute if !self.hooks_are_live() => at = Cursor::load(self),
                                step => return Ok(step),
                            }
                        } else {
                            proto.countdown.set(proto.countdown.get() - 1);
                        }
                    } else {
                        let host = or_slow!(callee.as_host());
                        at.see_call(self, op, Target::Host(host));
                        at.save(self);
                        self.stack.top = slot + 1 + args;
                        if !HOOKED
                            && host.intrinsic().is_some_and(Intrinsic::switches_coroutines)
                            && let Some(step) = self.try_switch(host, slot, $results)
                        {
                            match step? {
                                Step::Execute => at = Cursor::load(self),
                                step => return Ok(step),
                            }
                            continue;
                        }
                        let ended = self.call_host(host, slot)?;
                        if ended.is_call {
                            return Ok(Step::Call(ended.first));
                        }
                        if $results == OPEN || HOOKED || self.hooks_are_live() {
                            return Ok(Step::Deliver(ended.first));
                        }
                        let first = ended.first as usize;
                        let values = self.stack.values.as_mut_ptr();
                        at.registers = values.wrapping_add(slot - usize::from(func));
                        Cursor::adjust(
                            values.wrapping_add(first),
                            self.stack.top - first,
                            at.at(func, 0),
                            $results.into(),
                        );
                        feedback.see(at.get(func).tag);
                    }
                }};
            }

            match op.instr {
                Instr::Move { dst, src } => at.set(dst, at.get(src)),
                Instr::LoadNil { dst, count } => at.window(dst, count.into()).fill(Value::NIL),
                Instr::LoadBool { dst, value } => at.set(dst, value),
                Instr::LoadInt { dst, value } => at.set(dst, i64::from(value)),
                Instr::LoadConst { dst, k } => at.set(dst, at.constant(k)),

                Instr::NewCell { reg } => at.set(reg, self.new_cell(at.get(reg))),
                Instr::GetCell { dst, cell } => {
                    at.set_seen(dst, or_slow!(at.get(cell).as_cell()).get(), feedback)
                }
                Instr::SetCell { cell, src } => self.set_cell(or_slow!(at.get(cell).as_cell()), at.get(src)),
                Instr::GetUpvalue { dst, upvalue } => at.set_seen(dst, at.upvalue(upvalue).get(), feedback),
                Instr::SetUpvalue { upvalue, src } => self.set_cell(at.upvalue(upvalue), at.get(src)),
                Instr::Closure { dst, function } => at.set(dst, self.close_over(at, function)),

                Instr::GetUpField { dst, upvalue, .. } => {
                    at.set_seen(dst, load_field!(at.upvalue(upvalue).get()), feedback)
                }
                Instr::SetUpField { upvalue, src, .. } => store_field!(at.upvalue(upvalue).get(), src),
                Instr::GetField { dst, object, .. } => {
                    at.set_seen(dst, load_field!(at.get(object)), feedback)
                }
                Instr::SetField { object, src, .. } => store_field!(at.get(object), src),
                Instr::GetMethod { dst, object, .. } => {
                    let method = load_field!(at.get(object));
                    at.set_at(dst, 1, at.get(object));
                    at.set_seen(dst, method, feedback);
                }
                Instr::GetIndex { dst, object, index } => load_index!(dst, object, at.get(index)),
                Instr::SetIndex { object, index, src } => store_index!(object, at.get(index), src),
                Instr::GetItem { dst, object, index } => load_index!(dst, object, i64::from(index).into()),
                Instr::SetItem { object, src, index } => store_index!(object, i64::from(index).into(), src),
                Instr::NewTable { dst, template } => {
                    match self.construct_table(at.proto, template as usize) {
                        Ok(table) => at.set(dst, table),
                        Err(error) => leave!(Err(error.into())),
                    }
                }
                Instr::SetList { table, count, first } => {
                    let (start, count) = (at.slot(self, table) + 1, at.count(self, table, 1, count));
                    if let Err(error) = self.set_list(
                        or_slow!(at.get(table).as_table()),
                        first as usize,
                        start..start + count,
                    ) {
                        leave!(Err(error.into()));
                    }
                }

                Instr::Add { dst, lhs, rhs } => arith!(Add, dst, at.get(lhs), at.get(rhs)),
                Instr::Sub { dst, lhs, rhs } => arith!(Sub, dst, at.get(lhs), at.get(rhs)),
                Instr::Mul { dst, lhs, rhs } => arith!(Mul, dst, at.get(lhs), at.get(rhs)),
                Instr::Div { dst, lhs, rhs } => arith!(Div, dst, at.get(lhs), at.get(rhs)),
                Instr::Mod { dst, lhs, rhs } => arith!(Mod, dst, at.get(lhs), at.get(rhs)),
                Instr::IDiv { dst, lhs, rhs } => arith!(IDiv, dst, at.get(lhs), at.get(rhs)),
                Instr::Pow { dst, lhs, rhs } => arith!(Pow, dst, at.get(lhs), at.get(rhs)),
                Instr::BAnd { dst, lhs, rhs } => arith!(BAnd, dst, at.get(lhs), at.get(rhs)),
                Instr::BOr { dst, lhs, rhs } => arith!(BOr, dst, at.get(lhs), at.get(rhs)),
                Instr::BXor { dst, lhs, rhs } => arith!(BXor, dst, at.get(lhs), at.get(rhs)),
                Instr::Shl { dst, lhs, rhs } => arith!(Shl, dst, at.get(lhs), at.get(rhs)),
                Instr::Shr { dst, lhs, rhs } => arith!(Shr, dst, at.get(lhs), at.get(rhs)),
                Instr::AddK { dst, lhs, k, .. } => arith!(Add, dst, at.get(lhs), at.constant(k)),
                Instr::MulK { dst, lhs, k, .. } => arith!(Mul, dst, at.get(lhs), at.constant(k)),
                Instr::SubK { dst, lhs, k } => arith!(Sub, dst, at.get(lhs), at.constant(k)),
                Instr::DivK { dst, lhs, k } => arith!(Div, dst, at.get(lhs), at.constant(k)),
                Instr::ModK { dst, lhs, k } => arith!(Mod, dst, at.get(lhs), at.constant(k)),
                Instr::IDivK { dst, lhs, k } => arith!(IDiv, dst, at.get(lhs), at.constant(k)),
                Instr::PowK { dst, lhs, k } => arith!(Pow, dst, at.get(lhs), at.constant(k)),
                Instr::BAndK { dst, lhs, k } => arith!(BAnd, dst, at.get(lhs), at.constant(k)),
                Instr::BOrK { dst, lhs, k } => arith!(BOr, dst, at.get(lhs), at.constant(k)),
                Instr::BXorK { dst, lhs, k } => arith!(BXor, dst, at.get(lhs), at.constant(k)),
                Instr::ShlK { dst, lhs, k } => arith!(Shl, dst, at.get(lhs), at.constant(k)),
                Instr::ShrK { dst, lhs, k } => arith!(Shr, dst, at.get(lhs), at.constant(k)),
                Instr::Neg { dst, src } => arith!(Neg, dst, at.get(src), at.get(src)),
                Instr::BNot { dst, src } => arith!(BNot, dst, at.get(src), at.get(src)),
                Instr::Not { dst, src } => at.set(dst, !at.get(src).is_truthy()),
                Instr::Len { dst, src } => {
                    let value = at.get(src);
                    let length = match value.as_table() {
                        Some(table) => or_slow!(self.plain_length(table, feedback)),
                        None => or_slow!(value.as_str()).len() as i64,
                    };
                    feedback.see_operands(value.tag, Tag::Int);
                    at.set(dst, length);
                }
                Instr::Concat { first, count } => {
                    let joined = or_slow!(
                        self.concat_text(at.window(first, count.into())).and_then(|joined| joined.ok())
                    );
                    at.set_seen(first, joined.into(), feedback);
                }

                Instr::Jump { offset } => at.jump(offset),
                Instr::Loop { offset } => back_edge!(offset),
                Instr::JumpIf { src, when, offset } => {
                    at.branch(feedback, at.get(src).is_truthy() == when, offset)
                }
                Instr::JumpIfSet { dst, src, when, offset } => {
                    let is_taken = at.get(src).is_truthy() == when;
                    if is_taken {
                        at.set(dst, at.get(src));
                    }
                    at.branch(feedback, is_taken, offset);
                }
                Instr::JumpNil { src, when, offset } => {
                    at.branch(feedback, at.get(src).is_nil() == when, offset)
                }
                Instr::JumpEq { lhs, rhs, when, offset } => {
                    let (lhs, rhs) = (at.get(lhs), at.get(rhs));
                    feedback.see(lhs.tag);
                    feedback.see(rhs.tag);
                    let is_same = lhs.raw_equals(rhs);
                    if !is_same && self.may_have_equality_handler(lhs, rhs) {
                        break;
                    }
                    at.branch(feedback, is_same == when, offset);
                }
                Instr::JumpEqK { lhs, k, when, offset } => {
                    feedback.see(at.get(lhs).tag);
                    at.branch(feedback, at.constant(k).raw_equals(at.get(lhs)) == when, offset);
                }
                Instr::JumpLt { lhs, rhs, when, offset } => {
                    less!(at.get(lhs), at.get(rhs), false, when, offset)
                }
                Instr::JumpLe { lhs, rhs, when, offset } => {
                    less!(at.get(lhs), at.get(rhs), true, when, offset)
                }
                Instr::JumpLtK { lhs, k, when, offset } => {
                    less!(at.get(lhs), at.constant(k), false, when, offset)
                }
                Instr::JumpLeK { lhs, k, when, offset } => {
                    less!(at.get(lhs), at.constant(k), true, when, offset)
                }
                Instr::JumpGtK { lhs, k, when, offset } => {
                    less!(at.constant(k), at.get(lhs), false, when, offset)
                }
                Instr::JumpGeK { lhs, k, when, offset } => {
                    less!(at.constant(k), at.get(lhs), true, when, offset)
                }

                Instr::ForPrep { base, offset } => {
                    let [first, last, step] = [0, 1, 2].map(|index| at.get_at(base, index).as_int());
                    let (first, last, step) =
                        (or_slow!(first), or_slow!(last), or_slow!(step.filter(|&step| step != 0)));
                    feedback.see(Tag::Int);
                    at.set_at(base, 3, first);
                    at.branch(feedback, if step > 0 { first > last } else { first < last }, offset);
                }
                Instr::ForLoop { base, offset } => {
                    let (index, limit, step) =
                        (at.get(base).bits, at.get_at(base, 1).bits, at.get_at(base, 2));
                    let next = if let Some(step) = step.as_int() {
                        let next = (index as i64).checked_add(step);
                        next.filter(
                            |&next| if step > 0 { next <= limit as i64 } else { next >= limit as i64 },
                        )
                        .map(Value::from)
                    } else {
                        let (step, limit) = (f64::from_bits(step.bits), f64::from_bits(limit));
                        let next = f64::from_bits(index) + step;
                        (if step > 0.0 { next <= limit } else { next >= limit }).then(|| next.into())
                    };
                    if let Some(next) = next {
                        at.set(base, next);
                        at.set_at(base, 3, next);
                        back_edge!(offset);
                    }
                }
                Instr::ForInCall { base, results } => {
                    if !HOOKED
                        && let Some(host) = at.get(base).as_host()
                        && let Some(iterator) = host.intrinsic()
                        && let Ok(state) = at.window(base + 1, 3).try_into()
                        && let Some((key, value)) = self.iterate(iterator, state, feedback)
                    {
                        at.see_call(self, op, Target::Host(host));
                        at.set_at(base, 4, key);
                        at.set_at(base, 5, value);
                        (2..usize::from(results)).for_each(|extra| at.set_at(base, 4 + extra, Value::NIL));
                        continue;
                    }
                    if at.get(base).tag != Tag::Closure {
                        if at.get(base).tag != Tag::Host || at.get_at(base, 3).tag == Tag::Cursor {
                            at.see_call(self, op, Target::of(at.get(base)));
                            break;
                        }
                        at.proto.call_sites[feedback.site()].is_called.set(true);
                    }
                    (0..3).for_each(|index| at.set_at(base, 4 + index, at.get_at(base, index)));
                    call!(base + 4, 2, results);
                }
                Instr::ForInTest { base, offset } => {
                    let control = at.get_at(base, 4);
                    at.set_at(base, 2, control);
                    feedback.see(control.tag);
                    at.branch(feedback, control.is_nil(), offset);
                }

                Instr::Call { func, args, results } => call!(func, at.count(self, func, 1, args), results),
                Instr::TailCall { func, args } => {
                    let callee = at.get(func);
                    at.see_call(self, op, Target::of(callee));
                    let closure = or_slow!(callee.as_closure());
                    let (proto, args) = (closure.proto, at.count(self, func, 1, args));
                    let (slot, params) = (newest_frame(self).func as usize, usize::from(proto.params));
                    let fits = slot + 1 + usize::from(proto.registers) <= self.stack.values.len();
                    if HOOKED || !fits || proto.is_vararg && args > params {
                        break;
                    }
                    let target = self.stack.values.as_mut_ptr().wrapping_add(slot);
                    Cursor::adjust(at.at(func, 0), 1 + args, target, 1 + params);
                    let frame = newest_frame(self);
                    (frame.pc, frame.base, frame.extra, frame.is_tail_call) =
                        (proto.code.as_ptr(), frame.func + 1, 0, true);
                    match self.enter_function(closure)? {
                        Step::Execute if !self.hooks_are_live() => at = Cursor::load(self),
                        step => return Ok(step),
                    }
                }
                Instr::Return { first, count } => {
                    let (count, frame) = (at.count(self, first, 0, count), *newest_frame(self));
                    if HOOKED {
                        break;
                    }
                    let target = self.stack.values.as_mut_ptr().wrapping_add(frame.func as usize);
                    self.stack.frames.pop();
                    if frame.wanted == Frame::DELIVER {
                        Cursor::adjust(at.at(first, 0), count, target, count);
                        self.stack.top = frame.func as usize + count;
                        return Ok(Step::Deliver(frame.func));
                    }
                    let tag = if count == 0 { Tag::Nil } else { at.get(first).tag };
                    Cursor::adjust(at.at(first, 0), count, target, frame.wanted.into());
                    at = Cursor::load(self);
                    Cursor { pc: at.pc.wrapping_sub(1), ..at }.fetch().feedback.see(tag);
                }
                Instr::Vararg { dst, count } => {
                    let available = newest_frame(self).extra as usize;
                    let wanted = if count == OPEN { available } else { count.into() };
                    self.stack.top = at.slot(self, dst) + wanted;
                    if self.stack.top > self.stack.values.len() {
                        break;
                    }
                    Cursor::adjust(at.registers.wrapping_sub(available), available, at.at(dst, 0), wanted);
                }

                Instr::CheckClosable { reg } => {
                    if at.get(reg).is_truthy() {
                        break;
                    }
                }
                Instr::Close { reg } => {
                    if to_close(at.get(reg)).is_some() {
                        break;
                    }
                }
            }
        }
        at.save(self);
        self.execute_slowly()
    }

    #[inline(never)]
    fn close_over(&mut self, at: Cursor, function: u32) -> Closure {
        let proto = at.proto.children[function as usize];
        let upvalues = &proto.function().upvalues;
        let closure = self.new_closure(proto, |vm, index| match upvalues[index].capture {
            Capture::Local(reg) => at.get(reg).as_cell().unwrap_or_else(|| vm.new_cell(at.get(reg))),
            Capture::Upvalue(index) => at.upvalue(index),
        });
        // A `function t.name()` statement marks `t` as a module or a class.
        if !proto.has_pinned.replace(true)
            && let Instr::SetField { object, key, .. } = Cursor::fetch(&mut { at }).instr
            && let (Some(table), Some(key)) = (at.get(object).as_table(), at.constant(key).as_str())
            && self.shapes[table.shape()].find(key).is_none()
        {
            self.pin_tentatively(table);
        }
        closure
    }
}
