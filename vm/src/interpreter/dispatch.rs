//! The dispatch loop: the common case of every instruction.
//!
//! Whatever may fail, call a metamethod or run a hook leaves the loop for [`super::slow`].

use std::hint::cold_path;

use moontide_bytecode::number::{self, ArithOp, Number};
use moontide_bytecode::{Capture, Instr, OPEN, Reg};
use moontide_heap::object::{Closure, Frame, FrameKind, Intrinsic};
use moontide_heap::profile::{Feedback, IndexUse, Target};
use moontide_heap::value::{Tag, Value};

use super::Step;
use super::cursor::{Cursor, lua_frame, newest_frame};
use super::operators::primitive_less;
use super::unwind::to_close;
use crate::error::Result;
use crate::machine::Machine;

/// With more varargs than this, wide moves gain more than they lose by waiting for recent narrow stores.
const LONG_LIST: usize = 16;

/// Arithmetic on two numbers that raises no error. Each case stores for itself, so that its tag is a constant.
#[cfg_attr(not(unoptimized), inline(always))]
fn arith(at: Cursor, op: ArithOp, dst: Reg, lhs: Value, rhs: Value, feedback: &Feedback) -> Option<()> {
    if let (Some(a), Some(b)) = (lhs.as_int(), rhs.as_int()) {
        if matches!(op, ArithOp::Div | ArithOp::Pow) {
            feedback.operands().see(Tag::Int, Tag::Int);
        }
        at.set_seen(dst, number::arith(op, Number::Int(a), Number::Int(b)).ok()?.into(), feedback);
    } else if let (Some(a), Some(b), false) = (lhs.as_float(), rhs.as_float(), op.is_bitwise()) {
        at.set_seen(dst, number::arith(op, Number::Float(a), Number::Float(b)).ok()?.into(), feedback);
    } else {
        cold_path();
        let (a, b) = (lhs.as_number()?, rhs.as_number()?);
        feedback.operands().see(lhs.tag, rhs.tag);
        at.set_seen(dst, number::arith(op, a, b).ok()?.into(), feedback);
    }
    Some(())
}

/// `lhs < rhs`, or `lhs <= rhs` if `or_equal`, for two numbers or two strings.
#[cfg_attr(not(unoptimized), inline(always))]
fn less(lhs: Value, rhs: Value, or_equal: bool, feedback: &Feedback) -> Option<bool> {
    if let (Some(a), Some(b)) = (lhs.as_int(), rhs.as_int()) {
        feedback.see(Tag::Int);
        Some(if or_equal { a <= b } else { a < b })
    } else if let (Some(a), Some(b)) = (lhs.as_float(), rhs.as_float()) {
        feedback.see(Tag::Float);
        Some(if or_equal { a <= b } else { a < b })
    } else {
        cold_path();
        feedback.see(lhs.tag);
        feedback.see(rhs.tag);
        primitive_less(lhs, rhs, or_equal)
    }
}

/// The next value of a numeric `for`, if any. `index` and `limit` are payloads of the step's type.
#[cfg_attr(not(unoptimized), inline(always))]
fn next_index(index: u64, limit: u64, step: Value) -> Option<Value> {
    if let Some(step) = step.as_int() {
        let next = (index as i64).checked_add(step)?;
        (if step > 0 { next <= limit as i64 } else { next >= limit as i64 }).then(|| next.into())
    } else {
        let (step, limit) = (f64::from_bits(step.bits), f64::from_bits(limit));
        let next = f64::from_bits(index) + step;
        (if step > 0.0 { next <= limit } else { next >= limit }).then(|| next.into())
    }
}

