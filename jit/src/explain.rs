//! Says in a Lua programmer's words why compiled code was left or dropped.
//!
//! An exit knows only its instruction and a [`Reason`]. What really happened shows in that
//! instruction's profile once the interpreter has run it. So the profile is noted when code is
//! compiled, and compared some time after the exit. Until then the log has a more general text.

use moontide_bytecode::{self as bytecode, Instr, Operand, Reg, VariableName};
use moontide_heap::object::SharedCell;
use moontide_heap::watch::Watch;
use moontide_heap::{Proto, Str, TagSet};
use moontide_vm::tier::{FrameView, Machine};

use crate::feedback::{Observation, Types, describe_shape, describe_target};
use crate::history::History;
use crate::log::{Culprit, text};
use crate::reason::Reason;
use crate::unit::{EntryGuess, Exit, Root, Source, Tables};

/// The profile that one compilation relied on.
#[derive(Default)]
pub(crate) struct Expectations {
    params: Vec<TagSet>,
    /// Indexed like [`Tables::sources`].
    instructions: Vec<Observation>,
}

impl Expectations {
    pub(crate) fn new(root: Proto, tables: &Tables) -> Expectations {
        let observe = |source: &Source| Observation::of(source.proto, source.pc);
        Expectations {
            params: History::of(root).params.borrow().clone(),
            instructions: tables.sources.iter().map(observe).collect(),
        }
    }
}

/// A wrong guess, with what was expected.
pub(crate) struct Surprise {
    pub proto: Proto,
    pc: usize,
    reason: Reason,
    expected: Observation,
    params: Vec<TagSet>,
}

impl Surprise {
    pub(crate) fn new(tables: &Tables, expectations: &Expectations, source: u32, reason: Reason) -> Surprise {
        let Source { proto, pc, .. } = tables.sources[source as usize];
        let expected = expectations.instructions[source as usize].clone();
        Surprise { proto, pc, reason, expected, params: expectations.params.clone() }
    }

    /// What can be said from the instruction alone.
    pub(crate) fn outline(&self) -> String {
        let named = match self.reason {
            Reason::Type => self.value().map(|value| format!("{value} had another type than before")),
            Reason::Shape | Reason::Slot => {
                self.object().map(|table| format!("{table} had other fields than before"))
            }
            Reason::Metatable => {
                self.object().map(|table| format!("the metatable of {table} had to be asked"))
            }
            Reason::Bounds if matches!(self.instr(), Instr::ForInCall { .. }) => {
                self.object().map(|table| format!("{table} had a hole, or held another type than before"))
            }
            Reason::Bounds => self.object().map(|table| format!("an index was outside the array {table}")),
            Reason::ArrayKind => self.object().map(|table| format!("{table} held another type than before")),
            Reason::Target => {
                self.callee().map(|callee| format!("{callee} was another function than before"))
            }
            Reason::Count => self.callee().map(|callee| format!("{callee} changed its number of results")),
            Reason::Changed => self.value().map(|value| format!("{value} looked constant, and was changed")),
            Reason::Hoisted => Some("the loop met a case that it was not compiled for".into()),
            _ => None,
        };
        named.unwrap_or_else(|| self.reason.to_string())
    }

    /// What the profile has learned since the compilation, if it explains the exit.
    pub(crate) fn finding(&self, vm: &mut Machine) -> Option<String> {
        vm.heap.make_profiles_current();
        let now = Observation::of(self.proto, self.pc);
        match self.reason {
            Reason::Arguments => self.new_argument(),
            Reason::Shape => self.new_shape(vm, &now),
            Reason::Target => self.new_target(vm, &now),
            Reason::Type | Reason::ArrayKind | Reason::Count => {
                let elements = || format!("an element of {}", self.object().unwrap_or("an array".into()));
                self.new_operand(&now)
                    .or_else(|| change(&self.value()?, self.expected.seen, now.seen))
                    .or_else(|| change(&elements(), self.expected.elements, now.elements))
            }
            _ => None,
        }
    }

