//! The dispatch loop's view of the running frame.

use moontide_bytecode::{Instr, OPEN, Reg};
use moontide_heap::object::{Closure, Frame, FrameKind, Op, Proto, VarCell};
use moontide_heap::profile::{CallSite, Feedback, FieldSite};
use moontide_heap::value::{Tag, Value};

use crate::machine::Machine;

/// The running frame, cached in locals. Its accessors skip bounds checks, on these grounds:
///
/// - The invariants of [`crate::bytecode`] hold for all code, compiled or loaded.
/// - Pushing a frame makes its registers exist, and the collector keeps them.
/// - Whatever can move the stack is followed by [`Cursor::load`].
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    /// The instruction being run, which is the one before the frame's `pc`.
    pub op: *const Op,
    pub registers: *mut Value,
    pub closure: Closure,
    pub proto: Proto,
}

impl Cursor {
    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn load(vm: &mut Machine) -> Cursor {
        let values = vm.stack.values.as_mut_ptr();
        let pc = *lua_frame(vm).0;
        let frame = newest_frame(vm);
        // SAFETY: the dispatch loop runs Lua frames, whose function slot holds their closure.
        let closure = unsafe { Closure::from_address((*values.add(frame.func as usize)).bits as usize) };
        Cursor {
            op: pc.wrapping_sub(1),
            registers: values.wrapping_add(frame.base as usize),
            closure,
            proto: closure.proto,
        }
    }

    /// The newest frame, if it is a Lua one that has called the function in `slot` for all its results.
    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn of_open_call(vm: &mut Machine, slot: u32) -> Option<Cursor> {
        let frame = vm.stack.frames.last().filter(|frame| frame.is_lua())?;
        let register = slot.checked_sub(frame.base)?;
        let at = Cursor::load(vm);
        // What a safepoint calls may come before the first instruction.
        let is_call = at.pc() != at.proto.code.as_ptr()
            && matches!(at.current().instr, Instr::Call { func, results: OPEN, .. } if u32::from(func) == register);
        is_call.then_some(at)
    }

    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn start(closure: Closure, registers: *mut Value) -> Cursor {
        Cursor { op: closure.proto.code.as_ptr().wrapping_sub(1), registers, closure, proto: closure.proto }
    }

    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn current<'a>(self) -> &'a Op {
        // SAFETY: see the type. A frame that has just started advances first.
        unsafe { &*self.op }
    }

    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn pc(self) -> *const Op {
        self.op.wrapping_add(1)
    }

    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn advance(&mut self) {
        self.jump(1);
    }

    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn jump(&mut self, offset: i32) {
        self.op = self.op.wrapping_offset(offset as isize);
    }

    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn branch(&mut self, feedback: &Feedback, is_taken: bool, offset: i32) {
        // Separate arms keep this a branch: as a conditional move it would stall the next fetch.
        if is_taken {
            feedback.branch().count(true);
            self.jump(offset);
        } else {
            feedback.branch().count(false);
            std::hint::black_box(());
        }
    }

    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn at(self, reg: Reg, offset: usize) -> *mut Value {
        self.registers.wrapping_add(usize::from(reg) + offset)
    }

    /// The frame as if its registers started at `first`. The optimizer must not see through this, or
    /// it computes each fixed offset from the real start before every instruction, just in case.
    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn rebased(self, first: Reg) -> Cursor {
        Cursor { registers: std::hint::black_box(self.at(first, 0)), ..self }
    }

    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn get_at(self, reg: Reg, offset: usize) -> Value {
        // SAFETY: see the type.
        unsafe { *self.at(reg, offset) }
    }

    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn set_at(self, reg: Reg, offset: usize, value: impl Into<Value>) {
        // SAFETY: see the type.
        unsafe { *self.at(reg, offset) = value.into() }
    }

    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn get(self, reg: Reg) -> Value {
        self.get_at(reg, 0)
    }

    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn set(self, reg: Reg, value: impl Into<Value>) {
        self.set_at(reg, 0, value);
    }

    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn set_seen(self, reg: Reg, value: Value, feedback: &Feedback) {
        feedback.see(value.tag);
        self.set(reg, value);
    }

