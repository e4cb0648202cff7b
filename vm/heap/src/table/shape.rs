//! Shapes: which keys a table has where, and how its metatable behaves.
//!
//! Only keys that a program spells out make shapes, and a shape lasts as long as its keys and its
//! metatable do, whether or not any table has it when the collector runs. The exception is an
//! *obsolete* shape, which no new table can get: it goes with the last table that has it.
//!
//! Records with many optional fields could need a shape for every subset of them. So the more often a
//! shape's history has *forked*, by adding another key than the first table to get that far did, the
//! sooner it is refused. After a refusal, a major collection may also free the shapes that no table has.

use std::cell::{Cell, OnceCell};
use std::ops::Index;

use hashbrown::{HashMap, HashSet, HashTable};

use super::{Directory, Meta, Table, TableObject};
use crate::memory::Memory;
use crate::object::Str;
use crate::value::Tag;
use crate::value::Value;
use crate::{Field, Heap};

/// A table with more string keys than this is a dictionary.
pub(super) const MAX_SLOTS: usize = 127;
/// A constructor's fields past this many are not inline.
const MAX_INLINE_SLOTS: usize = 48;
/// A shape with more keys than this gets a [`KeyIndex`], once it has been searched so often.
const MAX_SCANNED_KEYS: usize = 8;
const SEARCHES_BEFORE_INDEXING: u8 = 16;
/// Past this many shapes, tables that would need a new one become dictionaries.
const MAX_SHAPES: usize = 1 << 16;
/// A shape with this many forks may be one of [`MAX_SHAPES`]. Each further fork halves that.
const FREE_FORKS: u8 = 2;
/// No shape is refused while there are fewer than this.
const MIN_SHAPES: usize = MAX_SHAPES / 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct ShapeId(pub u32);

impl ShapeId {
    /// No table has this shape.
    pub const NONE: ShapeId = ShapeId(0);
    pub const EMPTY: ShapeId = ShapeId(1);
    pub const DICTIONARY: ShapeId = ShapeId(2);
}

/// The byte offsets of a field, from the table if it is inline and else from the overflow buffer.
///
/// Slots come in groups of eight tags and eight payloads, so no offset depends on how many there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub tag: u16,
    pub bits: u16,
    /// The slot's number among the inline ones, or in the overflow buffer.
    pub index: u8,
    pub is_inline: bool,
}

impl Slot {
    /// Its tag and its payload, in the table or in the overflow buffer.
    pub fn fields(self) -> (Field<Tag>, Field<u64>) {
        (Field::at(self.tag.into()), Field::at(self.bits.into()))
    }

    const GROUP: usize = 8;

    #[inline(always)]
    pub const fn new(index: usize, is_inline: bool) -> Slot {
        let start = if is_inline { size_of::<TableObject>() } else { 0 };
        let group = start + Slot::size_for(index - index % Slot::GROUP);
        let (tag, bits) = (group + index % Slot::GROUP, group + Slot::GROUP + index % Slot::GROUP * 8);
        Slot { tag: tag as u16, bits: bits as u16, index: index as u8, is_inline }
    }

    #[inline(always)]
    pub(crate) const fn size_for(count: usize) -> usize {
        count.next_multiple_of(Slot::GROUP) + count * 8
    }
}

/// The form of a table's keys outside the array.
#[derive(Clone)]
pub enum Fields {
    /// The first `inline` keys are in the table itself. A table is `sealed` while it serves as a
    /// [`Meta::Delegate`] metatable; no cache stores to it, so a change is always noticed.
    Slots {
        keys: Box<[Str]>,
        inline: u8,
        sealed: bool,
    },
    Dictionary,
    /// The shape of this one table, which it keeps for life.
    Singleton(Table),
}

pub struct Shape {
    pub fields: Fields,
    pub meta: Meta,
    /// For a singleton table: a metatable `{__index = table}` has been changed, so none is trusted again.
    pub(super) delegation_failed: bool,
    /// It, or a shape that it extends, stood for a [`Meta::Delegate`] that has since been changed.
    is_obsolete: bool,
    forks: u8,
    /// Whether a shape has been made by adding a key to this one.
    is_extended: bool,
    /// The newest result of [`Heap::shape_with_key`].
    last_key: Option<(Str, ShapeId)>,
    /// The newest result of [`Shapes::with_meta`] and of [`Shapes::sealed`].
    last_meta: (Meta, ShapeId),
    sealed: ShapeId,
    /// Most shapes are only passed through while a table is filled, and never get an index.
    searches: Cell<u8>,
    index: OnceCell<Box<KeyIndex>>,
}

