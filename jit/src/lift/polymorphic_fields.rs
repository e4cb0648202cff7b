//! Field accesses at sites that see several shapes.
//!
//! Related shapes mostly have a field in the same slot, so one access serves a whole group of them. If
//! ever more shapes turn up that do, the code tests the key of that slot in place of the shape. Any other
//! site with too many shapes asks the VM's cache of lookups, by a call that needs no frame state.

use moontide_heap::table::{Directory, Fields, Inherited, KeyList, Meta, ShapeId, Slot};
use moontide_heap::{Event, Str, Tag, TagSet, Value};
use moontide_ir::NodeId;

use super::emit::layout::{INLINE_KEYS, METATABLE, OVERFLOW_KEYS, SHAPE, SHAPE_KEY, SHAPE_KEYS};
use super::emit::{Address, Place, Val, Vals, Vm, helpers};
use super::fields::Shaped;
use super::paths::OtherCase;
use super::{Flow, Lifter, Stage};
use crate::reason::Reason;

/// Shapes that have a key in the same slot, or that all lack it.
struct Group {
    slot: Option<Slot>,
    shapes: Vec<ShapeId>,
}

impl Lifter<'_> {
    /// The groups of `shapes`, unless one of them has no slots.
    fn group_by_slot(&self, shapes: &[ShapeId], key: Str) -> Option<Vec<Group>> {
        let mut groups = Vec::<Group>::new();
        for &id in shapes {
            let shape = self.heap.shape(id);
            let Fields::Slots { sealed: false, .. } = shape.fields else { return None };
            let slot = shape.find(key);
            match groups.iter_mut().find(|group| group.slot == slot) {
                Some(group) => group.shapes.push(id),
                None => groups.push(Group { slot, shapes: vec![id] }),
            }
        }
        Some(groups)
    }

    /// Lifts `access` for each group, with the place of the key if it has one.
    fn by_group(
        &mut self,
        (table, key): (Val, Str),
        groups: &[Group],
        mut access: impl FnMut(&mut Self, Option<Place>) -> Flow<Vals>,
        other: OtherCase<'_, Self, Vals>,
    ) -> Flow<Vals> {
        let test = |lifter: &mut Self, group: &Group| {
            let (actual, never) = (lifter.emit.load(table, SHAPE), lifter.emit.bool(false));
            group.shapes.iter().fold(never, |is_earlier: NodeId, &shape| {
                let expected = lifter.shape_id(shape);
                let is_this = lifter.emit.eq(actual, expected);
                lifter.emit.bool_or(is_earlier, is_this)
            })
        };
        let case = |lifter: &mut Self, group: &Group, proof| {
            let shaped = Shaped { table, shape: group.shapes[0], proof };
            let place = group.slot.map(|slot| lifter.slot_place(shaped, slot, key));
            access(lifter, place)
        };
        let shapes = groups.iter().map(|group| group.shapes.len()).sum();
        let other = self.guess().keeps_finding_cases(Reason::Shape, shapes).then_some(other);
        let arms = self.dispatch(&groups.iter().collect::<Vec<_>>(), Reason::Shape, test, case, other);
        self.join(arms)
    }

    /// The place of the site's key in a table of any shape, behind guards that it is in the slot where it
    /// has always been. `None` if there is no such slot.
    fn usual_place(&mut self, table: Val) -> Flow<Option<Place>> {
        let site = self.site();
        let usual =
            site.typical_shape().and_then(|shape| Some((shape, self.heap.shape(shape).find(site.key)?)));
        let Some((shape, slot)) = usual.filter(|_| self.guess().may_assume(Reason::Slot)) else {
            return Ok(None);
        };
        let id = self.emit.load(table, SHAPE);
        let is_listed = self.emit.lt_u(id, Directory::CAPACITY);
        let listed = self.guard(is_listed, Reason::Slot)?;
        let offset = self.emit.shl(id, size_of::<KeyList>().ilog2() as usize);
        let list = self.emit.add(offset, self.heap.shape_directory());
        let [keys, inline, overflow] = [SHAPE_KEYS, INLINE_KEYS, OVERFLOW_KEYS]
            .map(|field| self.emit.load_at(Address { field, base: list, index: None }, listed.as_slice()));

        let index = usize::from(slot.index);
        let has_slot = self.emit.lt_u(index, if slot.is_inline { inline } else { overflow });
        let exists = self.guard(has_slot, Reason::Slot)?;
        let position = if slot.is_inline { self.emit.word(index) } else { self.emit.add(inline, index) };
        let address = Address { field: SHAPE_KEY, base: keys, index: Some(position) };
        let (actual, expected) = (self.emit.load_at(address, exists.as_slice()), self.constant(site.key));
        let is_there = self.emit.eq(actual, expected.word());
        let proof = self.guard(is_there, Reason::Slot)?;
        Ok(Some(self.slot_place(Shaped { table, shape, proof }, slot, site.key)))
    }

    /// Whether a site that has seen these shapes will see more, which have the key in the same slot.
    fn expects_relatives(&self, shapes: &[ShapeId], groups: &[Group]) -> bool {
        matches!(groups, [Group { slot: Some(_), .. }])
            && self.guess().keeps_finding_cases(Reason::Shape, shapes.len())
    }

    /// Whether so many groups are worth their code.
    fn affords(&self, groups: &[Group]) -> bool {
        groups.len() <= 2 || self.speculation.stage != Stage::Quick
    }

    /// A field of a table that has one of several `shapes`, unless the metatables may have a say.
    pub(super) fn get_field_by_slot(
        &mut self,
        table: Val,
        shapes: &[ShapeId],
        key: Str,
    ) -> Flow<Option<Val>> {
        let Some(groups) = self.group_by_slot(shapes, key).filter(|_| self.may_skip_metatables()) else {
            return Ok(None);
        };
        if !self.affords(&groups) || self.expects_relatives(shapes, &groups) {
            return self.get_field_of_any_shape(table, key).map(Some);
        }
        let is_never_nil = !self.feedback().seen().contains(Tag::Nil);
        let inherits_nothing = |lifter: &mut Self, shape| {
            let meta = lifter.heap.meta_of(shape);
            meta == Meta::None || !is_never_nil && matches!(lifter.heap.inherited(meta, key), Inherited::Nil)
        };
        let is_final = shapes.iter().all(|&shape| inherits_nothing(self, shape));
        if !is_final && !is_never_nil {
            return Ok(None);
        }
        let load = |lifter: &mut Self, place: Option<Place>| {
            let own = match place {
                Some(place) => lifter.emit.load_value(&place, TagSet::ANY),
                None => lifter.emit.nil(),
            };
            Ok(Vals::from_slice(&[own]))
        };
        let mut other = |lifter: &mut Self| Ok(Vals::from_slice(&[lifter.ask_cache(table, key)?]));
        let own = self.by_group((table, key), &groups, load, &mut other)?[0];
        let own = self.as_profiled(own)?;
        if is_final { Ok(Some(own)) } else { self.expect(own, TagSet::NOT_NIL, Reason::Type).map(Some) }
    }

    /// Whether the site has only ever found the table's own value, or nil.
    pub(super) fn may_skip_metatables(&self) -> bool {
        !self.site().has_inherited() && self.guess().may_assume(Reason::Metatable)
    }

    /// A field of a table of any shape, behind a guard that finding it takes no call.
    pub(super) fn get_field_of_any_shape(&mut self, table: Val, key: Str) -> Flow<Val> {
        let val = match self.usual_place(table)? {
            Some(place) => {
                let own = self.emit.load_value(&place, TagSet::ANY);
                if !self.feedback().seen().contains(Tag::Nil) {
                    let own = self.as_profiled(own)?;
                    return self.expect(own, TagSet::NOT_NIL, Reason::Type);
                }
                self.require_present_or_plain(table, own.tag)?;
                own
            }
            None => self.ask_cache(table, key)?,
        };
        self.as_profiled(val)
    }

    /// Leaves the code if the table's own value, which has `tag`, is nil and it has a metatable.
    fn require_present_or_plain(&mut self, table: Val, tag: NodeId) -> Flow {
        let metatable = self.emit.load(table, METATABLE);
        let (is_present, is_plain) = (self.emit.ne(tag, Tag::Nil), self.emit.eq(metatable, 0));
        let has_no_say = self.emit.bool_or(is_present, is_plain);
        self.guard(has_no_say, Reason::Slot).map(drop)
    }

    /// Stores in an object whose shape is not known.
    pub(super) fn set_field_of_any(&mut self, object: Val, val: Val) -> Flow {
        if self.site().typical_shape().is_some()
            && self.site().other_receivers().is_empty()
            && let Some(table) = self.assume_tag(object, Tag::Table)?
            && let Some(place) = self.usual_place(table)?
        {
            if !self.heap.is_unused(Event::NewIndex) {
                let tag = self.emit.load_at(place.tag, &place.proofs);
                self.require_present_or_plain(table, tag)?;
            }
            self.emit.store_value(&place, val);
            self.barrier(table, val);
            return Ok(());
        }
        self.set_field_generally(object, val)
    }

    fn ask_cache(&mut self, table: Val, key: Str) -> Flow<Val> {
        let key = self.constant(key);
        let found = self.emit.call_leaf(helpers::LOAD_FIELD, (Vm, table, key));
        self.guard(found.exists, Reason::Metatable).map(|_| found.val)
    }

    /// Stores in a table that has one of several `shapes`, if they all have the key and no `__newindex`.
    /// Returns whether they do.
    pub(super) fn set_field_by_slot(
        &mut self,
        (table, key): (Val, Str),
        shapes: &[ShapeId],
        val: Val,
    ) -> Flow<bool> {
        let Some(groups) = self.group_by_slot(shapes, key) else { return Ok(false) };
        if !self.affords(&groups) || self.expects_relatives(shapes, &groups) {
            return self.set_field_of_any(table, val).map(|()| true);
        }
        let mut is_plain =
            |&shape: &ShapeId| self.heap.handler_of(shape, Event::NewIndex).is_some_and(Value::is_nil);
        if groups.iter().any(|group| group.slot.is_none()) || !shapes.iter().all(&mut is_plain) {
            return Ok(false);
        }
        let store = |lifter: &mut Self, place: Option<Place>| {
            lifter.emit.store_value(&place.expect("every group has the key"), val);
            lifter.barrier(table, val);
            Ok(Vals::new())
        };
        let mut other = |lifter: &mut Self| lifter.set_field_generally(table, val).map(|()| Vals::new());
        self.by_group((table, key), &groups, store, &mut other).map(|_| true)
    }
}
