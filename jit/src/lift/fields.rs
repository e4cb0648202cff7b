//! Loads and stores with a constant string key, specialized to the shapes that a site has seen.

use moontide_heap::profile::FieldSite;
use moontide_heap::table::{Fields, Inherited, Meta, ShapeId, Slot};
use moontide_heap::{Event, Str, Table, Tag, TagSet, Value};
use moontide_ir::NodeId;

use super::emit::layout::{EXTRA, Group, OVERFLOW, SHAPE};
use super::emit::{Place, Proofs, Val, Vals, Vm, helpers};
use super::facts::Fact;
use super::paths::{LIKELY, OtherCase, Path, RARE};
use super::{Flow, Lifter};
use crate::reason::Reason;

/// A table whose shape is known, and the test that showed it.
#[derive(Clone, Copy)]
pub(super) struct Shaped {
    pub table: Val,
    pub shape: ShapeId,
    pub proof: Option<NodeId>,
}

impl Shaped {
    fn proofs(self) -> Proofs {
        self.proof.or(self.table.proof).into_iter().collect()
    }
}

impl<'a> Lifter<'a> {
    pub(super) fn site(&self) -> &'a FieldSite {
        self.scope.proto.get_ref().field_site(self.scope.pc)
    }

    /// A shape's id as a node. The code then dies with that shape.
    pub(super) fn shape_id(&mut self, shape: ShapeId) -> NodeId {
        self.heap.hold_shape(shape);
        self.emit.word(shape.0 as usize)
    }

    pub(super) fn learn_shape(&mut self, table: Val, shape: ShapeId, proof: Option<NodeId>) -> Shaped {
        if let Fields::Singleton(singleton) = self.heap.shape(shape).fields {
            let constant = self.constant(singleton);
            self.learn(Fact::Is(table, constant));
            return Shaped { table: constant, shape, proof: None };
        }
        self.learn(Fact::Shape { table: table.word(), shape, proof });
        Shaped { table, shape, proof }
    }

    /// Gives a table another shape.
    pub(super) fn change_shape(&mut self, old: Shaped, shape: ShapeId) {
        let id = self.shape_id(shape);
        self.emit.store(old.table, SHAPE, id);
        self.learn(Fact::ShapeLeft(old.shape));
        self.learn_shape(old.table, shape, old.proof);
        self.note_store(old.table);
    }

    /// Lifts `access` for the shape that a table is known to have, or else for each of `shapes`.
    pub(super) fn by_shape<T>(
        &mut self,
        table: Val,
        shapes: &[ShapeId],
        mut access: impl FnMut(&mut Self, Shaped) -> Flow<T>,
        other: Option<OtherCase<'_, Self, T>>,
    ) -> Vec<(Path, T)> {
        if let Some((shape, proof)) = self.known_shape(table) {
            return access(self, Shaped { table, shape, proof })
                .ok()
                .map(|result| (self.suspend(), result))
                .into_iter()
                .collect();
        }
        let test = |lifter: &mut Self, shape: ShapeId| match lifter.heap.shape(shape).fields {
            Fields::Singleton(singleton) => {
                let singleton = lifter.constant(singleton);
                lifter.emit.eq(table.word(), singleton.word())
            }
            _ => {
                let (actual, expected) = (lifter.emit.load(table, SHAPE), lifter.shape_id(shape));
                lifter.emit.eq(actual, expected)
            }
        };
        let case = |lifter: &mut Self, shape, proof| {
            let shaped = lifter.learn_shape(table, shape, proof);
            access(lifter, shaped)
        };
        self.dispatch(
            shapes,
            Reason::Shape,
            test,
            case,
            other.filter(|_| self.guess().keeps_finding_cases(Reason::Shape, shapes.len())),
        )
    }

    /// The receiver as a table and the shapes to expect, unless the site has seen too much.
    fn receiver(&mut self, object: Val) -> Flow<Option<(Val, Vec<ShapeId>)>> {
        let site = self.site();
        if !self.guess().trusts_profile() || !object.may_be(Tag::Table) {
            return Ok(None);
        }
        if let Some(table) = self.as_constant(object).and_then(Value::as_table) {
            // Modules and classes are worth making singletons; other tables may be instances, and keep their shape.
            if table.dict().is_some() || self.heap.peek_field(table, site.key).is_function() {
                self.heap.make_singleton(table);
            }
        }
        if object.is(Tag::Table) && self.known_shape(object).is_some() {
            return Ok(Some((object, Vec::new())));
        }
        let Some(shapes) =
            site.shapes().all().filter(|_| object.is(Tag::Table) || site.other_receivers().is_empty())
        else {
            return Ok(None);
        };
        let mut shapes: Vec<ShapeId> = shapes.collect();
        if let Some(table) = self.as_constant(object).and_then(Value::as_table) {
            shapes.retain(|&shape| {
                shape != table.shape() && !matches!(self.heap.shape(shape).fields, Fields::Singleton(_))
            });
            shapes.push(table.shape());
        }
        self.require_reached(!shapes.is_empty())?;
        // The newest shape tends to be the one that the program has settled on.
        shapes.reverse();
        Ok(Some((self.expect_tag(object, Tag::Table)?, shapes)))
    }

    pub(super) fn slot_place(&mut self, shaped: Shaped, slot: Slot, key: Str) -> Place {
        let base = if slot.is_inline { shaped.table.word() } else { self.emit.load(shaped.table, EXTRA) };
        let id = self.emit.alias_id(key.address() as u64);
        let classes = (Group::FieldTag.class(id), Group::Field.class(id));
        let mut place = Place::at(base, slot.fields(), classes, shaped.proofs());
        // With an index, the optimizer allows for a buffer that lies inside its table.
        place.tag.index = (!slot.is_inline).then(|| self.emit.word(0));
        place.payload.index = place.tag.index;
        place
    }

    fn singleton_place(&mut self, entry: usize) -> Place {
        let address = self.emit.word(entry);
        self.emit.entry_place(address, Proofs::new())
    }

    /// A field of a singleton table: a constant, if it can be relied on.
    fn singleton_field(&mut self, table: Table, key: Str) -> Flow<Val> {
        if let Some(value) = self.heap.constant_field(table, key) {
            return Ok(self.constant(value));
        }
        let Some(entry) = self.heap.readable_entry(table, key) else {
            let (table, key) = (self.constant(table), self.constant(key));
            return self.look_up(table, key);
        };
        let place = self.singleton_place(entry);
        Ok(self.emit.load_value(&place, TagSet::ANY))
    }

    /// The table's own value for `key`.
    pub(super) fn own_field(&mut self, shaped: Shaped, key: Str) -> Flow<Val> {
        let shape = self.heap.shape(shaped.shape);
        match (&shape.fields, shape.find(key)) {
            (_, Some(slot)) => {
                let place = self.slot_place(shaped, slot, key);
                Ok(self.emit.load_value(&place, TagSet::ANY))
            }
            (&Fields::Singleton(table), _) => self.singleton_field(table, key),
            (Fields::Dictionary, _) => {
                let key = self.constant(key);
                self.look_up(shaped.table, key)
            }
            (Fields::Slots { .. }, None) => Ok(self.emit.nil()),
        }
    }

    pub(super) fn get_field(&mut self, object: Val) -> Flow<Val> {
        let (site, seen) = (self.site(), self.feedback().seen());
        let is_string = object.is(Tag::Str)
            || site.other_receivers() == TagSet::STRING
                && site.shapes().all().is_some_and(|mut shapes| shapes.next().is_none());
        if is_string
            && self.guess().trusts_profile()
            && let Some(metatable) = self.heap.type_metatable(Tag::Str).filter(|table| table.is_singleton())
        {
            let string = self.expect_tag(object, Tag::Str)?;
            return self.inherited_field(string, Meta::Table(metatable), site.key);
        }
        let Some((table, shapes)) = self.receiver(object)? else { return self.get_field_of_any(object) };
        if shapes.len() > 1
            && let Some(val) = self.get_field_by_slot(table, &shapes, site.key)?
        {
            return Ok(val);
        }
        let arms = self.by_shape(
            table,
            &shapes,
            |lifter, shaped| {
                let own = lifter.own_field(shaped, site.key)?;
                let meta = lifter.heap.meta_of(shaped.shape);
                let val = if meta == Meta::None || !own.may_be(Tag::Nil) {
                    lifter.as_profiled(own)?
                } else if own.is(Tag::Nil) {
                    lifter.inherited_field(shaped.table, meta, site.key)?
                } else if !site.has_inherited()
                    && !seen.contains(Tag::Nil)
                    && lifter.guess().may_assume(Reason::Metatable)
                {
                    let tags = lifter.guess().expected_tags(seen).filter(|&tags| tags != TagSet::BOOLEAN);
                    lifter.expect(own, tags.unwrap_or(TagSet::NOT_NIL), Reason::Type)?
                } else if matches!(lifter.heap.inherited(meta, site.key), Inherited::Nil) {
                    lifter.as_profiled(own)?
                } else {
                    let inherit = |lifter: &mut Self, _| lifter.inherited_field(shaped.table, meta, site.key);
                    lifter
                        .either_tag((own, TagSet::NIL), 0.5, inherit, |lifter, own| lifter.as_profiled(own))?
                };
                Ok(Vals::from_slice(&[val]))
            },
            Some(&mut |lifter| Ok(Vals::from_slice(&[lifter.get_field_of_any(table)?]))),
        );
        Ok(self.join(arms)?[0])
    }

    /// What `object`, which lacks `key`, gets from its metatable.
    fn inherited_field(&mut self, object: Val, meta: Meta, key: Str) -> Flow<Val> {
        match self.heap.inherited(meta, key) {
            Inherited::Nil => Ok(self.emit.nil()),
            Inherited::From(holder) => {
                let val = self.singleton_field(holder, key)?;
                let general = |lifter: &mut Self, _| match lifter.guess().may_assume(Reason::Changed) {
                    true => Err(lifter.exit(Reason::Changed)),
                    false => lifter.get_field_generally(object),
                };
                self.either_tag((val, TagSet::NIL), RARE, general, |lifter, val| lifter.as_profiled(val))
            }
            Inherited::Handler { function, holder } => {
                let arguments = [holder.map_or(object, |holder| self.constant(holder)), self.constant(key)];
                self.call_metamethod(function, &arguments)
            }
            Inherited::Unknown => self.get_field_generally(object),
        }
    }

    /// A field of an object whose shape is not known.
    fn get_field_of_any(&mut self, object: Val) -> Flow<Val> {
        let is_table =
            object.is(Tag::Table) || object.may_be(Tag::Table) && self.site().other_receivers().is_empty();
        if !is_table || !self.may_skip_metatables() {
            return self.get_field_generally(object);
        }
        let table = self.expect_tag(object, Tag::Table)?;
        self.get_field_of_any_shape(table, self.site().key)
    }

    fn get_field_generally(&mut self, object: Val) -> Flow<Val> {
        self.operate(helpers::GET_FIELD, (Vm, [object], self.site()), self.feedback().seen())
    }

    pub(super) fn set_field(&mut self, object: Val, val: Val) -> Flow {
        self.note_index_store(object, self.site().key, val);
        let Some((table, shapes)) = self.receiver(object)? else { return self.set_field_of_any(object, val) };
        if shapes.len() > 1 && self.set_field_by_slot((table, self.site().key), &shapes, val)? {
            return Ok(());
        }
        let arms = self.by_shape(
            table,
            &shapes,
            |lifter, shaped| lifter.store_by_shape(shaped, val).map(|()| Vals::new()),
            Some(&mut |lifter| lifter.set_field_generally(table, val).map(|()| Vals::new())),
        );
        self.join(arms).map(drop)
    }

    pub(super) fn set_field_generally(&mut self, object: Val, val: Val) -> Flow {
        self.operate(helpers::SET_FIELD, (Vm, [object, val], self.site()), TagSet::EMPTY).map(drop)
    }

    fn store_by_shape(&mut self, shaped: Shaped, val: Val) -> Flow {
        let (key, table) = (self.site().key, shaped.table);
        let meta = self.heap.meta_of(shaped.shape);
        let handler = self.heap.constant_metamethod(meta, Event::NewIndex);
        let when_absent = |lifter: &mut Self| match handler.filter(|handler| handler.is_function()) {
            Some(handler) => {
                let arguments = [table, lifter.constant(key), val];
                lifter.call_metamethod(handler, &arguments).map(drop)
            }
            None => lifter.set_field_generally(table, val),
        };
        let is_plain = handler.is_some_and(Value::is_nil);
        let shape = self.heap.shape(shaped.shape);
        let place = match (&shape.fields, shape.find(key)) {
            _ if shape.is_sealed() => return self.set_field_generally(table, val),
            (_, Some(slot)) => self.slot_place(shaped, slot, key),
            (&Fields::Singleton(singleton), _) => {
                let current = self.heap.peek_field(singleton, key);
                // `self.__index = self` in a constructor changes nothing, and must not cost the watchpoint.
                if !current.is_nil()
                    && self.as_constant(self.refined(val)).is_some_and(|value| value.is_identical(current))
                    && self.heap.constant_field(singleton, key).is_some()
                {
                    return Ok(());
                }
                let Some(entry) = self.heap.writable_entry(singleton, key) else {
                    return self.set_field_generally(table, val);
                };
                self.singleton_place(entry)
            }
            (Fields::Dictionary, _) => {
                let key = self.constant(key);
                return self.overwrite(table, key, val, |lifter| {
                    lifter.set_field_generally(table, val).map(|()| val)
                });
            }
            (Fields::Slots { .. }, None) if is_plain => return self.add_field(shaped, key, val),
            (Fields::Slots { .. }, None) => return when_absent(self),
        };
        let store = |lifter: &mut Self| {
            lifter.emit.store_value(&place, val);
            lifter.barrier(table, val);
            Ok(())
        };
        if is_plain {
            return store(self);
        }
        let tag = self.emit.load_at(place.tag, &place.proofs);
        let is_present = self.emit.ne(tag, Tag::Nil);
        self.branch(is_present, LIKELY, store, when_absent)
    }

    fn add_field(&mut self, shaped: Shaped, key: Str, val: Val) -> Flow {
        let table = shaped.table;
        let Some((shape, slot)) = self.heap.shape_with_key(shaped.shape, key) else {
            return self.set_field_generally(table, val);
        };
        let room = self.emit.load(table, OVERFLOW);
        let is_full = self.emit.le_u(room, usize::from(slot.index));
        self.when(is_full, RARE, |lifter| {
            lifter.emit.call_leaf(helpers::GROW_OVERFLOW, (Vm, table));
            Ok(())
        })?;
        self.change_shape(shaped, shape);
        let place = self.slot_place(shaped, slot, key);
        self.emit.store_value(&place, val);
        self.barrier(table, val);
        Ok(())
    }
}
