//! The eight bytes of profile beside each instruction.

use std::cell::Cell;

use crate::value::{Tag, TagSet};

/// What one instruction has seen. All instructions record tags. What else they record depends on
/// their kind, and each kind has a view of the same two words: [`Branch`], [`BackEdge`], [`Operands`],
/// [`Indexing`], or the number of a larger [site](Feedback::site).
#[derive(Default)]
#[repr(C)]
pub struct Feedback {
    /// Tags of the result, or of the value that is stored. For a comparison, those of the operands,
    /// and `Closure` once it has called a metamethod. For `ForPrep`, those of start and step; for
    /// `ForLoop`, of the limit.
    seen: Cell<TagSet>,
    /// What `seen` held when it was last aged.
    earlier: Cell<TagSet>,
    words: [Cell<u16>; 2],
}

impl Feedback {
    pub(crate) fn for_site(index: usize) -> Feedback {
        Feedback { words: [index as u16, (index >> 16) as u16].map(Cell::new), ..Feedback::default() }
    }

    pub(crate) fn for_back_edge(countdown: u16) -> Feedback {
        let feedback = Feedback::default();
        feedback.back_edge().set_countdown(countdown);
        feedback
    }

    #[inline(always)]
    pub fn see(&self, tag: Tag) {
        self.seen.set(self.seen.get().with(tag));
    }

    /// The tags seen since the profile was aged or, if there were none, before.
    pub fn seen(&self) -> TagSet {
        if self.seen.get().is_empty() { self.earlier.get() } else { self.seen.get() }
    }

    pub(super) fn age(&self) {
        self.earlier.set(self.seen());
        self.seen.set(TagSet::EMPTY);
    }

    /// For a field access or a call: its index among the function's sites of that kind.
    #[inline(always)]
    pub fn site(&self) -> usize {
        usize::from(self.words[0].get()) | usize::from(self.words[1].get()) << 16
    }

    /// For a conditional jump or a `ForPrep`.
    #[inline(always)]
    pub fn branch(&self) -> Branch<'_> {
        Branch { taken: &self.words[0], not_taken: &self.words[1] }
    }

    /// For a `Loop` or a `ForLoop`.
    #[inline(always)]
    pub fn back_edge(&self) -> BackEdge<'_> {
        BackEdge { countdown: &self.words[0], iterations: &self.words[1] }
    }

    /// For arithmetic, `#` and `..`.
    #[inline(always)]
    pub fn operands(&self) -> Operands<'_> {
        Operands { lhs: &self.words[0], rhs: &self.words[1] }
    }

    /// For a load or a store whose key is not a constant string.
    #[inline(always)]
    pub fn indexing(&self) -> Indexing<'_> {
        Indexing { kinds: &self.words[0], uses: &self.words[1] }
    }
}

#[inline(always)]
fn increment(count: &Cell<u16>) {
    count.set(count.get().saturating_add(1));
}

/// What has happened once still has.
fn halve(count: &Cell<u16>) {
    count.set(count.get().div_ceil(2));
}

#[inline(always)]
fn include(set: &Cell<u16>, members: u16) {
    set.set(set.get() | members);
}

#[derive(Clone, Copy)]
pub struct Branch<'a> {
    taken: &'a Cell<u16>,
    not_taken: &'a Cell<u16>,
}

impl Branch<'_> {
    #[inline(always)]
    pub fn count(self, is_taken: bool) {
        increment(if is_taken { self.taken } else { self.not_taken });
    }

    pub(super) fn halve(self) {
        halve(self.taken);
        halve(self.not_taken);
    }

    /// How often the jump was taken, and how often not. Both saturate.
    pub fn counts(self) -> (u16, u16) {
        (self.taken.get(), self.not_taken.get())
    }
}

#[derive(Clone, Copy)]
pub struct BackEdge<'a> {
    countdown: &'a Cell<u16>,
    iterations: &'a Cell<u16>,
}

impl BackEdge<'_> {
    /// Counts an iteration, and returns whether it is time to ask the higher tier.
    #[inline(always)]
    pub fn count(self) -> bool {
        increment(self.iterations);
        self.countdown.set(self.countdown.get().wrapping_sub(1));
        self.countdown.get() == 0
    }

    pub(super) fn halve(self) {
        halve(self.iterations);
    }

    /// How often it was taken. This saturates.
    pub fn iterations(self) -> u16 {
        self.iterations.get()
    }

    /// Has the higher tier asked again after this many iterations.
    pub fn set_countdown(self, iterations: u16) {
        self.countdown.set(iterations);
    }
}

/// The tags of an operator's operands. They are not recorded when both have the result's.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    lhs: &'a Cell<u16>,
    rhs: &'a Cell<u16>,
}

impl Operands<'_> {
    #[inline(always)]
    pub fn see(self, lhs: Tag, rhs: Tag) {
        include(self.lhs, TagSet::of(lhs).0);
        include(self.rhs, TagSet::of(rhs).0);
    }

    pub fn seen(self) -> (TagSet, TagSet) {
        (TagSet(self.lhs.get()), TagSet(self.rhs.get()))
    }
}

#[derive(Clone, Copy)]
pub struct Indexing<'a> {
    kinds: &'a Cell<u16>,
    uses: &'a Cell<u16>,
}

impl Indexing<'_> {
    #[inline(always)]
    pub fn see_array(self, kinds: TagSet) {
        include(self.kinds, kinds.0);
    }

    /// Lets the kinds that it meets from now on replace those so far.
    pub fn forget_arrays(self) {
        self.kinds.set(0);
    }

    /// The kinds of all the arrays that it has reached into.
    pub fn array_kinds(self) -> TagSet {
        TagSet(self.kinds.get())
    }

    #[inline(always)]
    pub fn see_use(self, flags: IndexUse) {
        include(self.uses, flags.0);
    }

    pub fn uses(self) -> IndexUse {
        IndexUse(self.uses.get())
    }
}

/// What an indexing instruction has done besides reaching an element from 1 up to the array's end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IndexUse(u16);

impl IndexUse {
    pub const NONE: IndexUse = IndexUse(0);
    pub const ZERO: IndexUse = IndexUse(1);
    /// An integer key outside the array of a table that has no such keys elsewhere.
    pub const OUTSIDE: IndexUse = IndexUse(2);
    pub const FLOAT_KEY: IndexUse = IndexUse(4);
    /// An integer key outside the array, where the dictionary has such keys.
    pub const SPARSE: IndexUse = IndexUse(8);
    pub const STRING_KEY: IndexUse = IndexUse(16);
    pub const OTHER_KEY: IndexUse = IndexUse(32);
    /// The table had a metatable. A load notes this only if the key was absent.
    pub const METATABLE: IndexUse = IndexUse(64);
    /// A metamethod was used, or the object was not a table.
    pub const METAMETHOD: IndexUse = IndexUse(128);
    pub const TABLE_KEY: IndexUse = IndexUse(256);

    pub const fn and(self, other: IndexUse) -> IndexUse {
        IndexUse(self.0 | other.0)
    }

    pub const fn without(self, other: IndexUse) -> IndexUse {
        IndexUse(self.0 & !other.0)
    }

    pub const fn has(self, other: IndexUse) -> bool {
        self.0 & other.0 != 0
    }
}