    fn new_argument(&self) -> Option<String> {
        let (proto, now) = (self.proto, History::of(self.proto).params.borrow());
        self.params.iter().zip(now.iter()).zip(1..).find_map(|((&before, &now), number)| {
            let name = bytecode::local_name(&proto.chunk, proto.function(), number, 0);
            let name = name.map_or_else(|| number.to_string(), |(name, _)| format!("`{}`", text(name)));
            change(&format!("argument {name}"), before, now)
        })
    }

    fn new_operand(&self, now: &Observation) -> Option<String> {
        let (_, _, lhs, rhs) = self.instr().binary()?;
        [lhs, rhs].into_iter().enumerate().find_map(|(side, operand)| {
            let Operand::Reg(reg) = operand else { return None };
            // Operands are recorded only once they differ from the result.
            let tags = |observation: &Observation| {
                Some(observation.operands[side]).filter(|tags| !tags.is_empty()).unwrap_or(observation.seen)
            };
            change(&self.register(reg).unwrap_or("an operand".into()), tags(&self.expected), tags(now))
        })
    }

    fn new_shape(&self, vm: &Machine, now: &Observation) -> Option<String> {
        let table = self.object().unwrap_or("a table".into());
        let Some(shapes) = &now.shapes else {
            return Some(format!(
                "{table} was one of many kinds of table, with different fields or metatables"
            ));
        };
        let (old, new) = old_and_new(self.expected.shapes.as_ref()?, shapes)?;
        let [old_keys, new_keys] = [old, new].map(|shape| vm.heap.shape(shape).keys());
        let only_in = |keys: &[Str], other: &[Str]| {
            Some(text(keys.iter().find(|key| !other.contains(key))?.as_bytes()))
        };
        let [old, new] = [old, new].map(|shape| describe_shape(vm, shape));
        Some(match (only_in(old_keys, new_keys), only_in(new_keys, old_keys)) {
            _ if old != new => format!("{table} was {old}, then {new}"),
            (_, Some(key)) => format!("{table} had no field `{key}`, then had one"),
            (Some(key), _) => format!("{table} had a field `{key}`, then had none"),
            _ if old_keys != new_keys => format!("{table} got its fields in another order than before"),
            _ => format!("{table} had the same fields as before, but another metatable or constructor"),
        })
    }

    fn new_target(&self, vm: &mut Machine, now: &Observation) -> Option<String> {
        let callee = self.callee().unwrap_or("the function called".into());
        let Some(targets) = &now.targets else { return Some(format!("{callee} was one of many functions")) };
        let (old, new) = old_and_new(self.expected.targets.as_ref()?, targets)?;
        Some(format!("{callee} was {}, then {}", describe_target(vm, old), describe_target(vm, new)))
    }

    fn instr(&self) -> Instr {
        self.proto.code[self.pc].instr
    }

    fn register(&self, reg: Reg) -> Option<String> {
        let (chunk, function) = (&self.proto.chunk, self.proto.function());
        let named = |pc, reg| phrase(bytecode::describe_register(chunk, function, pc, reg)?);
        named(self.pc, reg).or_else(|| {
            let pc = (0..self.pc).rfind(|&pc| function.access(pc).writes.contains(reg))?;
            let (Instr::GetIndex { object, .. } | Instr::GetItem { object, .. }) = function.code[pc] else {
                return None;
            };
            Some(format!("an element of {}", named(pc, object)?))
        })
    }

    fn upvalue(&self, upvalue: u8) -> Option<String> {
        phrase(bytecode::describe_upvalue(&self.proto.chunk, self.proto.function(), upvalue))
    }

    fn callee(&self) -> Option<String> {
        phrase(bytecode::describe_callee(&self.proto.chunk, self.proto.function(), self.pc)?)
    }