/// The positions of a shape's keys, by their hashes.
type KeyIndex = HashTable<u8>;

impl Shape {
    #[inline(always)]
    pub fn keys(&self) -> &[Str] {
        if let Fields::Slots { keys, .. } = &self.fields { keys } else { &[] }
    }

    #[inline(always)]
    pub(crate) fn inline_count(&self) -> usize {
        if let Fields::Slots { inline, .. } = self.fields { inline.into() } else { 0 }
    }

    /// How many keys are inline, and how many in the overflow buffer.
    #[inline(always)]
    pub(crate) fn slot_counts(&self) -> (usize, usize) {
        (self.inline_count(), self.keys().len() - self.inline_count())
    }

    #[inline(always)]
    pub fn is_sealed(&self) -> bool {
        matches!(self.fields, Fields::Slots { sealed: true, .. })
    }

    #[inline(always)]
    pub fn slot(&self, index: usize) -> Slot {
        index.checked_sub(self.inline_count()).map_or(Slot::new(index, true), |index| Slot::new(index, false))
    }

    #[inline(always)]
    pub fn find(&self, key: Str) -> Option<Slot> {
        self.position(key).map(|index| self.slot(index))
    }

    /// The place of `key` among [the keys](Shape::keys).
    #[inline(always)]
    pub(super) fn position(&self, key: Str) -> Option<usize> {
        if self.keys().len() > MAX_SCANNED_KEYS { self.search(key) } else { self.scan(key) }
    }

    #[inline(always)]
    fn scan(&self, key: Str) -> Option<usize> {
        self.keys().iter().position(|&known| known == key)
    }

    fn search(&self, key: Str) -> Option<usize> {
        let keys = self.keys();
        if self.searches.get() < SEARCHES_BEFORE_INDEXING {
            self.searches.set(self.searches.get() + 1);
            return self.scan(key);
        }
        let index = self.index.get_or_init(|| {
            let (mut index, hash) =
                (KeyIndex::with_capacity(keys.len()), |&at: &u8| keys[usize::from(at)].table_hash());
            (0..keys.len() as u8).for_each(|at| _ = index.insert_unique(hash(&at), at, hash));
            Box::new(index)
        });
        index.find(key.table_hash(), |&at| keys[usize::from(at)] == key).map(|&at| at.into())
    }

    /// The objects without which no table can have this shape.
    pub(crate) fn referents(&self) -> impl Iterator<Item = Value> {
        self.keys().iter().map(|&key| key.into()).chain(self.tables().map(Value::from))
    }

    fn tables(&self) -> impl Iterator<Item = Table> {
        let owner = if let Fields::Singleton(table) = self.fields { Some(table) } else { None };
        owner.into_iter().chain(self.meta.table())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    AddInline(Str),
    Add(Str),
    SetMeta(Meta),
    Seal,
}

pub(crate) struct Shapes {
    shapes: Vec<Shape>,
    is_free: Vec<bool>,
    /// Whether the latest major collection has found that some table has, or may get, each shape.
    is_seen: Vec<bool>,
    free: Vec<ShapeId>,
    /// Those that are free, but that caches may still mention. They are not reused yet.
    freed: Vec<ShapeId>,
    transitions: HashMap<(ShapeId, Step), ShapeId>,
    /// Made when compiled code first needs it.
    directory: OnceCell<Directory>,
    /// The shapes that have been given [`Meta::Delegate`], by its table. That of a singleton may have
    /// been given another since.
    delegating: HashMap<Table, HashSet<ShapeId>>,
    /// How many more tables may be made singletons. It refills as the program runs.
    pub(super) singleton_allowance: u32,
    /// Whether a shape has been refused since the unused ones were last freed.
    has_refused: bool,
    /// How many major collections have found that so, and found most shapes unused.
    crowded_collections: u64,
}

impl Index<ShapeId> for Shapes {
    type Output = Shape;

    #[inline(always)]
    fn index(&self, id: ShapeId) -> &Shape {
        &self.shapes[id.0 as usize]
    }
}

impl Shapes {
    pub(crate) fn new() -> Shapes {
        let mut shapes = Shapes {
            shapes: Vec::new(),
            is_free: Vec::new(),
            is_seen: Vec::new(),
            free: Vec::new(),
            freed: Vec::new(),
            transitions: HashMap::new(),
            directory: OnceCell::new(),
            delegating: HashMap::new(),
            singleton_allowance: super::singleton::MAX_ALLOWANCE,
            has_refused: false,
            crowded_collections: 0,
        };
        for fields in [
            Fields::Dictionary,
            Fields::Slots { keys: Box::new([]), inline: 0, sealed: false },
            Fields::Dictionary,
        ] {
            shapes.add(fields, Meta::None);
        }
        shapes
    }

