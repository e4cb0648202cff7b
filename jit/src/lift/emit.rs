//! Shorthands for making nodes whose operands may be plain numbers.

use moontide_heap::{Tag, TagSet};
use moontide_ir::{CallKind, Groups, NodeId, Nodes};

use super::Lifter;
use super::value::Val;

/// An integer operand: a node, or a constant.
pub(super) trait Word: Copy {
    fn node(self, lifter: &mut Lifter<'_>) -> NodeId;
}

impl Word for NodeId {
    fn node(self, _: &mut Lifter<'_>) -> NodeId {
        self
    }
}

macro_rules! constant_words {
    ($($kind:ty),*) => {$(
        impl Word for $kind {
            fn node(self, lifter: &mut Lifter<'_>) -> NodeId {
                lifter.b.int(self as i64)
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

impl Lifter<'_> {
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

    pub(super) fn vm_address(&mut self) -> NodeId {
        self.word(self.jit.vm as usize)
    }

    /// A value as two arguments.
    pub(super) fn halves(&mut self, val: Val) -> [NodeId; 2] {
        [val.tag, self.bits(val)]
    }

    /// Calls a helper that runs no Lua code, and only reads `groups`.
    pub(super) fn query(
        &mut self,
        helper: usize,
        groups: Groups,
        arguments: &[NodeId],
        results: u8,
    ) -> Nodes {
        self.call_helper(helper, (groups, Groups::NONE), arguments, results)
    }

    /// Calls a helper that runs no Lua code. `effects` is the groups that it reads and writes.
    pub(super) fn call_helper(
        &mut self,
        helper: usize,
        effects: (Groups, Groups),
        arguments: &[NodeId],
        results: u8,
    ) -> Nodes {
        let target = self.word(helper);
        self.b.call(CallKind::Runtime, effects, target, arguments, results, None)
    }

    /// [`Lifter::query`] for a helper that returns a Lua value.
    pub(super) fn query_value(&mut self, helper: usize, groups: Groups, arguments: &[NodeId]) -> Val {
        let results = self.query(helper, groups, arguments, 2);
        self.tagged(TagSet::ANY, results[0], results[1])
    }
}
