//! Raising errors, and the messages of the VM's own.

use moontide_bytecode::{self as bytecode, Instr, Operand, Reg, VariableName};
use moontide_heap::memory::OutOfMemory;
use moontide_heap::names::Event;
use moontide_heap::object::Proto;
use moontide_heap::value::{Tag, Value};

use crate::machine::Machine;

/// Control is leaving the running function abnormally. Rust code that gets one must pass it on;
/// to catch errors, use [`Vm::protected_call`](crate::Vm::protected_call).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Throw {
    /// The VM holds the error's value.
    Error,
    OutOfMemory,
    Yield,
}

pub type Result<T> = std::result::Result<T, Throw>;

impl From<OutOfMemory> for Throw {
    fn from(_: OutOfMemory) -> Throw {
        Throw::OutOfMemory
    }
}

/// Which operand of the running instruction an error is about.
#[derive(Clone, Copy)]
pub(crate) enum Culprit {
    /// The object that is indexed, or else the operand at this position.
    Operand(u8),
    Callee,
    /// A value that the instruction reached through a metatable.
    Indirect,
}

fn operand_register(instr: Instr, position: u8) -> Option<Reg> {
    if let Some((_, _, lhs, rhs)) = instr.binary() {
        return if let Operand::Reg(reg) = if position == 0 { lhs } else { rhs } { Some(reg) } else { None };
    }
    match instr {
        Instr::Neg { src, .. } | Instr::BNot { src, .. } | Instr::Len { src, .. } => Some(src),
        Instr::Concat { first, .. } => Some(first + position),
        _ => instr.indexed_register(),
    }
}

fn name_of(proto: Proto, pc: usize, culprit: Culprit) -> Option<VariableName> {
    let (chunk, function) = (&*proto.chunk, proto.function());
    match (culprit, function.code[pc]) {
        (Culprit::Indirect, _) => None,
        (Culprit::Callee, _) => bytecode::describe_callee(chunk, function, pc),
        (_, Instr::GetUpField { upvalue, .. } | Instr::SetUpField { upvalue, .. }) => {
            Some(bytecode::describe_upvalue(chunk, function, upvalue))
        }
        (Culprit::Operand(position), instr) => {
            bytecode::describe_register(chunk, function, pc, operand_register(instr, position)?)
        }
    }
}

/// Appends "file:line: ".
pub(crate) fn write_position(proto: Proto, line: u32, message: &mut Vec<u8>) {
    message.reserve(80);
    for part in [&proto.short_source(), &b":"[..], itoa::Buffer::new().format(line).as_bytes(), b": "] {
        message.extend_from_slice(part);
    }
}

impl Machine {
    /// Raises `value` as an error.
    #[cold]
    pub(crate) fn throw(&mut self, value: impl Into<Value>) -> Throw {
        self.error = value.into();
        self.rethrown = None;
        Throw::Error
    }

    /// Raises `message`, after the position of the function at `level` of the stack.
    #[cold]
    pub(crate) fn error_at(&mut self, level: usize, message: impl AsRef<[u8]>) -> Throw {
        let position = self.position_prefix(level);
        self.heap
            .join_strings(&[&position, message.as_ref()])
            .map_or(Throw::OutOfMemory, |message| self.throw(message))
    }

    /// Raises `message`, after the position of the running function if that is written in Lua.
    #[cold]
    pub(crate) fn runtime_error(&mut self, message: impl AsRef<[u8]>) -> Throw {
        self.error_in(self.running_instruction(), &[message.as_ref()])
    }

    /// What `error` makes of a message when the instruction at `pc` calls it. `None` if memory runs out.
    pub fn message_at(&mut self, proto: Proto, pc: usize, message: &[u8]) -> Option<moontide_heap::Str> {
        let mut text = std::mem::take(&mut self.scratch);
        text.clear();
        proto.line(pc).into_iter().for_each(|line| write_position(proto, line, &mut text));
        let string = self.heap.join_strings(&[&text, message]).ok();
        self.scratch = text;
        string
    }

    /// Raises the `parts` of a message, after the position of `instruction` if there is one.
    fn error_in(&mut self, instruction: Option<(Proto, usize)>, parts: &[&[u8]]) -> Throw {
        let mut message = Vec::with_capacity(128);
        match instruction.map(|(proto, pc)| (proto, proto.line(pc))) {
            Some((proto, Some(line))) => write_position(proto, line, &mut message),
            Some((_, None)) => message.extend_from_slice(b"?:-1: "),
            None => {}
        }
        parts.iter().for_each(|part| message.extend_from_slice(part));
        self.heap.new_string(&message).map_or(Throw::OutOfMemory, |message| self.throw(message))
    }

    /// The type's name for messages: the metatable's `__name`, if it has one.
    pub(crate) fn shown_type(&self, value: Value) -> &[u8] {
        self.custom_type_name(value).map_or(value.type_name().as_bytes(), |name| name.as_bytes())
    }

    /// The `__name` of a table or a userdata.
    #[inline]
    pub(crate) fn custom_type_name(&self, value: Value) -> Option<moontide_heap::Str> {
        matches!(value.tag, Tag::Table | Tag::Userdata)
            .then(|| self.heap.metamethod(value, Event::Name))?
            .as_str()
    }

    /// Raises `before`, the culprit's name in brackets if it has one, and `after`.
    #[cold]
    pub(crate) fn error_about(&mut self, culprit: Culprit, before: impl AsRef<[u8]>, after: &str) -> Throw {
        let (instruction, before, after) = (self.running_instruction(), before.as_ref(), after.as_bytes());
        match instruction.and_then(|(proto, pc)| name_of(proto, pc, culprit)) {
            Some(VariableName { kind, name }) => {
                self.error_in(instruction, &[before, b" (", kind.as_bytes(), b" '", &name, b"')", after])
            }
            None => self.error_in(instruction, &[before, after]),
        }
    }

    #[cold]
    pub(crate) fn type_error(&mut self, operation: &str, value: Value, culprit: Culprit) -> Throw {
        let before =
            [b"attempt to ", operation.as_bytes(), b" a ", self.shown_type(value), b" value"].concat();
        self.error_about(culprit, before, "")
    }
}