impl Machine {
    /// Runs Lua frames until something needs the trampoline.
    #[inline(never)]
    pub(super) fn dispatch<const HOOKED: bool, const SAMPLED: bool>(&mut self) -> Result<Step> {
        moontide_platform::cache::align_function();
        let mut at = Cursor::load(self);
        at.advance();
        let mut previous = at.op;
        loop {
            if SAMPLED {
                if self.signals.is_raised(crate::Signal::Sample) {
                    cold_path();
                    // The time went to the previous instruction, unless that was in another function.
                    let is_local = at.proto.code.as_ptr_range().contains(&previous);
                    Cursor { op: if is_local { previous } else { at.op }, ..at }.save(self);
                    self.sample_if_due(false);
                }
                previous = at.op;
            }
            if HOOKED && !self.count_quietly() {
                if !self.hooks_are_live() {
                    *lua_frame(self).0 = at.op;
                    return Ok(Step::Execute);
                }
                at.save(self);
                self.hook_instruction(at.proto, at.proto.pc_of(at.op))?;
                at = Cursor { op: at.op, ..Cursor::load(self) };
            }
            let op = at.current();

            macro_rules! or_slow {
                ($value:expr) => {
                    match $value {
                        Some(value) => value,
                        None => {
                            cold_path();
                            break;
                        }
                    }
                };
            }
            macro_rules! leave {
                ($step:expr) => {{
                    cold_path();
                    at.save(self);
                    return $step;
                }};
            }
            macro_rules! arith {
                ($op:ident, $dst:ident, $lhs:expr, $rhs:expr) => {
                    or_slow!(arith(at, ArithOp::$op, $dst, $lhs, $rhs, &op.feedback))
                };
            }
            macro_rules! less {
                ($lhs:expr, $rhs:expr, $or_equal:literal, $when:ident, $offset:ident) => {
                    at.branch(
                        &op.feedback,
                        or_slow!(less($lhs, $rhs, $or_equal, &op.feedback)) == $when,
                        $offset,
                    )
                };
            }
            macro_rules! load_field {
                ($object:expr) => {{
                    let (site, object) = (at.field_site(op), $object);
                    match object.as_table().and_then(|table| self.heap.load_cached(site, table)) {
                        Some(value) => value,
                        None => {
                            cold_path();
                            or_slow!(self.load_field(site, object))
                        }
                    }
                }};
            }
            macro_rules! store_field {
                ($object:expr, $src:ident) => {{
                    let (site, object, value) = (at.field_site(op), $object, at.get($src));
                    let is_done =
                        object.as_table().is_some_and(|table| self.heap.store_cached(site, table, value));
                    if !is_done {
                        cold_path();
                        or_slow!(self.store_field(site, object, value).then_some(()));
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
                            op.feedback.indexing().see_array(table.kinds());
                            place.get()
                        }
                        _ => {
                            cold_path();
                            or_slow!(self.load_index(&op.feedback, object, key))
                        }
                    };
                    at.set_seen($dst, value, &op.feedback)
                }};
            }
            macro_rules! store_index {
                ($object:ident, $key:expr, $src:ident) => {{
                    let (object, key, value): (Value, Value, Value) = (at.get($object), $key, at.get($src));
                    op.feedback.see(value.tag);
                    match object
                        .as_table()
                        .zip(key.as_int())
                        .and_then(|(table, key)| Some((table, table.item(key)?)))
                    {
                        Some((table, place))
                            if !value.is_nil() && (!table.has_metatable() || !place.get().is_nil()) =>
                        {
                            if table.has_metatable() {
                                op.feedback.indexing().see_use(IndexUse::METATABLE);
                            }
                            place.set(value);
                            op.feedback.indexing().see_array(table.add_kind(value.tag));
                            self.heap.memory.barrier(table, value);
                        }
                        _ => {
                            cold_path();
                            or_slow!(self.store_index(&op.feedback, object, key, value).then_some(()))
                        }
                    }
                }};
            }
            macro_rules! back_edge {
                ($offset:ident) => {{
                    at.jump($offset);
                    if (!HOOKED || self.hooks_allow_compiling()) && op.feedback.back_edge().count() {
                        leave!(self.loop_is_hot(at.closure, at.proto.pc_of(op)));
                    }
                    let is_signalled = if HOOKED { self.signals.any_but_hook() } else { self.signals.any() };
                    if is_signalled {
                        leave!(Ok(Step::Poll));
                    }
                }};
            }
            /// Starts the newest frame, which `at` already stands for.
            macro_rules! enter {
                () => {{
                    let countdown = at.proto.countdown.get();
                    if countdown <= 1 || self.signals.any() {
                        cold_path();
                        match self.enter_function(at.closure)? {
                            Step::Execute if !self.hooks_are_live() => at = Cursor::load(self),
                            step => return Ok(step),
                        }
                    } else {
                        at.proto.countdown.set(countdown - 1);
                    }
                }};
            }
            macro_rules! call_host {
                ($host:ident, $func:ident, $args:expr, $results:ident) => {{
                    let slot = at.slot(self, $func);
                    at.save(self);
                    self.stack.top = slot + 1 + $args;
                    if !HOOKED
                        && $host.intrinsic().is_some_and(Intrinsic::switches_coroutines)
                        && let Some(step) = self.try_switch($host, slot, $results)
                    {
                        match step? {
                            Step::Execute => at = Cursor::load(self),
                            step => return Ok(step),
                        }
                        at.advance();
                        continue;
                    }
                    let ended = self.call_host($host, slot)?;
                    if ended.is_call {
                        return Ok(Step::Call(ended.first));
                    }
                    if HOOKED && !self.hooks_ignore_lines() || !HOOKED && self.hooks_are_live() {
                        cold_path();
                        return Ok(Step::Deliver(ended.first));
                    }
                    let (values, count) =
                        (self.stack.values.as_mut_ptr(), self.stack.top - ended.first as usize);
                    at.registers = values.wrapping_add(slot - usize::from($func));
                    let wanted = if $results == OPEN {
                        at.call_site(op).see_results(count);
                        self.stack.top = slot + count;
                        count
                    } else {
                        $results.into()
                    };
                    let first = values.wrapping_add(ended.first as usize);
                    op.feedback.see(Cursor::adjust(first, count, at.at($func, 0), wanted));
                }};
            }
            /// Calls the value in register `func` with `args` arguments, for `results` results.
            macro_rules! call {
                ($func:expr, $args:expr, $results:ident) => {{
                    let (func, args): (Reg, usize) = ($func, $args);
                    let callee = at.get(func);
                    if let Some(closure) = callee.as_closure() {
                        let (proto, slot) = (closure.proto, at.slot(self, func));
                        at.call_site(op).see(&mut self.heap.memory, at.proto, Target::Lua(proto));
                        at.save(self);
                        if HOOKED {
                            self.stack.top = slot + 1 + args;
                            return self.begin_call(slot, false);
                        }
                        let fits = slot + 1 + usize::from(proto.registers) <= self.stack.values.len();
                        let params = usize::from(proto.params);
                        if fits && (args <= params || !proto.is_vararg) {
                            Cursor::clear(at.at(func, 1 + args), params.saturating_sub(args));
                            at = Cursor::start(closure, at.at(func, 1));
                            let frame = Frame::new(FrameKind::Lua { pc: at.pc(), varargs: 0 }, slot);
                            self.stack.frames.push(Frame { wanted: $results, ..frame });
                        } else {
                            cold_path();
                            self.stack.top = slot + 1 + args;
                            let base = self.push_lua_frame(closure, slot, $results, false)?;
                            at = Cursor::start(closure, self.stack.values.as_mut_ptr().wrapping_add(base));
                        }
                        enter!();
                    } else {
                        let host = or_slow!(callee.as_host());
                        at.call_site(op).see(&mut self.heap.memory, at.proto, Target::Host(host));
                        call_host!(host, func, args, $results);
                    }
                }};
            }

            match op.instr {
                Instr::Move { dst, src } => at.set(dst, at.get(src)),
                Instr::LoadNil { dst, count } => Cursor::clear(at.at(dst, 0), count.into()),
                Instr::LoadBool { dst, value } => at.set(dst, value),
                Instr::LoadInt { dst, value } => at.set(dst, i64::from(value)),
                Instr::LoadConst { dst, k } => at.set(dst, at.constant(k)),

                Instr::NewCell { reg } => at.set(reg, self.heap.new_cell(at.get(reg))),
                Instr::GetCell { dst, cell } => {
                    at.set_seen(dst, or_slow!(at.get(cell).as_cell()).get(), &op.feedback)
                }
                Instr::SetCell { cell, src } => {
                    self.heap.set_cell(or_slow!(at.get(cell).as_cell()), at.get(src))
                }
                Instr::GetUpvalue { dst, upvalue } => {
                    at.set_seen(dst, at.upvalue(upvalue).get(), &op.feedback)
                }
                Instr::SetUpvalue { upvalue, src } => self.heap.set_cell(at.upvalue(upvalue), at.get(src)),
                Instr::Closure { dst, function } => at.set(dst, self.close_over(at, function)),

                Instr::GetUpField { dst, upvalue, .. } => {
                    at.set_seen(dst, load_field!(at.upvalue(upvalue).get()), &op.feedback)
                }
                Instr::SetUpField { upvalue, src, .. } => store_field!(at.upvalue(upvalue).get(), src),
                Instr::GetField { dst, object, .. } => {
                    at.set_seen(dst, load_field!(at.get(object)), &op.feedback)
                }
                Instr::SetField { object, src, .. } => store_field!(at.get(object), src),
                Instr::GetMethod { dst, object, .. } => {
                    let method = load_field!(at.get(object));
                    at.set_at(dst, 1, at.get(object));
                    at.set_seen(dst, method, &op.feedback);
                }
                Instr::GetIndex { dst, object, index } => load_index!(dst, object, at.get(index)),
                Instr::SetIndex { object, index, src } => store_index!(object, at.get(index), src),
                Instr::GetItem { dst, object, index } => load_index!(dst, object, i64::from(index).into()),
                Instr::SetItem { object, src, index } => store_index!(object, i64::from(index).into(), src),
                Instr::NewTable { dst, template } => {
                    match self.heap.construct_table(at.proto, template as usize) {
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
                        leave!(Err(error));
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
                        Some(table) => or_slow!(self.plain_length(table, &op.feedback)),
                        None => or_slow!(value.as_str()).len() as i64,
                    };
                    op.feedback.operands().see(value.tag, Tag::Int);
                    at.set(dst, length);
                }
                Instr::Concat { first, count } => {
                    let joined = or_slow!(
                        self.concat_text(at.window(first, count.into())).and_then(|joined| joined.ok())
                    );
                    at.set_seen(first, joined.into(), &op.feedback);
                }

                Instr::Jump { offset } => at.jump(offset),
                Instr::Loop { offset } => back_edge!(offset),
                Instr::JumpIf { src, when, offset } => {
                    at.branch(&op.feedback, at.get(src).is_truthy() == when, offset)
                }
                Instr::JumpIfSet { dst, src, when, offset } => {
                    let is_taken = at.get(src).is_truthy() == when;
                    if is_taken {
                        at.set(dst, at.get(src));
                    }
                    at.branch(&op.feedback, is_taken, offset);
                }
                Instr::JumpNil { src, when, offset } => {
                    at.branch(&op.feedback, at.get(src).is_nil() == when, offset)
                }
                Instr::JumpEq { lhs, rhs, when, offset } => {
                    let (lhs, rhs) = (at.get(lhs), at.get(rhs));
                    op.feedback.see(lhs.tag);
                    op.feedback.see(rhs.tag);
                    let is_same = lhs.raw_equals(rhs);
                    if !is_same && self.may_have_equality_handler(lhs, rhs) {
                        break;
                    }
                    at.branch(&op.feedback, is_same == when, offset);
                }
                Instr::JumpEqK { lhs, k, when, offset } => {
                    op.feedback.see(at.get(lhs).tag);
                    at.branch(&op.feedback, at.constant(k).raw_equals(at.get(lhs)) == when, offset);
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
                    op.feedback.see(Tag::Int);
                    at.set_at(base, 3, first);
                    at.branch(&op.feedback, if step > 0 { first > last } else { first < last }, offset);
                }
                Instr::ForLoop { base, offset } => {
                    let (index, limit, step) =
                        (at.get(base).bits, at.get_at(base, 1).bits, at.get_at(base, 2));
                    if (step.tag, step.bits) == (Tag::Int, 1) {
                        if (index as i64) < limit as i64 {
                            at.set(base, index as i64 + 1);
                            at.set_at(base, 3, index as i64 + 1);
                            back_edge!(offset);
                        }
                    } else if let Some(next) = next_index(index, limit, step) {
                        at.set(base, next);
                        at.set_at(base, 3, next);
                        back_edge!(offset);
                    }
                }
                Instr::ForInCall { base, results } => {
                    let (iterator, operands) = (at.get(base), at.rebased(base));
                    if !HOOKED
                        && let Some(host) = iterator.as_host()
                        && let Some(iterator) = host.intrinsic()
                        && let Ok(state) = operands.window(1, 3).try_into()
                        && let Some((key, value)) = self.iterate(iterator, state, &op.feedback)
                    {
                        at.call_site(op).see(&mut self.heap.memory, at.proto, Target::Host(host));
                        operands.set(4, key);
                        operands.set(5, value);
                        Cursor::clear(operands.at(6, 0), usize::from(results).saturating_sub(2));
                        at.advance();
                        continue;
                    }
                    if iterator.tag != Tag::Closure {
                        if iterator.tag != Tag::Host || operands.get(3).tag == Tag::Cursor {
                            at.call_site(op).see(&mut self.heap.memory, at.proto, Target::of(iterator));
                            break;
                        }
                        at.call_site(op).is_called.set(true);
                    }
                    (0..3).for_each(|index| operands.set(4 + index, operands.get(index)));
                    call!(base + 4, 2, results);
                }
                Instr::ForInTest { base, offset } => {
                    let control = at.get_at(base, 4);
                    at.set_at(base, 2, control);
                    op.feedback.see(control.tag);
                    at.branch(&op.feedback, control.is_nil(), offset);
                }

                Instr::Call { func, args, results } => call!(func, at.count(self, func, 1, args), results),
                Instr::TailCall { func, args } => {
                    let callee = at.get(func);
                    at.call_site(op).see(&mut self.heap.memory, at.proto, Target::of(callee));
                    let args = at.count(self, func, 1, args);
                    if let Some(host) = callee.as_host() {
                        // The `Return` that follows passes its results on.
                        call_host!(host, func, args, OPEN);
                        at.advance();
                        continue;
                    }
                    let closure = or_slow!(callee.as_closure());
                    let proto = closure.proto;
                    let (slot, params) = (newest_frame(self).func as usize, usize::from(proto.params));
                    let varargs = if proto.is_vararg { args.saturating_sub(params) } else { 0 };
                    let fits = slot + 1 + args + usize::from(proto.registers) <= self.stack.values.len();
                    if HOOKED || !fits {
                        break;
                    }
                    let target = self.stack.values.as_mut_ptr().wrapping_add(slot);
                    Cursor::adjust(at.at(func, 0), 1 + args, target, 1 + params + varargs);
                    let base = if varargs == 0 { 1 } else { 1 + args };
                    if varargs != 0 {
                        Cursor::move_parameters(target.wrapping_add(1), params, target.wrapping_add(base));
                    }
                    let frame = newest_frame(self);
                    frame.kind = FrameKind::Lua { pc: proto.code.as_ptr(), varargs: varargs as u32 };
                    (frame.base, frame.is_tail_call) = (frame.func + base as u32, true);
                    at = Cursor::start(closure, target.wrapping_add(base));
                    enter!();
                }
                Instr::Return { first, count } => {
                    if HOOKED {
                        break;
                    }
                    let count = at.count(self, first, 0, count);
                    let &mut Frame { func, wanted, .. } = newest_frame(self);
                    let target = self.stack.values.as_mut_ptr().wrapping_add(func as usize);
                    self.stack.frames.pop();
                    if wanted == Frame::DELIVER {
                        let tag = Cursor::adjust(at.at(first, 0), count, target, count);
                        self.stack.top = func as usize + count;
                        let Some(caller) = Cursor::of_open_call(self, func) else {
                            return Ok(Step::Deliver(func));
                        };
                        at = caller;
                        at.call_site(at.current()).see_results(count);
                        at.current().feedback.see(tag);
                    } else {
                        let tag = Cursor::adjust(at.at(first, 0), count, target, wanted.into());
                        at = Cursor::load(self);
                        at.current().feedback.see(tag);
                    }
                }
                Instr::Vararg { dst, count } => {
                    let available = lua_frame(self).1 as usize;
                    let wanted = if count == OPEN { available } else { count.into() };
                    self.stack.top = at.slot(self, dst) + wanted;
                    if self.stack.top > self.stack.values.len() {
                        break;
                    }
                    let varargs = at.registers.wrapping_sub(available);
                    if count == OPEN && available > LONG_LIST {
                        Cursor::copy_long_list(varargs, available, at.at(dst, 0));
                    } else {
                        Cursor::adjust(varargs, available, at.at(dst, 0), wanted);
                    }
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
            // Advancing here, and not before the fetch, keeps one instruction pointer live instead of two.
            at.advance();
        }
        at.save(self);
        self.execute_slowly(at.proto, at.slot(self, 0), at.proto.pc_of(at.op))
    }

    #[inline(never)]
    fn close_over(&mut self, at: Cursor, function: u32) -> Closure {
        let proto = at.proto.children[function as usize];
        let upvalues = &proto.function().upvalues;
        let closure = self.heap.new_closure(proto, |heap, index| match upvalues[index].capture {
            Capture::Local(reg) => at.get(reg).as_cell().unwrap_or_else(|| heap.new_cell(at.get(reg))),
            Capture::Upvalue(index) => at.upvalue(index),
        });
        // A `function t.name()` statement marks `t` as a module or a class.
        if !proto.has_made_singleton.replace(true)
            && let Instr::SetField { object, key, .. } = at.proto.code[at.proto.pc_of(at.pc())].instr
            && let (Some(table), Some(key)) = (at.get(object).as_table(), at.constant(key).as_str())
            && self.heap.shape(table.shape()).find(key).is_none()
        {
            self.heap.offer_singleton(table);
        }
        closure
    }
}
