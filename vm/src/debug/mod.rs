//! Looking at active calls, for `debug` and for error messages.

#![forbid(unsafe_code)]

mod traceback;

use std::ops::ControlFlow;

use moontide_bytecode::{self as bytecode, Instr, Reg, VariableName};
use moontide_heap::object::{Frame, FrameKind, Proto, Role, Stack, Thread};
use moontide_heap::value::{Tag, Value};

use crate::error::write_position;
use crate::frames::{FrameView, Place};
use crate::machine::Machine;

/// An active call.
#[derive(Clone, Copy)]
pub(crate) struct Activation {
    pub place: Place,
    /// `None` for a closure that compiled code has not allocated. [`Machine::function_of`] makes that.
    pub function: Option<Value>,
    /// The running instruction of a Lua function.
    pub position: Option<(Proto, usize)>,
    pub is_tail_call: bool,
    /// Whether a hook is running for this call.
    is_hooked: bool,
    caller: Caller,
}

#[derive(Clone, Copy)]
enum Caller {
    Unknown,
    Instruction(Proto, usize),
    Hook,
    Finalizer,
}

impl Activation {
    /// What the calling code calls the function.
    pub(crate) fn name(&self) -> Option<VariableName> {
        match self.caller {
            _ if self.is_tail_call => None,
            Caller::Unknown => None,
            Caller::Instruction(proto, pc) => bytecode::describe_callee(&proto.chunk, proto.function(), pc),
            Caller::Hook => Some(VariableName { kind: "hook", name: b"?".to_vec() }),
            Caller::Finalizer => Some(VariableName { kind: "metamethod", name: b"__gc".to_vec() }),
        }
    }

    /// The function whose code gives this call its name.
    pub(crate) fn namer(&self) -> Option<Proto> {
        if let Caller::Instruction(proto, _) = self.caller { Some(proto) } else { None }
    }

    pub(crate) fn line(&self) -> Option<u32> {
        self.position.and_then(|(proto, pc)| proto.line(pc))
    }

    /// The name and slot of local `n`, where negative numbers are the varargs. The call has
    /// the frame at `index`.
    fn find_local<'a>(&self, stack: &Stack, index: usize, n: i64) -> Option<(&'a [u8], usize)> {
        let frame = stack.frames[index];
        let mut end = stack.frames.get(index + 1).map_or(stack.top, |callee| callee.func as usize);
        let Some((proto, pc)) = self.position else {
            let slot = (frame.base as usize).checked_add(usize::try_from(n).ok()?.checked_sub(1)?)?;
            return (slot < end).then(|| (&b"(C temporary)"[..], slot));
        };
        if n < 0 {
            return frame.varargs().nth(n.unsigned_abs() as usize - 1).map(|slot| (&b"(vararg)"[..], slot));
        }
        if let Some((name, reg)) = declared_local((proto, pc), n) {
            return Some((name, frame.base as usize + usize::from(reg)));
        }
        if let (Instr::Call { func, .. }, false) = (proto.code[pc].instr, self.is_hooked) {
            end = end.min(frame.base as usize + usize::from(func));
        }
        let slot = (frame.base as usize).checked_add((n as usize).checked_sub(1)?)?;
        (slot < end).then(|| (&b"(temporary)"[..], slot))
    }
}

/// The name and register of local `n` at an instruction, if the source declares it.
#[inline]
fn declared_local<'a>((proto, pc): (Proto, usize), n: i64) -> Option<(&'a [u8], Reg)> {
    bytecode::local_name(&proto.get_ref().chunk, proto.function(), n.try_into().ok()?, pc)
}

/// The value of the local in a register. The place of a `pairs` loop in its table is no Lua value.
#[inline]
fn shown_local(register: Value) -> Value {
    if register.tag == Tag::Cursor {
        Value::NIL
    } else {
        register.as_cell().map_or(register, |cell| cell.get())
    }
}

impl Machine {
    /// Visits the active calls of `thread` from `level` on, newest first, until `visit` breaks.
    #[inline(always)]
    fn walk_activations<B>(
        &self,
        thread: Thread,
        level: usize,
        mut visit: impl FnMut(Activation) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        // A call gets its name from the frame after it.
        let (mut callee, mut is_hooked) = (None, false);
        self.walk_frames_after(
            thread,
            level,
            #[inline(always)]
            |FrameView { place, role, function, position, is_tail_call, .. }| {
                let caller = match (role, position) {
                    (Role::Operation, _) => return ControlFlow::Continue(()),
                    (Role::Hook, _) => Caller::Hook,
                    (Role::Finalizer, _) => Caller::Finalizer,
                    (_, Some((proto, pc))) => Caller::Instruction(proto, pc),
                    (_, None) => Caller::Unknown,
                };
                if let Some(callee) = callee {
                    visit(Activation { caller, ..callee })?;
                }
                let caller = Caller::Unknown;
                callee = (role == Role::Call).then_some(Activation {
                    place,
                    function,
                    position,
                    is_tail_call,
                    is_hooked,
                    caller,
                });
                is_hooked = role == Role::Hook;
                ControlFlow::Continue(())
            },
        )?;
        callee.map_or(ControlFlow::Continue(()), visit)
    }

    /// The call at `level` of a coroutine's stack, where 0 is the newest.
    pub(crate) fn activation(&self, thread: Thread, level: usize) -> Option<Activation> {
        self.walk_activations(thread, level, ControlFlow::Break).break_value()
    }