    /// The registers from `reg` on, for use before the stack next changes.
    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn window<'a>(self, reg: Reg, count: usize) -> &'a mut [Value] {
        // SAFETY: see the type.
        unsafe { std::slice::from_raw_parts_mut(self.at(reg, 0), count) }
    }

    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn constant(self, k: impl Into<u32>) -> Value {
        // SAFETY: see the type.
        unsafe { *self.proto.constants.get_unchecked(k.into() as usize) }
    }

    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn upvalue(self, index: u8) -> VarCell {
        // SAFETY: see the type.
        unsafe { self.closure.cells().get_unchecked(usize::from(index)).get() }
    }

    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn field_site<'a>(self, op: &Op) -> &'a FieldSite {
        // SAFETY: the prototype gave each field access a site.
        unsafe { self.proto.get_ref().field_sites.get_unchecked(op.feedback.site()) }
    }

    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn call_site<'a>(self, op: &Op) -> &'a CallSite {
        // SAFETY: the prototype gave each call a site.
        unsafe { self.proto.get_ref().call_sites.get_unchecked(op.feedback.site()) }
    }

    /// The stack slot of a register.
    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn slot(self, vm: &Machine, reg: Reg) -> usize {
        (self.at(reg, 0) as usize - vm.stack.values.as_ptr() as usize) / size_of::<Value>()
    }

    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn count(self, vm: &Machine, first: Reg, skip: usize, count: u8) -> usize {
        if count == OPEN { vm.stack.top - self.slot(vm, first) - skip } else { count.into() }
    }

    /// Moves the parameters of a function that has varargs to its registers, which start after those.
    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn move_parameters(from: *mut Value, count: usize, registers: *mut Value) {
        Cursor::adjust(from, count, registers, count);
        Cursor::clear(from, count);
    }

    /// Sets so many registers to nil.
    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn clear(first: *mut Value, count: usize) {
        // SAFETY: the callers name registers. A volatile store keeps this short loop from being unrolled.
        (0..count).for_each(|index| unsafe { (&raw mut (*first.add(index)).tag).write_volatile(Tag::Nil) });
    }

    /// Copies `count` values to the `wanted` slots from `to` on, which is not among the later ones. Returns the first one's tag.
    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn adjust(from: *const Value, count: usize, to: *mut Value, wanted: usize) -> Tag {
        // SAFETY: the callers name registers, or slots below the stack's top. Reading the halves
        // apart keeps this from becoming wide moves, which stall after the narrow stores that made them.
        unsafe {
            let value = |index: usize| match from.wrapping_add(index) {
                at if index < count => {
                    Value { bits: (&raw const (*at).bits).read_volatile(), tag: (*at).tag }
                }
                _ => Value::NIL,
            };
            let first = value(0);
            if wanted > 0 {
                *to = first;
                for index in 1..wanted {
                    *to.add(index) = value(index);
                    // There are seldom more than two, so unrolling would only add branches.
                    std::hint::black_box(());
                }
            }
            first.tag
        }
    }

    /// Copies `count` values to other slots, with one wide move for each.
    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn copy_long_list(from: *const Value, count: usize, to: *mut Value) {
        for index in 0..count {
            // SAFETY: the caller names slots below the stack's top, and the two ranges do not overlap.
            unsafe { std::ptr::copy_nonoverlapping(from.add(index), to.add(index), 1) };
            // Otherwise this becomes a call of `memcpy`, which would cost the interpreter's loop its registers.
            std::hint::black_box(());
        }
    }

    #[cfg_attr(not(unoptimized), inline(always))]
    pub(super) fn save(self, vm: &mut Machine) {
        *lua_frame(vm).0 = self.pc();
    }
}

#[cfg_attr(not(unoptimized), inline(always))]
pub(super) fn newest_frame(vm: &mut Machine) -> &mut Frame {
    // SAFETY: the dispatch loop always has a frame to run.
    unsafe { vm.stack.frames.last_mut().unwrap_unchecked() }
}

/// The `pc` of the running frame, and how many varargs it has.
#[inline(always)]
pub(super) fn lua_frame(vm: &mut Machine) -> (&mut *const Op, u32) {
    match &mut newest_frame(vm).kind {
        FrameKind::Lua { pc, varargs } => (pc, *varargs),
        // SAFETY: the dispatch loop runs only Lua frames.
        _ => unsafe { std::hint::unreachable_unchecked() },
    }
}
