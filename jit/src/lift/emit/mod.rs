//! The part of the lifter that emits nodes.
//!
//! It knows how values and objects are laid out and how helpers are called. It looks at neither the
//! heap nor the profile, and makes no guard: what it emits depends only on its arguments.

mod bounded;
mod convention;
pub(super) mod helpers;
pub(super) mod layout;
mod memory;
mod phis;
mod signature;
mod value;

use std::ops::{Deref, DerefMut};

use hashbrown::HashMap;
use moontide_heap::Tag;
use moontide_ir::{Budget, Builder, NodeId};

pub(super) use self::bounded::Bounded;
pub(super) use self::convention::Incoming;
pub(super) use self::memory::{Address, Place, Proofs};
pub(super) use self::phis::Form;
pub(super) use self::signature::{Arguments, Helper, Nullable, RunsLua, Vm};
pub(super) use self::value::{BARE, List, Payload, Val, Vals};

/// The addresses outside the heap that compiled code embeds.
#[derive(Clone, Copy)]
pub(crate) struct Addresses {
    /// What helpers take as their first argument.
    pub vm: usize,
    pub transfer: usize,
    /// The word that a frame's address is compared with, which a pending signal also raises.
    pub stack_limit: usize,
    /// The word that holds the real end of the native stack.
    pub stack_end: usize,
    pub stress_countdown: usize,
    pub allocation_countdown: usize,
    /// The count of instructions for hooks, and its limit, if the code has to keep that.
    pub hook_counter: Option<[usize; 2]>,
}

/// A graph builder that knows Lua's values. It dereferences to the IR's own for plain nodes.
pub(crate) struct Emitter {
    b: Builder,
    pub addresses: Addresses,
    /// Dense ids for alias classes.
    alias_ids: HashMap<u64, u32>,
    /// What the packs of bounded lists hold.
    pack_contents: HashMap<NodeId, Bounded>,
}

impl Deref for Emitter {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.b
    }
}

impl DerefMut for Emitter {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.b
    }
}

/// An integer operand: a node, or a constant.
pub(crate) trait Word: Copy {
    fn node(self, emit: &mut Emitter) -> NodeId;
}

impl Word for NodeId {
    fn node(self, _: &mut Emitter) -> NodeId {
        self
    }
}

macro_rules! constant_words {
    ($($kind:ty),*) => {$(
        impl Word for $kind {
            fn node(self, emit: &mut Emitter) -> NodeId {
                emit.b.int(self as i64)
            }
        }
    )*};
}

constant_words!(i32, i64, u64, usize, Tag);

macro_rules! binary_operations {
    ($($name:ident),*) => {$(
        pub(super) fn $name(&mut self, a: impl Word, b: impl Word) -> NodeId {
            let (a, b) = (self.word(a), self.word(b));
            self.b.$name(a, b)
        }
    )*};
}

impl Emitter {
    pub(super) fn new(addresses: Addresses, budget: Budget) -> Emitter {
        Emitter {
            b: Builder::with_budget(budget),
            addresses,
            alias_ids: HashMap::new(),
            pack_contents: HashMap::new(),
        }
    }

    pub(super) fn into_builder(self) -> Builder {
        self.b
    }

    pub(super) fn word(&mut self, word: impl Word) -> NodeId {
        word.node(self)
    }

    binary_operations!(add, sub, and, or, xor, shl, shr_u, shr_s, eq, ne, lt, le, lt_u, le_u);

    pub(super) fn select(&mut self, condition: NodeId, then: impl Word, otherwise: impl Word) -> NodeId {
        let (then, otherwise) = (self.word(then), self.word(otherwise));
        self.b.select(condition, then, otherwise)
    }

    /// Whether any bit of `mask` is set in `word`.
    pub(super) fn has_bits(&mut self, word: NodeId, mask: impl Word) -> NodeId {
        let masked = self.and(word, mask);
        self.ne(masked, 0)
    }
}