    /// The frame of the call at `level`. This costs less than its activation, which needs its caller too.
    #[inline(always)]
    fn frame_at(&self, thread: Thread, level: usize) -> Option<FrameView> {
        let visit = |frame: FrameView| match frame.role {
            Role::Call => ControlFlow::Break(frame),
            _ => ControlFlow::Continue(()),
        };
        self.walk_frames_after(thread, level, visit).break_value()
    }

    /// The instruction that the call at `level` is running, unless that is a host function.
    fn instruction_at(&self, level: usize) -> Option<(Proto, usize)> {
        self.frame_at(self.thread, level)?.position
    }

    /// The active call whose [`Place::id`] is `id`.
    pub(crate) fn find_activation(&self, thread: Thread, id: usize) -> Option<Activation> {
        let mut level = 0;
        let found = self.walk_frames(thread, |frame| {
            if frame.place.id() == id {
                return ControlFlow::Break(());
            }
            level += usize::from(frame.role == Role::Call);
            ControlFlow::Continue(())
        });
        found.break_value().and_then(|()| self.activation(thread, level))
    }

    /// The instruction that is running, unless a host function is.
    pub(crate) fn running_instruction(&self) -> Option<(Proto, usize)> {
        self.instruction_at(0)
    }

    /// The message handler that an error would go to now, if the innermost protected call has one.
    pub(crate) fn message_handler(&self) -> Option<Value> {
        let innermost = self.walk_frames(self.thread, |frame| {
            if frame.catches_errors { ControlFlow::Break(frame.place) } else { ControlFlow::Continue(()) }
        });
        self.read_frame(innermost.break_value()?, |stack, index, _| {
            let Frame { kind, base, .. } = stack.frames[index];
            matches!(
                kind,
                FrameKind::Protected { has_handler: true } | FrameKind::Closing { has_handler: true, .. }
            )
            .then(|| stack.values[base as usize])
        })
    }

    /// Whether the running coroutine is inside more than `limit` protected calls.
    pub(crate) fn has_more_protected_calls_than(&self, limit: usize) -> bool {
        let mut count = 0;
        let walk = self.walk_frames(self.thread, |frame| {
            count += usize::from(frame.catches_errors);
            if count > limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        walk.is_break()
    }

    /// "file:line: " for the call at `level`, or nothing if it has no line.
    pub(crate) fn position_prefix(&self, level: usize) -> Vec<u8> {
        let mut prefix = Vec::new();
        if let Some((proto, pc)) = self.instruction_at(level)
            && let Some(line) = proto.line(pc)
        {
            write_position(proto, line, &mut prefix);
        }
        prefix
    }

    /// The name of the running host function, and whether it was called as a method.
    pub(crate) fn running_function_name(&self) -> Option<(Vec<u8>, bool)> {
        let activation = self.activation(self.thread, 0)?;
        let (name, is_method) = match activation.name() {
            Some(name) => (Some(name.name), name.kind == "method"),
            None => (activation.function.and_then(|function| self.library_name(function)), false),
        };
        Some((name.unwrap_or_else(|| b"?".to_vec()), is_method))
    }

    /// The first value that a hook reports for this call, numbered like a local, and how many there are.
    pub(crate) fn transferred(&self, activation: &Activation) -> (usize, usize) {
        if activation.is_hooked { self.hooks.transfer } else { (0, 0) }
    }

    /// The function that a call runs.
    pub(crate) fn function_of(&mut self, activation: &Activation) -> Value {
        activation.function.unwrap_or_else(|| {
            if let Some(call) = self.native_call(activation.place) {
                self.shared_tier().closure_is_needed(self, call);
            }
            let (stack, index) = self.open_frame(activation.place);
            stack.values[stack.frames[index].func as usize]
        })
    }

    /// The name and value of a call's local `n`, as `debug.getlocal` numbers them. The name lives as
    /// long as the call's function.
    pub(crate) fn local<'a>(&mut self, activation: &Activation, n: i64) -> Option<(&'a [u8], Value)> {
        let (name, value, is_image) = self.read_frame(activation.place, |stack, index, is_image| {
            let (name, slot) = activation.find_local(stack, index, n)?;
            let value = shown_local(stack.values[slot]);
            Some((name, value, is_image(value)))
        })?;
        if is_image {
            // The script gets to hold this object, so it has to exist.
            self.open_frame(activation.place);
            return self.local(activation, n);
        }
        Some((name, value))
    }

    /// [`Machine::local`] for the call at `level`, if the source declares that local and its value is at hand.
    #[inline]
    pub(crate) fn declared_local<'a>(
        &self,
        thread: Thread,
        level: usize,
        n: i64,
    ) -> Option<(&'a [u8], Value)> {
        let frame = self.frame_at(thread, level)?;
        let (name, reg) = declared_local(frame.position?, n)?;
        Some((name, shown_local(self.read_register(&frame, reg)?)))
    }

    /// Changes a call's local `n`, and returns its name. A host function's slots are refused, for
    /// they keep alive what its Rust code is using.
    pub(crate) fn set_local(&mut self, activation: &Activation, n: i64, value: Value) -> Option<Vec<u8>> {
        activation.position?;
        let (stack, index) = self.open_frame(activation.place);
        let (name, slot) = activation.find_local(stack, index, n)?;
        stack.note_change(index);
        match stack.values[slot].as_cell() {
            Some(cell) => self.heap.set_cell(cell, value),
            None => stack.values[slot] = value,
        }
        self.heap.memory.remember(activation.place.thread.into());
        // Compiled code may have cached the cell's value, or be about to return this one.
        self.heap.leave_compiled_code();
        Some(name.to_vec())
    }
}