    /// The table that the instruction looks into.
    fn object(&self) -> Option<String> {
        match self.instr() {
            Instr::GetUpField { upvalue, .. } | Instr::SetUpField { upvalue, .. } => self.upvalue(upvalue),
            Instr::Len { src, .. } => self.register(src),
            // It is the argument of the call, such as `ipairs(t)`, that made the loop's iterator.
            Instr::ForInCall { base, .. } => {
                let function = self.proto.function();
                let pc = (0..self.pc).rfind(|&pc| function.access(pc).writes.contains(base))?;
                let Instr::Call { func, args: 1, .. } = function.code[pc] else { return None };
                phrase(bytecode::describe_register(&self.proto.chunk, function, pc, func + 1)?)
            }
            instr => self.register(instr.indexed_register()?),
        }
    }

    /// The value whose type the instruction's profile records.
    fn value(&self) -> Option<String> {
        let instr = self.instr();
        if let Some(key) = instr.key() {
            let kind = if self.object().as_deref() == Some("`_ENV`") { "global" } else { "field" };
            return Some(format!(
                "{kind} `{}`",
                text(self.proto.constants[key as usize].as_str()?.as_bytes())
            ));
        }
        match instr {
            Instr::GetUpvalue { upvalue, .. } | Instr::SetUpvalue { upvalue, .. } => self.upvalue(upvalue),
            Instr::GetCell { cell: reg, .. }
            | Instr::SetCell { cell: reg, .. }
            | Instr::Neg { src: reg, .. }
            | Instr::BNot { src: reg, .. } => self.register(reg),
            Instr::GetIndex { .. }
            | Instr::SetIndex { .. }
            | Instr::GetItem { .. }
            | Instr::SetItem { .. } => {
                Some(format!("an element of {}", self.object().unwrap_or("a table".into())))
            }
            Instr::Call { .. } | Instr::TailCall { .. } => Some(format!("the result of {}", self.callee()?)),
            Instr::ForInCall { .. } => Some("a value of the `for` loop".into()),
            Instr::ForPrep { .. } => Some("the start or step of the loop".into()),
            Instr::Concat { .. } => Some("an operand of `..`".into()),
            _ => instr.comparison().map(|_| "a compared value".into()),
        }
    }
}

/// "`x`" or "field `x`", unless the name says nothing.
fn phrase(VariableName { kind, name }: VariableName) -> Option<String> {
    match (kind, &name[..]) {
        ("constant" | "for iterator", _) | (_, b"?" | b"integer index") => None,
        ("local" | "upvalue", _) => Some(format!("`{}`", text(&name))),
        _ => Some(format!("{kind} `{}`", text(&name))),
    }
}

fn change(what: &str, before: TagSet, now: TagSet) -> Option<String> {
    let (old, new) = (Types(before).to_string(), Types(now.without(before)).to_string());
    (!old.is_empty() && !new.is_empty() && old != new).then(|| format!("{what} was {old}, then {new}"))
}

/// One of `now` that was known before, and one that was not. Only those in `now` are sure to exist.
fn old_and_new<T: Copy + PartialEq>(before: &[T], now: &[T]) -> Option<(T, T)> {
    let find = |is_old| now.iter().copied().find(|item| before.contains(item) == is_old);
    find(true).zip(find(false))
}

/// Why the code of a loop could not be entered, if `exit` is from its entry.
pub(crate) fn describe_entry(root: Root, exit: &Exit) -> Option<String> {
    let proto = root.proto;
    let header = History::of(proto).structure(proto).loops[root.loop_index()?].header;
    let name = |reg| {
        let name = bytecode::describe_register(&proto.chunk, proto.function(), header, reg);
        // The hidden variables of a `for` have names in parentheses.
        let name = name.filter(|name| !name.name.starts_with(b"(")).and_then(phrase);
        name.unwrap_or("its counter or iterator".into())
    };
    let guess = match exit.entry_guess {
        Some(EntryGuess::Type(reg, tag)) => {
            format!("{} as {}, then met another type", name(reg), Types(TagSet::of(tag)))
        }
        Some(EntryGuess::Identity(reg)) => format!("one {}, then met another", name(reg)),
        None if exit.reason == Reason::Entry => "one closure of its function, then met another".into(),
        None => return None,
    };
    Some(format!("the loop was compiled for {guess}"))
}