    pub(crate) fn clear_seen(&mut self) {
        self.is_seen.fill(false);
    }

    pub(crate) fn is_seen(&self, id: ShapeId) -> bool {
        self.is_seen[id.0 as usize]
    }

    /// Has the major collection keep a shape that a table has.
    #[inline(always)]
    pub(crate) fn see(&mut self, id: ShapeId, memory: &mut Memory) {
        if !self.is_seen(id) {
            self.see_first(id, memory);
        }
    }

    #[cold]
    fn see_first(&mut self, id: ShapeId, memory: &mut Memory) {
        self.is_seen[id.0 as usize] = true;
        self[id].referents().for_each(|referent| memory.shade(referent));
    }

    /// At the end of marking: keeps a shape that a table may have, unless its metatable is dead.
    pub(crate) fn see_keys(&mut self, id: ShapeId, memory: &mut Memory) {
        self.is_seen[id.0 as usize] = true;
        self[id].keys().iter().for_each(|&key| memory.shade(key.into()));
    }

    pub(super) fn get_mut(&mut self, id: ShapeId) -> &mut Shape {
        &mut self.shapes[id.0 as usize]
    }

    pub(super) fn add(&mut self, fields: Fields, meta: Meta) -> ShapeId {
        let shape = Shape {
            fields,
            meta,
            delegation_failed: false,
            is_obsolete: false,
            forks: 0,
            is_extended: false,
            last_key: None,
            last_meta: (Meta::None, ShapeId::NONE),
            sealed: ShapeId::NONE,
            searches: Cell::new(0),
            index: OnceCell::new(),
        };
        let id = if let Some(id) = self.free.pop() {
            (self.is_free[id.0 as usize], self.is_seen[id.0 as usize]) = (false, false);
            *self.get_mut(id) = shape;
            id
        } else {
            self.shapes.push(shape);
            self.is_free.push(false);
            self.is_seen.push(false);
            ShapeId(self.shapes.len() as u32 - 1)
        };
        self.replace_meta(id, meta);
        if let Some(directory) = self.directory.get() {
            directory.enter(id, &self[id]);
        }
        id
    }

    /// Gives a new shape, or that of a singleton, its `meta`, and returns the old one.
    pub(super) fn replace_meta(&mut self, id: ShapeId, meta: Meta) -> Meta {
        if let Meta::Delegate(index) = meta {
            self.delegating.entry(index).or_default().insert(id);
        }
        std::mem::replace(&mut self.get_mut(id).meta, meta)
    }

    fn follow(&mut self, from: ShapeId, step: Step) -> ShapeId {
        if let Some(&to) = self.transitions.get(&(from, step)) {
            return to;
        }
        let (mut fields, mut meta) = (self[from].fields.clone(), self[from].meta);
        match (step, &mut fields) {
            (Step::SetMeta(new), _) => meta = new,
            (Step::Seal, Fields::Slots { sealed, .. }) => *sealed = true,
            (Step::Add(key) | Step::AddInline(key), Fields::Slots { keys, inline, .. }) => {
                *keys = keys.iter().copied().chain([key]).collect();
                *inline += u8::from(matches!(step, Step::AddInline(_)));
            }
            _ => unreachable!("only slots are added to or sealed"),
        }
        let to = self.add(fields, meta);
        self.get_mut(to).is_obsolete = self[from].is_obsolete;
        self.get_mut(to).forks = self[from].forks;
        if matches!(step, Step::Add(_) | Step::AddInline(_)) {
            let is_fork = std::mem::replace(&mut self.get_mut(from).is_extended, true);
            self.get_mut(to).forks += u8::from(is_fork);
        }
        self.transitions.insert((from, step), to);
        to
    }

    /// The shape with the fields of `id` and no metatable. It is reached from the empty shape: one
    /// that extended `id` would outlive that metatable, and there would be one for every metatable.
    fn without_meta(&mut self, id: ShapeId) -> ShapeId {
        let step = Step::SetMeta(Meta::None);
        if let Some(&bare) = self.transitions.get(&(id, step)) {
            return bare;
        }
        let Fields::Slots { keys, inline, .. } = self[id].fields.clone() else { return ShapeId::DICTIONARY };
        let bare = keys.iter().enumerate().fold(ShapeId::EMPTY, |shape, (index, &key)| {
            self.follow(shape, if index < inline.into() { Step::AddInline(key) } else { Step::Add(key) })
        });
        self.transitions.insert((id, step), bare);
        bare
    }

    fn count(&self) -> usize {
        self.shapes.len() - self.free.len() - self.freed.len()
    }

