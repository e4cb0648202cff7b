//! Looking at active calls, for `debug` and for error messages.
//!
//! Compiled frames are saved as interpreter frames when they are first looked at, so that they
//! answer alike and changes to their locals take effect.

#![forbid(unsafe_code)]

mod traceback;

use moontide_bytecode::{self as bytecode, Instr, VariableName};
use moontide_heap::object::{Frame, FrameKind, Proto, Role, Stack, Thread};
use moontide_heap::value::{Tag, Value};
use smallvec::SmallVec;

use crate::interpreter::Continuation;
use crate::vm::Vm;

/// Where an active call is kept. Valid until a call starts or ends.
#[derive(Clone, Copy)]
struct Location {
    thread: Thread,
    segment: Option<usize>,
    index: usize,
}

/// An active call.
#[derive(Clone, Copy)]
pub struct Activation {
    location: Location,
    pub function: Value,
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
    pub fn name(&self) -> Option<VariableName> {
        match self.caller {
            _ if self.is_tail_call => None,
            Caller::Unknown => None,
            Caller::Instruction(proto, pc) => bytecode::describe_callee(&proto.chunk, proto.function(), pc),
            Caller::Hook => Some(VariableName { kind: "hook", name: b"?".to_vec() }),
            Caller::Finalizer => Some(VariableName { kind: "metamethod", name: b"__gc".to_vec() }),
        }
    }

    pub fn line(&self) -> Option<u32> {
        self.position.and_then(|(proto, pc)| proto.line(pc))
    }
}

impl Vm {
    fn stack_at(&mut self, location: Location) -> &mut Stack {
        match location.segment {
            Some(segment) => self.save_segment(segment),
            None => self.stack_of(location.thread),
        }
    }

    /// Visits the frames of `thread`, newest first, for as long as `visit` returns true.
    fn walk_frames(&mut self, thread: Thread, mut visit: impl FnMut(&Stack, Location) -> bool) {
        for index in (0..self.stack_of(thread).frames.len()).rev() {
            let frame = self.stack_of(thread).frames[index];
            let segment = (frame.kind == FrameKind::Compiled).then_some(frame.extra as usize);
            let stack = self.stack_at(Location { thread, segment, index });
            let indices = if segment.is_some() { 0..stack.frames.len() } else { index..index + 1 };
            if !indices.rev().all(|index| visit(stack, Location { thread, segment, index })) {
                return;
            }
        }
    }

    /// The newest `limit` active calls of `thread`, newest first. Without `with_names` the last
    /// one's name is unknown, and its caller is left alone.
    fn activations(&mut self, thread: Thread, limit: usize, with_names: bool) -> SmallVec<[Activation; 3]> {
        let mut found = SmallVec::<[Activation; 3]>::new();
        let (mut needs_caller, mut is_hooked) = (false, false);
        self.walk_frames(thread, |stack, location| {
            let frame = &stack.frames[location.index];
            let position = (frame.kind == FrameKind::Lua).then(|| {
                let proto = stack.closure(frame).proto;
                (proto, proto.pc_of(frame.pc).saturating_sub(1))
            });
            let caller = match (frame.role, position) {
                (Role::Operation, _) => return true,
                (Role::Hook, _) => Caller::Hook,
                (Role::Finalizer, _) => Caller::Finalizer,
                (_, Some((proto, pc))) => Caller::Instruction(proto, pc),
                (_, None) => Caller::Unknown,
            };
            if let Some(callee) = found.last_mut().filter(|_| needs_caller) {
                callee.caller = caller;
            }
            needs_caller = frame.role == Role::Call && found.len() < limit;
            if needs_caller {
                let (function, is_tail_call) = (stack.values[frame.func as usize], frame.is_tail_call);
                found.push(Activation {
                    location,
                    function,
                    position,
                    is_tail_call,
                    is_hooked,
                    caller: Caller::Unknown,
                });
            }
            is_hooked = frame.role == Role::Hook;
            found.len() < limit || needs_caller && with_names
        });
        found
    }

    /// The call at `level` of a coroutine's stack, where 0 is the newest.
    pub(crate) fn activation(&mut self, thread: Thread, level: usize) -> Option<Activation> {
        self.activations(thread, level.saturating_add(1), true).get(level).copied()
    }

    /// The instruction that is running, unless a host function is.
    pub(crate) fn running_instruction(&mut self) -> Option<(Proto, usize)> {
        self.activations(self.thread, 1, false).first()?.position
    }

