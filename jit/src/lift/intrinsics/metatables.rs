//! `getmetatable` and `setmetatable`.

use moontide_heap::table::{Fields, Meta, TableObject};
use moontide_heap::{Event, Tag, TagSet, Value};

use super::or_call;
use crate::lift::emit::layout::METATABLE;
use crate::lift::emit::{Val, Vals, Vm, helpers};
use crate::lift::facts::Fact;
use crate::lift::fields::Shaped;
use crate::lift::{Flow, Lifter};
use crate::reason::Reason;

impl Lifter<'_> {
    pub(super) fn get_metatable(&mut self, val: Val) -> Flow<Option<Val>> {
        let table = or_call!(
            self.assume_tag(val, Tag::Table)?.filter(|_| self.guess().may_assume(Reason::Metatable))
        );
        if let Some((shape, _)) = self.known_shape(table)
            && self.heap.handler_of(shape, Event::Metatable).is_some_and(Value::is_nil)
            && let Meta::Table(metatable) = self.heap.shape(shape).meta
        {
            return Ok(Some(self.constant(metatable)));
        }
        self.require_no_metamethod(table, Event::Metatable)?;
        let metatable = self.emit.load(table, METATABLE);
        let is_elided = self.emit.has_bits(metatable, TableObject::ELIDED);
        let proof = self.guard_not(is_elided, Reason::Metatable)?;
        let exists = self.emit.ne(metatable, 0);
        let tag = self.emit.select(exists, Tag::Table, Tag::Nil);
        // Whatever uses it as a table tests the tag first, and so comes after the guard.
        Ok(Some(Val { proof, ..self.emit.tagged(TagSet::of(Tag::Table).with(Tag::Nil), tag, metatable) }))
    }

    pub(super) fn set_metatable(&mut self, table: Val, metatable: Val) -> Flow<Option<Val>> {
        match self.set_expected_metatable(table, metatable)? {
            None => self.set_any_metatable(table, metatable),
            done => Ok(done),
        }
    }

    /// For a constructor that many classes share.
    fn set_any_metatable(&mut self, table: Val, metatable: Val) -> Flow<Option<Val>> {
        if !self.guess().may_assume(Reason::Metatable) {
            return Ok(None);
        }
        let table = or_call!(self.assume_tag(table, Tag::Table)?);
        let metatable = or_call!(self.assume_tag(metatable, Tag::Table)?);
        // The helper changes nothing if it fails, so the state from before it still holds then.
        let state = self.checkpoint();
        let is_set = self.emit.call_leaf(helpers::SET_METATABLE, (Vm, table, metatable));
        self.guard_with(is_set, Reason::Metatable, state)?;
        self.note_effect();
        self.learn(Fact::ShapesUnknown);
        Ok(Some(table))
    }

    fn set_expected_metatable(&mut self, table: Val, metatable: Val) -> Flow<Option<Val>> {
        // The interpreter has noted the shapes of the tables, and of those metatables that are singletons.
        let seen = self
            .scope
            .proto
            .receiver_shapes(self.scope.pc)
            .all()
            .filter(|_| self.guess().may_assume(Reason::Shape));
        let (mut shapes, mut metatables) = (Vec::new(), Vec::new());
        for shape in seen.into_iter().flatten() {
            match self.heap.shape(shape).fields {
                Fields::Singleton(singleton) => {
                    metatables.push((Meta::Table(singleton), singleton.address()))
                }
                _ => shapes.push(shape),
            }
        }
        let known = self.describe_metatable(metatable)?;
        metatables = known.map_or(metatables, |known| vec![known]);
        let table = or_call!(self.assume_tag(table, Tag::Table)?.filter(|_| !metatables.is_empty()));
        let last =
            self.last_shape(table).filter(|_| shapes.is_empty() && self.guess().may_assume(Reason::Shape));
        let shapes =
            self.known_shape(table).map(|(shape, _)| shape).or(last).map_or(shapes, |shape| vec![shape]);
        let is_plain = !shapes.is_empty()
            && shapes.iter().all(|&shape| {
                metatables.iter().all(|&(meta, _)| self.heap.shape_after_setting(shape, meta).is_some())
            });
        if !is_plain {
            return Ok(None);
        }
        let metatable = if known.is_some() {
            metatable
        } else {
            self.expect(metatable, TagSet::of(Tag::Table), Reason::Shape)?
        };
        let test = |lifter: &mut Self, (meta, address): (Meta, usize)| match meta {
            Meta::Table(singleton) if known.is_none() => {
                lifter.heap.hold(singleton.into());
                lifter.emit.eq(metatable.word(), address)
            }
            _ => lifter.emit.bool(true),
        };
        let set = |lifter: &mut Self, (meta, link): (Meta, usize), _| {
            let change = |lifter: &mut Self, shaped: Shaped| {
                let shape = lifter
                    .heap
                    .shape_after_setting(shaped.shape, meta)
                    .ok_or_else(|| lifter.exit(Reason::Shape))?;
                lifter.emit.store(table, METATABLE, link);
                lifter.change_shape(shaped, shape);
                let linked = lifter.emit.word(link & !TableObject::ELIDED);
                let (tag, always) = (lifter.emit.with_tag(Tag::Table, linked).tag, lifter.emit.bool(true));
                lifter.emit.barrier(table.word(), tag, linked, always);
                Ok(Vals::new())
            };
            let arms = lifter.by_shape(table, &shapes, change, None);
            lifter.join(arms)
        };
        let arms = self.dispatch(&metatables, Reason::Shape, test, set, None);
        self.join(arms)?;
        if known.is_some_and(|(_, link)| link & TableObject::ELIDED != 0) {
            self.note_elision(metatable);
        }
        Ok(Some(table))
    }

    /// How a metatable behaves and what a table stores for it, if that is known.
    fn describe_metatable(&mut self, metatable: Val) -> Flow<Option<(Meta, usize)>> {
        if let Some(constant) = self.as_constant(metatable) {
            let metatable = or_call!(constant.as_table());
            let meta = self.heap.describe_shared_metatable(metatable);
            return Ok(meta.map(|meta| (meta, metatable.address())));
        }
        let index = self.private_delegation(metatable)?;
        Ok(index.map(|index| (Meta::Delegate(index), index.address() | TableObject::ELIDED)))
    }
}