    /// Whether a key may be added to `from` by this step.
    fn can_follow(&mut self, from: ShapeId, step: Step) -> bool {
        let forks = self[from].forks + u8::from(self[from].is_extended);
        let limit = MAX_SHAPES.unbounded_shr(forks.saturating_sub(FREE_FORKS).into()).max(MIN_SHAPES);
        let is_allowed = self.count() < limit || self.transitions.contains_key(&(from, step));
        self.has_refused |= !is_allowed;
        is_allowed
    }

    /// Whether this major collection should free all unused shapes. Compiled code that mentions one is
    /// lost, so a program that keeps running out has to wait twice as long each time.
    pub(crate) fn should_free_unused(&mut self) -> bool {
        if !self.has_refused || self.is_seen.iter().filter(|&&is_seen| is_seen).count() > self.count() / 2 {
            return false;
        }
        self.crowded_collections += 1;
        self.has_refused = !self.crowded_collections.is_power_of_two();
        !self.has_refused
    }

    /// The shape like `id`, which is neither a singleton's nor sealed, but for its metatable.
    #[inline]
    pub(crate) fn with_meta(&mut self, id: ShapeId, meta: Meta) -> ShapeId {
        match self[id].last_meta {
            _ if self[id].meta == meta => id,
            (last, to) if last == meta && to != ShapeId::NONE => to,
            _ => {
                let bare = if self[id].meta == Meta::None { id } else { self.without_meta(id) };
                let to = if meta == Meta::None { bare } else { self.follow(bare, Step::SetMeta(meta)) };
                self.get_mut(id).last_meta = (meta, to);
                to
            }
        }
    }

    #[inline]
    pub(crate) fn sealed(&mut self, id: ShapeId) -> ShapeId {
        if self[id].sealed == ShapeId::NONE {
            self.get_mut(id).sealed = if self[id].is_sealed() { id } else { self.follow(id, Step::Seal) };
        }
        self[id].sealed
    }

    /// Makes every shape with `Meta::Delegate(index)` claim nothing about its metatable.
    pub(super) fn distrust(&mut self, index: Table) {
        for id in self.delegating.remove(&index).into_iter().flatten() {
            let shape = self.get_mut(id);
            if shape.meta == Meta::Delegate(index) {
                (shape.meta, shape.is_obsolete) =
                    (Meta::Opaque, !matches!(shape.fields, Fields::Singleton(_)));
            }
        }
    }

    pub(crate) fn is_live(&self, id: ShapeId) -> bool {
        !self.is_free[id.0 as usize]
    }

    pub(crate) fn has_freed(&self) -> bool {
        !self.freed.is_empty()
    }

    /// No cache mentions a free shape any more.
    pub(crate) fn reuse_freed(&mut self) {
        self.free.append(&mut self.freed);
    }

    /// Frees the shapes that no table can have again and, if `frees_unused`, all that none has now.
    pub(crate) fn free_dead(&mut self, frees_unused: bool, is_live: impl Fn(Value) -> bool) {
        let mut has_obsolete = false;
        for (index, (shape, is_free)) in self.shapes.iter_mut().zip(&mut self.is_free).enumerate() {
            (shape.last_key, shape.last_meta, shape.sealed) =
                (None, (Meta::None, ShapeId::NONE), ShapeId::NONE);
            has_obsolete |= shape.is_obsolete && !*is_free;
            let is_dispensable = shape.is_obsolete || frees_unused && index > ShapeId::DICTIONARY.0 as usize;
            let is_dead = || match self.is_seen[index] {
                // Its keys have been traced.
                true => !shape.tables().all(|table| is_live(table.into())),
                false => is_dispensable || !shape.referents().all(&is_live),
            };
            if !*is_free && is_dead() {
                (shape.fields, shape.meta, *is_free) = (Fields::Dictionary, Meta::None, true);
                shape.index.take();
                self.freed.push(ShapeId(index as u32));
            }
        }
        // Only the step to an obsolete shape can name a table that the shape does not.
        if !has_obsolete && !self.has_freed() {
            return;
        }
        let is_free = &self.is_free;
        self.transitions.retain(|&(from, step), to| {
            let meta = if let Step::SetMeta(meta) = step { meta.table() } else { None };
            !is_free[from.0 as usize] && !is_free[to.0 as usize] && is_live(meta.into())
        });
        self.delegating.retain(|_, shapes| {
            shapes.retain(|id| !is_free[id.0 as usize]);
            !shapes.is_empty()
        });
    }
}

impl Heap {
    pub fn shape(&self, id: ShapeId) -> &Shape {
        &self.shapes[id]
    }