    /// The message handler that an error would go to now, if the innermost protected call has one.
    pub(crate) fn message_handler(&mut self) -> Option<Value> {
        let has_handler = |frame: &Frame| {
            matches!(
                frame.continuation,
                Continuation::Protected { has_handler: true } | Continuation::Closing { has_handler: true }
            )
        };
        // `xpcall` is never inlined, so without one the compiled frames can be left alone.
        self.stack.frames.iter().rposition(has_handler)?;
        let mut handler = None;
        self.walk_frames(self.thread, |stack, location| {
            let frame = &stack.frames[location.index];
            handler = has_handler(frame).then(|| stack.values[frame.base as usize]);
            !frame.catches_errors()
        });
        handler
    }

    /// Whether the running coroutine is inside more than `limit` protected calls.
    pub(crate) fn has_more_protected_calls_than(&mut self, limit: usize) -> bool {
        let mut count = 0;
        self.walk_frames(self.thread, |stack, location| {
            count += usize::from(stack.frames[location.index].catches_errors());
            count <= limit
        });
        count > limit
    }

    /// "file:line: " for the call at `level`, or nothing if it has no line.
    pub(crate) fn position_prefix(&mut self, level: usize) -> Vec<u8> {
        let activation = self.activations(self.thread, level.saturating_add(1), false).get(level).copied();
        match activation.and_then(|activation| activation.position.zip(activation.line())) {
            Some(((proto, _), line)) => {
                [&proto.short_source(), &b":"[..], itoa::Buffer::new().format(line).as_bytes(), b": "]
                    .concat()
            }
            None => Vec::new(),
        }
    }

    /// The name of the running host function, and whether it was called as a method.
    pub(crate) fn running_function_name(&mut self) -> (Vec<u8>, bool) {
        let Some(activation) = self.activation(self.thread, 0) else { return (b"?".to_vec(), false) };
        let (name, is_method) = match activation.name() {
            Some(name) => (Some(name.name), name.kind == "method"),
            None => (self.library_name(activation.function), false),
        };
        (name.unwrap_or_else(|| b"?".to_vec()), is_method)
    }

    /// The first value that a hook reports for this call, numbered like a local, and how many there are.
    pub(crate) fn transferred(&self, activation: &Activation) -> (usize, usize) {
        if activation.is_hooked { self.hooks.transfer } else { (0, 0) }
    }

    /// The name and slot of local `n`, where negative numbers are the varargs.
    fn find_local(&mut self, activation: &Activation, n: i64) -> Option<(Vec<u8>, usize)> {
        let stack = self.stack_at(activation.location);
        let frame: Frame = stack.frames[activation.location.index];
        let mut end =
            stack.frames.get(activation.location.index + 1).map_or(stack.top, |callee| callee.func as usize);
        let Some((proto, pc)) = activation.position else {
            let slot = (frame.base as usize).checked_add(usize::try_from(n).ok()?.checked_sub(1)?)?;
            return (slot < end).then(|| (b"(C temporary)".to_vec(), slot));
        };
        if n < 0 {
            return frame
                .varargs()
                .nth(n.unsigned_abs() as usize - 1)
                .map(|slot| (b"(vararg)".to_vec(), slot));
        }
        if let Some((name, reg)) = bytecode::local_name(&proto.chunk, proto.function(), n as usize, pc) {
            return Some((name.to_vec(), frame.base as usize + usize::from(reg)));
        }
        if let (Instr::Call { func, .. }, false) = (proto.code[pc].instr, activation.is_hooked) {
            end = end.min(frame.base as usize + usize::from(func));
        }
        let slot = (frame.base as usize).checked_add((n as usize).checked_sub(1)?)?;
        (slot < end).then(|| (b"(temporary)".to_vec(), slot))
    }

    /// The name and value of a call's local `n`, as `debug.getlocal` numbers them.
    pub fn local(&mut self, activation: &Activation, n: i64) -> Option<(Vec<u8>, Value)> {
        let (name, slot) = self.find_local(activation, n)?;
        let value = self.stack_at(activation.location).values[slot];
        let shown = match value.as_cell() {
            Some(cell) => cell.get(),
            // The place of a `pairs` loop in its table is no Lua value.
            None if value.tag == Tag::Cursor => Value::NIL,
            None => value,
        };
        Some((name, shown))
    }

    /// Changes a call's local `n`, and returns its name. A host function's slots are refused, for
    /// they keep alive what its Rust code is using.
    pub(crate) fn set_local(&mut self, activation: &Activation, n: i64, value: Value) -> Option<Vec<u8>> {
        let (name, slot) = self.find_local(activation, n).filter(|_| activation.position.is_some())?;
        let register = &mut self.stack_at(activation.location).values[slot];
        match register.as_cell() {
            Some(cell) => self.heap.set_cell(cell, value),
            None => *register = value,
        }
        self.heap.memory.remember(activation.location.thread.into());
        // Compiled code may have cached the cell's value, or be about to return this one.
        self.heap.leave_compiled_code();
        Some(name)
    }
}
