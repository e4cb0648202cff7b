//! The strings that the VM itself needs, made once.

use std::ops::Index;

use moontide_bytecode::number::ArithOp;

use crate::memory::{Header, Memory};
use crate::object::{Interner, Str};
use crate::value::{Tag, Value};

macro_rules! events {
    ($($event:ident = $name:literal,)*) => {
        /// A field of a metatable that the VM or the library gives a meaning.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Event { $($event,)* }

        impl Event {
            pub const ALL: &[Event] = &[$(Event::$event,)*];
        }

        const EVENT_NAMES: &[&str] = &[$($name,)*];
    };
}

events! {
    Index = "__index", NewIndex = "__newindex", Call = "__call", Len = "__len", Concat = "__concat",
    Eq = "__eq", Lt = "__lt", Le = "__le",
    Add = "__add", Sub = "__sub", Mul = "__mul", Mod = "__mod", Pow = "__pow", Div = "__div", IDiv = "__idiv",
    BAnd = "__band", BOr = "__bor", BXor = "__bxor", Shl = "__shl", Shr = "__shr", Neg = "__unm", BNot = "__bnot",
    Close = "__close", Gc = "__gc", Mode = "__mode",
    Metatable = "__metatable", Name = "__name", Pairs = "__pairs", ToString = "__tostring",
}

impl Event {
    /// Such as `__index`.
    pub fn name(self) -> &'static str {
        EVENT_NAMES[self as usize]
    }
}

impl From<ArithOp> for Event {
    fn from(op: ArithOp) -> Event {
        match op {
            ArithOp::Add => Event::Add,
            ArithOp::Sub => Event::Sub,
            ArithOp::Mul => Event::Mul,
            ArithOp::Mod => Event::Mod,
            ArithOp::Pow => Event::Pow,
            ArithOp::Div => Event::Div,
            ArithOp::IDiv => Event::IDiv,
            ArithOp::BAnd => Event::BAnd,
            ArithOp::BOr => Event::BOr,
            ArithOp::BXor => Event::BXor,
            ArithOp::Shl => Event::Shl,
            ArithOp::Shr => Event::Shr,
            ArithOp::Neg => Event::Neg,
            ArithOp::BNot => Event::BNot,
        }
    }
}

/// Strings that are never collected. Indexing by an [`Event`] gives its name.
pub struct Names {
    events: [Str; EVENT_NAMES.len()],
    types: [Str; 16],
    bytes: [Str; 256],
    pub out_of_memory: Str,
    /// The registry's key for the loaded modules.
    pub loaded: Str,
}

impl Names {
    pub(crate) fn new(interner: &mut Interner, memory: &mut Memory) -> Names {
        let bytes = std::array::from_fn(|byte| interner.single_byte(memory, byte as u8));
        let mut intern = |bytes: &[u8]| interner.intern(memory, bytes);
        let names = Names {
            events: std::array::from_fn(|event| {
                let name = intern(EVENT_NAMES[event].as_bytes());
                Value::from(name).header().inspect(|header| header.set(Header::UNUSED_EVENT));
                name
            }),
            types: std::array::from_fn(|tag| intern(Tag::from_bits(tag as u64).type_name().as_bytes())),
            bytes,
            out_of_memory: intern(b"not enough memory"),
            loaded: intern(b"_LOADED"),
        };
        names.all().for_each(|name| memory.make_permanent(name.into()));
        names
    }

    /// The string of one byte.
    #[inline(always)]
    pub fn byte(&self, byte: u8) -> Str {
        self.bytes[usize::from(byte)]
    }

    /// The strings of one byte, by that byte.
    pub fn bytes(&self) -> &[Str; 256] {
        &self.bytes
    }

    /// What `type` answers, by tag.
    pub fn types(&self) -> &[Str; 16] {
        &self.types
    }

    pub fn all(&self) -> impl Iterator<Item = Str> {
        self.events
            .iter()
            .chain(&self.types)
            .chain(&self.bytes)
            .chain([&self.out_of_memory, &self.loaded])
            .copied()
    }
}

impl Index<Event> for Names {
    type Output = Str;

    #[inline(always)]
    fn index(&self, event: Event) -> &Str {
        &self.events[event as usize]
    }
}
