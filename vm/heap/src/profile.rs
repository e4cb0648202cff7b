//! What the interpreter records for the higher tier.

use std::cell::Cell;

use crate::memory::Memory;
use crate::object::{HostFunction, Proto, Str};
use crate::table::{Lookup, ShapeId};
use crate::value::{Tag, TagSet, Value};

/// The profile that sits beside an instruction. The two spare words mean:
///
/// | Instruction | `first` | `second` |
/// | --- | --- | --- |
/// | Conditional jump, `ForPrep` | times taken | times not taken |
/// | Back edge | iterations until the tier is asked | times taken |
/// | Operators | tags of the left operand, unless both have the result's | likewise the right |
/// | Indexing | kinds of the arrays | [`IndexUse`] flags |
/// | Field access, call | index of its site, low half | high half |
#[derive(Default)]
#[repr(C)]
pub struct Feedback {
    /// Tags of the result, or of the value that is stored. For a comparison, those of the operands,
    /// and `Closure` once it has called a metamethod. For `ForPrep`, those of start and step; for
    /// `ForLoop`, of the limit.
    seen: Cell<TagSet>,
    /// What `seen` held when it was last aged.
    earlier: Cell<TagSet>,
    first: Cell<u16>,
    second: Cell<u16>,
}

impl Feedback {
    pub fn for_site(index: usize) -> Feedback {
        Feedback {
            first: (index as u16).into(),
            second: ((index >> 16) as u16).into(),
            ..Feedback::default()
        }
    }

    pub fn for_loop(countdown: u16) -> Feedback {
        Feedback { first: countdown.into(), ..Feedback::default() }
    }

    #[inline(always)]
    pub fn site(&self) -> usize {
        usize::from(self.first.get()) | usize::from(self.second.get()) << 16
    }

    #[inline(always)]
    pub fn see(&self, tag: Tag) {
        self.seen.set(self.seen.get().with(tag));
    }

    /// The tags seen since the profile was aged or, if there were none, before.
    pub fn seen(&self) -> TagSet {
        if self.seen.get().is_empty() { self.earlier.get() } else { self.seen.get() }
    }

    #[inline(always)]
    pub fn see_operands(&self, lhs: Tag, rhs: Tag) {
        self.first.set(self.first.get() | TagSet::of(lhs).0);
        self.second.set(self.second.get() | TagSet::of(rhs).0);
    }

    pub fn operands(&self) -> (TagSet, TagSet) {
        (TagSet(self.first.get()), TagSet(self.second.get()))
    }

    #[inline(always)]
    pub fn count_branch(&self, taken: bool) {
        let count = if taken { &self.first } else { &self.second };
        count.set(count.get().saturating_add(1));
    }

    /// How often the jump was taken, and how often not. Both saturate.
    pub fn branch_counts(&self) -> (u16, u16) {
        (self.first.get(), self.second.get())
    }

    /// Counts a back edge, and returns whether it is time to ask the higher tier.
    #[inline(always)]
    pub fn count_iteration(&self) -> bool {
        self.count_branch(false);
        self.first.set(self.first.get().wrapping_sub(1));
        self.first.get() == 0
    }

    pub fn iterations(&self) -> u16 {
        self.second.get()
    }

    /// Has the higher tier asked again after this many iterations.
    pub fn set_countdown(&self, iterations: u16) {
        self.first.set(iterations);
    }

    #[inline(always)]
    pub fn see_array(&self, kinds: TagSet) {
        self.first.set(self.first.get() | kinds.0);
    }

    pub fn array_kinds(&self) -> TagSet {
        TagSet(self.first.get())
    }

    #[inline(always)]
    pub fn see_use(&self, flags: IndexUse) {
        self.second.set(self.second.get() | flags.0);
    }

    pub fn index_uses(&self) -> IndexUse {
        IndexUse(self.second.get())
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

    pub const fn and(self, other: IndexUse) -> IndexUse {
        IndexUse(self.0 | other.0)
    }

    pub const fn has(self, other: IndexUse) -> bool {
        self.0 & other.0 != 0
    }
}

/// Up to four distinct things, or the knowledge that there were more.
#[derive(Clone, Copy)]
pub struct Few<T> {
    items: [Option<T>; 4],
    overflowed: bool,
}

impl<T> Default for Few<T> {
    fn default() -> Self {
        Few { items: [const { None }; 4], overflowed: false }
    }
}

impl<T: Copy + PartialEq> Few<T> {
    #[inline]
    fn insert(&mut self, item: T) {
        match self.items.iter_mut().find(|slot| slot.is_none_or(|known| known == item)) {
            Some(slot) => *slot = Some(item),
            None => self.overflowed = true,
        }
    }

    fn retain(&mut self, keep: impl Fn(T) -> bool) {
        let mut kept = self.items.into_iter().flatten().filter(|&item| keep(item));
        self.items = std::array::from_fn(|_| kept.next());
    }

    /// All of them, oldest first, unless there were too many.
    pub fn all(self) -> Option<impl Iterator<Item = T>> {
        (!self.overflowed).then(|| self.items.into_iter().flatten())
    }
}

/// The inline cache and the profile of an access with a constant string key.
pub struct FieldSite {
    pub cache: Cell<Lookup>,
    pub key: Str,
    shapes: Cell<Few<ShapeId>>,
    /// The tags of receivers that were not tables.
    others: Cell<TagSet>,
    /// Whether the shapes are from before the profile was aged.
    is_stale: Cell<bool>,
    /// Whether a lookup has gone on to the metatable.
    pub inherited: Cell<bool>,
}

impl FieldSite {
    pub fn new(key: Str) -> FieldSite {
        FieldSite {
            cache: Lookup::EMPTY.into(),
            key,
            shapes: Cell::default(),
            others: Cell::default(),
            is_stale: Cell::new(false),
            inherited: Cell::new(false),
        }
    }