    #[inline(always)]
    pub(super) fn set_shape(&mut self, table: Table, shape: ShapeId) {
        table.shape.set(shape);
        self.note_shape(shape);
    }

    /// Whether `id` has survived every collection so far.
    pub fn is_shape_live(&self, id: ShapeId) -> bool {
        self.shapes.is_live(id)
    }

    pub fn shape_directory(&self) -> &Directory {
        self.shapes.directory.get_or_init(|| Directory::new(&self.shapes.shapes))
    }

    /// The shape that a table takes when the absent `key` is added, and the key's slot. `None` if
    /// the table is, or has to become, a dictionary.
    #[inline]
    pub fn shape_with_key(&mut self, from: ShapeId, key: Str) -> Option<(ShapeId, Slot)> {
        let shape = &self.shapes[from];
        let slot = shape.slot(shape.keys().len());
        match shape.last_key {
            Some((last, to)) if last == key => Some((to, slot)),
            _ => Some((self.extend_shape(from, key)?, slot)),
        }
    }

    fn extend_shape(&mut self, from: ShapeId, key: Str) -> Option<ShapeId> {
        let shape = &self.shapes[from];
        let count = shape.keys().len();
        let has_room = matches!(shape.fields, Fields::Slots { sealed: false, .. }) && count < MAX_SLOTS;
        (has_room && key.is_short() && self.shapes.can_follow(from, Step::Add(key))).then(|| {
            self.memory.promote(key.into());
            self.note_key(key.into());
            let to = self.shapes.follow(from, Step::Add(key));
            self.shapes.get_mut(from).last_key = Some((key, to));
            to
        })
    }

    /// The shape with as many of `keys` inline as may be.
    pub(super) fn shape_of_literal(&mut self, keys: impl Iterator<Item = Str>) -> ShapeId {
        let mut shape = ShapeId::EMPTY;
        for key in keys.take(MAX_INLINE_SLOTS) {
            if !self.shapes.can_follow(shape, Step::AddInline(key)) {
                break;
            }
            self.memory.promote(key.into());
            self.note_key(key.into());
            shape = self.shapes.follow(shape, Step::AddInline(key));
        }
        shape
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::names::Event;

    /// How many shapes outlive 200 objects that each have a class of their own and meet with `fate`.
    fn shapes_left(fate: fn(&mut Heap, Table, Table)) -> usize {
        let mut heap = Heap::for_test();
        let key = heap.names[Event::Name];
        for _ in 0..200 {
            let (object, class) = (heap.new_table(), heap.new_table());
            let metatable = heap.new_delegating_table(class);
            heap.set_metatable(object, Some(metatable));
            heap.set_field(object, key, 1).unwrap();
            fate(&mut heap, object, metatable);
        }
        heap.collect_keeping(true, &[]);
        heap.shapes.count()
    }

    /// A table with the fields whose bits are set in `subset`.
    fn record(heap: &mut Heap, subset: u32) -> Table {
        let table = heap.new_table();
        for field in (0..32).filter(|field| subset >> field & 1 != 0) {
            let key = heap.names.byte(b'A' + field);
            heap.set_field(table, key, i64::from(field)).unwrap();
        }
        table
    }

    #[test]
    fn optional_fields_leave_shapes_for_others_and_give_theirs_back() {
        let mut heap = Heap::for_test();
        let kept = record(&mut heap, 0b1011);
        (0..1 << 17).for_each(|subset| _ = record(&mut heap, subset));
        assert!(heap.shapes.count() < MAX_SHAPES / 4 * 3, "{}", heap.shapes.count());
        assert!(record(&mut heap, 0xff << 20).dict().is_none());
        assert!(record(&mut heap, 0x1_5555).dict().is_some());

        heap.collect_keeping(true, &[kept.into()]);
        assert!(heap.shapes.count() < 20, "{}", heap.shapes.count());
        assert!(record(&mut heap, 0x1_5555).dict().is_none());
        assert_eq!(heap.raw_get_str(kept, heap.names.byte(b'D')).as_int(), Some(3));
    }

    #[test]
    fn changed_metatables_leave_no_shapes_behind() {
        let left = shapes_left(|heap, object, metatable| {
            heap.set_field(metatable, heap.names[Event::Call], true).unwrap();
            heap.set_field(object, heap.names[Event::Len], 2).unwrap();
        });
        assert!(left < 20, "{left}");
    }

    #[test]
    fn removed_metatables_leave_no_shapes_behind() {
        let left = shapes_left(|heap, object, _| heap.set_metatable(object, None));
        assert!(left < 20, "{left}");
    }
}
