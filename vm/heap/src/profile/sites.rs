//! The profiles of field accesses and calls, which are too large to sit beside their instructions.

use std::cell::{Cell, OnceCell};

use crate::memory::Memory;
use crate::object::{HostFunction, PlainField, Proto, Str, Userdata};
use crate::table::{Lookup, ShapeId};
use crate::value::{Tag, TagSet, Value};

const FEW: usize = 4;

/// Up to four distinct things, or the knowledge that there were more.
#[derive(Clone, Copy)]
pub struct Few<T> {
    items: [Option<T>; FEW],
    overflowed: bool,
}

impl<T> Default for Few<T> {
    fn default() -> Self {
        Few { items: [const { None }; FEW], overflowed: false }
    }
}

impl<T: Copy + PartialEq> Few<T> {
    #[inline]
    pub(super) fn insert(&mut self, item: T) {
        match self.items.iter_mut().find(|slot| slot.is_none_or(|known| known == item)) {
            Some(slot) => *slot = Some(item),
            None => self.overflowed = true,
        }
    }

    pub(super) fn retain(&mut self, keep: impl Fn(T) -> bool) {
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
    /// The shapes of the receivers, oldest first and then [`ShapeId::NONE`]. This is a [`Few`] in half
    /// the space, since large programs have tens of thousands of sites.
    shapes: [Cell<ShapeId>; FEW],
    has_many_shapes: Cell<bool>,
    /// Whether the key has been in different places, or has been added.
    pub(crate) has_moved: Cell<bool>,
    /// The plain fields of userdata that it has found. Few sites have any.
    plain_fields: OnceCell<Box<[Cell<Option<PlainField>>; FEW]>>,
    /// The tags of receivers that were neither tables nor had such a field.
    others: Cell<TagSet>,
    /// Whether the shapes are from before the profile was aged.
    pub(super) is_stale: Cell<bool>,
    /// Whether a lookup has gone on to the metatable.
    pub inherited: Cell<bool>,
}

impl FieldSite {
    pub fn new(key: Str) -> FieldSite {
        FieldSite {
            cache: Lookup::empty().into(),
            key,
            shapes: [const { Cell::new(ShapeId::NONE) }; FEW],
            has_many_shapes: Cell::new(false),
            has_moved: Cell::new(false),
            plain_fields: OnceCell::new(),
            others: Cell::default(),
            is_stale: Cell::new(false),
            inherited: Cell::new(false),
        }
    }

    #[inline(always)]
    pub(crate) fn see_shape(&self, shape: ShapeId) {
        // Without an early exit, the search takes one branch.
        let is_known = self.shapes.iter().fold(false, |is_known, known| is_known | (known.get() == shape));
        if self.is_stale.get() | !(is_known | self.has_many_shapes.get()) {
            self.see_new_shape(shape);
        }
    }

    #[cold]
    fn see_new_shape(&self, shape: ShapeId) {
        let mut shapes = if self.is_stale.replace(false) { Few::default() } else { self.shapes() };
        shapes.insert(shape);
        self.set_shapes(shapes);
    }

    fn set_shapes(&self, shapes: Few<ShapeId>) {
        self.shapes
            .iter()
            .zip(shapes.items)
            .for_each(|(cell, shape)| cell.set(shape.unwrap_or(ShapeId::NONE)));
        self.has_many_shapes.set(shapes.overflowed);
    }

    /// A userdata whose field there is no room for counts among the other receivers.
    pub fn see_plain_field(&self, field: PlainField) {
        let places = self.plain_fields.get_or_init(Box::default);
        match places.iter().find(|place| place.get().is_none()) {
            Some(place) => place.set(Some(field)),
            None => self.see_other(Tag::Userdata),
        }
    }

    /// Oldest first.
    #[inline(always)]
    pub fn plain_fields(&self) -> impl Iterator<Item = PlainField> {
        self.plain_fields.get().map_or(&[][..], |places| &places[..]).iter().map_while(Cell::get)
    }

    /// The plain field that it has found before in a userdata of the same class.
    #[inline(always)]
    pub fn cached_plain_field(&self, userdata: Userdata) -> Option<PlainField> {
        self.plain_fields().find(|field| Some(field.class) == userdata.class_id())
    }

    pub fn see_other(&self, tag: Tag) {
        self.others.set(self.others.get().with(tag));
    }

    pub fn shapes(&self) -> Few<ShapeId> {
        let items = self.shapes.each_ref().map(|shape| Some(shape.get()).filter(|&it| it != ShapeId::NONE));
        Few { items, overflowed: self.has_many_shapes.get() }
    }

    /// A shape that it has seen, if all the others have had the key in the same place.
    pub fn typical_shape(&self) -> Option<ShapeId> {
        self.shapes().items[0].filter(|_| !self.has_moved.get())
    }

    pub fn other_receivers(&self) -> TagSet {
        self.others.get()
    }

    pub fn has_inherited(&self) -> bool {
        self.inherited.get()
    }

    pub(super) fn retain_shapes(&self, is_live: impl Fn(ShapeId) -> bool) {
        let mut shapes = self.shapes();
        shapes.retain(is_live);
        self.set_shapes(shapes);
        self.cache.set(Lookup::empty());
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
    /// It has varied, up to this.
    AtMost(u8),
    /// It has been too large to say.
    Many,
}

impl ValueCount {
    #[inline]
    pub fn with(self, count: usize) -> ValueCount {
        match (self, u8::try_from(count)) {
            (ValueCount::Unknown, Ok(count)) => ValueCount::Always(count),
            (ValueCount::Always(known), Ok(count)) if known == count => self,
            (ValueCount::Always(known) | ValueCount::AtMost(known), Ok(count)) => {
                ValueCount::AtMost(known.max(count))
            }
            _ => ValueCount::Many,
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
        if !self.targets.get().overflowed && !self.targets.get().items.contains(&Some(target)) {
            let mut targets = self.targets.get();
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

    pub(crate) fn target_objects(&self) -> impl Iterator<Item = Value> {
        self.targets.get().items.into_iter().flatten().map(Target::object)
    }

    pub fn results(&self) -> ValueCount {
        self.results.get()
    }

    pub(crate) fn retain_targets(&self, is_live: impl Fn(Value) -> bool) {
        let mut targets = self.targets.get();
        targets.retain(|target| is_live(target.object()));
        self.targets.set(targets);
        self.last.set(0);
    }
}