/// The instruction that fired `watch`, given the stack just afterwards. None if no instruction there can have.
pub(crate) fn find_culprit(watch: Watch, frames: &[FrameView]) -> Option<Culprit> {
    let (proto, pc) = frames.iter().find_map(|frame| frame.position)?;
    let is_in_host_function = frames[0].position.is_none();
    let may_have_fired = |&pc: &usize| match (proto.code[pc].instr, watch) {
        (Instr::Call { .. } | Instr::TailCall { .. }, _) => is_in_host_function,
        (Instr::SetUpvalue { .. } | Instr::SetCell { .. }, _) => matches!(watch, Watch::Cell(_)),
        (Instr::Closure { .. }, _) => matches!(watch, Watch::Capture(..)),
        (
            _,
            Watch::Cell(_)
            | Watch::Capture(..)
            | Watch::Upvalues(_)
            | Watch::Metatable(_)
            | Watch::Everything,
        ) => false,
        (Instr::SetField { key, .. } | Instr::SetUpField { key, .. }, Watch::Field(_, field)) => {
            proto.constants[key as usize].as_str() == Some(field)
        }
        (instr, _) => {
            matches!(instr, Instr::SetField { .. } | Instr::SetUpField { .. } | Instr::SetIndex { .. })
        }
    };
    // After a slow path, and after compiled code has left, the frame is already at the next instruction.
    let pc = [pc, pc.saturating_sub(1)].into_iter().find(may_have_fired)?;
    Some(Culprit::new(proto, pc))
}

/// The assignment in newly lifted code that fired `watch`. Compiled code does not report its assignments,
/// so lifting one ends the variable's time as a constant.
pub(crate) fn find_lifted_culprit(watch: Watch, tables: &Tables) -> Option<Culprit> {
    let assigns = |&&Source { proto, pc, .. }: &&Source| match (proto.code[pc].instr, watch) {
        (Instr::SetUpvalue { upvalue, .. }, Watch::Cell(cell)) => {
            proto.shared_cells[usize::from(upvalue)].get() == SharedCell::Same(cell)
        }
        (Instr::SetField { key, .. } | Instr::SetUpField { key, .. }, Watch::Field(_, field)) => {
            proto.constants[key as usize].as_str() == Some(field)
        }
        _ => false,
    };
    tables.sources.iter().find(assigns).map(|source| Culprit::new(source.proto, source.pc))
}

/// Why code that was lifted from `tables` was dropped.
pub(crate) fn describe_change(watch: Watch, tables: &Tables) -> String {
    match watch {
        Watch::Cell(cell) => {
            let name = tables.sources.iter().find_map(|&Source { proto, .. }| {
                let index =
                    proto.shared_cells.iter().position(|shared| shared.get() == SharedCell::Same(cell))?;
                phrase(bytecode::describe_upvalue(&proto.chunk, proto.function(), index as u8))
            });
            format!("{} looked constant, and was assigned", name.unwrap_or("a local variable".into()))
        }
        Watch::Field(_, key) => format!("`{}` looked constant, and was assigned", text(key.as_bytes())),
        Watch::Entries(_) => "a module, a class or the globals grew".into(),
        Watch::Metatable(_) => "a module or a class got another metatable".into(),
        Watch::Delegate(_) => "a metatable was changed after it had been set".into(),
        Watch::Capture(..) => "a function was created again, with other variables around it".into(),
        Watch::Upvalues(_) => "`debug.upvaluejoin` gave a function another variable".into(),
        Watch::Unused(event) => format!("`{}` was first used", event.name()),
        Watch::Everything => "the `debug` library changed something that all code relies on".into(),
    }
}