    #[inline]
    pub fn see_shape(&self, shape: ShapeId) {
        let mut shapes = if self.is_stale.replace(false) { Few::default() } else { self.shapes.get() };
        if !shapes.overflowed {
            shapes.insert(shape);
            self.shapes.set(shapes);
        }
    }

    pub fn see_other(&self, tag: Tag) {
        self.others.set(self.others.get().with(tag));
    }

    pub fn shapes(&self) -> Few<ShapeId> {
        self.shapes.get()
    }

    pub fn other_receivers(&self) -> TagSet {
        self.others.get()
    }

    pub fn has_inherited(&self) -> bool {
        self.inherited.get()
    }

    fn retain_shapes(&self, is_live: impl Fn(ShapeId) -> bool) {
        let mut shapes = self.shapes.get();
        shapes.retain(is_live);
        self.shapes.set(shapes);
        self.cache.set(Lookup::EMPTY);
    }
}

/// What a call reached. Closures count by prototype, so that fresh ones look alike.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Lua(Proto),
    Host(HostFunction),
    /// A value with `__call`.
    Other,
}

impl Target {
    #[inline(always)]
    pub fn of(function: Value) -> Target {
        match (function.as_closure(), function.as_host()) {
            (Some(closure), _) => Target::Lua(closure.proto),
            (_, Some(host)) => Target::Host(host),
            _ => Target::Other,
        }
    }

    #[inline(always)]
    pub fn object(self) -> Value {
        match self {
            Target::Lua(proto) => proto.into(),
            Target::Host(host) => host.into(),
            Target::Other => Value::NIL,
        }
    }
}

/// How many values a call or `...` has left for an open count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ValueCount {
    #[default]
    Unknown,
    Always(u8),
    Varies,
}

impl ValueCount {
    #[inline]
    pub fn with(self, count: usize) -> ValueCount {
        match (self, u8::try_from(count)) {
            (ValueCount::Unknown, Ok(count)) => ValueCount::Always(count),
            (ValueCount::Always(known), Ok(count)) if known == count => self,
            _ => ValueCount::Varies,
        }
    }
}

/// The profile of a call. It holds its targets weakly.
#[derive(Default)]
pub struct CallSite {
    /// The address of the newest target, so that a repeat costs one comparison.
    last: Cell<u64>,
    calls: Cell<u32>,
    pub results: Cell<ValueCount>,
    /// Whether a `ForInCall` has had to call its iterator.
    pub is_called: Cell<bool>,
    targets: Cell<Few<Target>>,
}

impl CallSite {
    #[inline(always)]
    pub fn see(&self, memory: &mut Memory, caller: Proto, target: Target) {
        self.calls.set(self.calls.get().saturating_add(1));
        if self.last.get() != target.object().bits() || target == Target::Other {
            self.see_new(memory, caller, target);
        }
    }

    #[inline(never)]
    fn see_new(&self, memory: &mut Memory, caller: Proto, target: Target) {
        let mut targets = self.targets.get();
        if !targets.overflowed {
            memory.promote_for(caller, target.object());
            targets.insert(target);
            self.targets.set(targets);
        }
        self.last.set(target.object().bits());
    }

    #[inline(always)]
    pub fn see_results(&self, count: usize) {
        self.results.set(self.results.get().with(count));
    }

    pub fn calls(&self) -> u32 {
        self.calls.get()
    }

    pub fn targets(&self) -> Few<Target> {
        self.targets.get()
    }

    pub fn target_objects(&self) -> impl Iterator<Item = Value> {
        self.targets.get().items.into_iter().flatten().map(Target::object)
    }

    pub fn results(&self) -> ValueCount {
        self.results.get()
    }

    pub fn retain_targets(&self, is_live: impl Fn(Value) -> bool) {
        let mut targets = self.targets.get();
        targets.retain(|target| is_live(target.object()));
        self.targets.set(targets);
        self.last.set(0);
    }
}

impl Proto {
    /// Notes the first table among the operands of an instruction that is calling a metamethod.
    pub fn see_receiver(self, pc: usize, operands: &[Value]) {
        let Some(table) = operands.iter().find_map(|operand| operand.as_table()) else { return };
        let mut receivers = self.get_ref().receivers.borrow_mut();
        let index = receivers.binary_search_by_key(&(pc as u32), |&(pc, _)| pc).unwrap_or_else(|index| {
            receivers.insert(index, (pc as u32, Few::default()));
            index
        });
        receivers[index].1.insert(table.shape());
    }

    /// The shapes of those tables.
    pub fn receiver_shapes(self, pc: usize) -> Few<ShapeId> {
        let receivers = self.get_ref().receivers.borrow();
        receivers
            .binary_search_by_key(&(pc as u32), |&(pc, _)| pc)
            .map_or(Few::default(), |index| receivers[index].1)
    }

    pub fn retain_shapes(self, is_live: impl Fn(ShapeId) -> bool) {
        self.field_sites.iter().for_each(|site| site.retain_shapes(&is_live));
        self.receivers.borrow_mut().iter_mut().for_each(|(_, shapes)| shapes.retain(&is_live));
    }

    /// Lets what happens from now on replace what was seen so far. Programs often start with
    /// types and shapes that never come back, such as `0` for a float.
    pub fn age_profile(self) {
        for feedback in self.code.iter().map(|op| &op.feedback) {
            feedback.earlier.set(feedback.seen());
            feedback.seen.set(TagSet::EMPTY);
        }
        for site in &self.field_sites {
            site.is_stale.set(true);
            site.cache.set(Lookup::EMPTY);
        }
    }
}
