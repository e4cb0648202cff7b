//! `object[key]`, to load and to store, with `__index` and `__newindex`.

use std::ops::Range;

use moontide_bytecode::number::float_to_int;
use moontide_heap::names::Event;
use moontide_heap::profile::{Feedback, FieldSite, IndexUse};
use moontide_heap::table::{StoreError, Table};
use moontide_heap::value::{Tag, Value};

use super::Outcome;
use super::members::store_member;
use crate::error::{Culprit, Result, Throw};
use crate::machine::Machine;

const MAX_CHAIN: usize = 2000;

impl Machine {
    /// `table[key] = value`, without metamethods.
    #[inline]
    pub fn raw_set(&mut self, table: Table, key: impl Into<Value>, value: impl Into<Value>) -> Result<()> {
        self.heap.store(table, key, value).map_err(|error| match error {
            StoreError::NilKey => self.runtime_error("table index is nil"),
            StoreError::NanKey => self.runtime_error("table index is NaN"),
            StoreError::OutOfMemory => Throw::OutOfMemory,
        })
    }

    /// Stores the values in `slots` of the stack at the keys from `first` on.
    pub fn set_list(&mut self, table: Table, first: usize, slots: Range<usize>) -> Result<()> {
        Ok(self.heap.store_list(table, first, &self.stack.values[slots])?)
    }

    pub fn try_index(&mut self, mut object: Value, key: Value) -> Result<Outcome> {
        for depth in 0..MAX_CHAIN {
            if let Some(outcome) = self.try_member(object, key) {
                return Ok(outcome);
            }
            let own = object.as_table().map(|table| self.heap.raw_get(table, key));
            if let Some(value) = own.filter(|value| !value.is_nil()) {
                return Ok(Outcome::Done(value));
            }
            object = match self.heap.metamethod(object, Event::Index) {
                handler if handler.is_nil() && own.is_some() => return Ok(Outcome::Done(Value::NIL)),
                handler if handler.is_nil() => {
                    return Err(self.type_error("index", object, culprit_at(depth)));
                }
                handler if handler.is_function() => {
                    return Ok(Outcome::Call(self.push_all(&[handler, object, key])));
                }
                next => next,
            };
        }
        Err(self.runtime_error("'__index' chain too long; possible loop"))
    }

    /// `is_field` says that the program spells the key out, so that it belongs in a shape.
    pub fn try_set_index(
        &mut self,
        mut object: Value,
        key: Value,
        value: Value,
        is_field: bool,
    ) -> Result<Outcome> {
        for depth in 0..MAX_CHAIN {
            if let Some(outcome) = self.try_set_member(object, key, value) {
                return Ok(outcome);
            }
            let handler = self.heap.metamethod(object, Event::NewIndex);
            match object.as_table() {
                Some(table) if handler.is_nil() || !self.heap.raw_get(table, key).is_nil() => {
                    match key.as_str() {
                        Some(key) if is_field => self.heap.set_field(table, key, value)?,
                        _ => self.raw_set(table, key, value)?,
                    }
                    return Ok(Outcome::Done(Value::NIL));
                }
                _ if handler.is_nil() => return Err(self.type_error("index", object, culprit_at(depth))),
                _ if handler.is_function() => {
                    return Ok(Outcome::Call(self.push_all(&[handler, object, key, value])));
                }
                _ => object = handler,
            }
        }
        Err(self.runtime_error("'__newindex' chain too long; possible loop"))
    }

    /// `table[key]`, if a short chain of `__index` tables settles it.
    #[inline]
    pub fn index_without_call(&self, mut table: Table, key: Value) -> Option<Value> {
        const SHORT_CHAIN: usize = 16;
        for _ in 0..SHORT_CHAIN {
            let own = self.heap.raw_get(table, key);
            match own.is_nil().then(|| self.heap.metamethod(table, Event::Index)) {
                Some(handler) if !handler.is_nil() => table = handler.as_table()?,
                _ => return Some(own),
            }
        }
        None
    }

    /// A field load that missed its inline cache, unless it takes a call or fails.
    #[inline(never)]
    pub fn load_field(&mut self, site: &FieldSite, object: Value) -> Option<Value> {
        if let Some(table) = object.as_table() {
            return self.heap.load_and_cache(site, table);
        }
        if let Some(userdata) = object.as_userdata().filter(|userdata| userdata.class_id().is_some()) {
            return self.load_member(site, userdata);
        }
        site.see_other(object.tag);
        let methods = self.heap.metamethod(object, Event::Index).as_table()?;
        Some(self.heap.raw_get_str(methods, site.key)).filter(|value| !value.is_nil())
    }

    /// A field store that missed its inline cache. Returns whether it was done without a call.
    #[inline(never)]
    pub fn store_field(&mut self, site: &FieldSite, object: Value, value: Value) -> bool {
        if let Some(table) = object.as_table() {
            return self.heap.store_and_cache(site, table, value);
        }
        if let Some(userdata) = object.as_userdata() {
            return store_member(site, userdata, value).is_some();
        }
        site.see_other(object.tag);
        false
    }

    /// A load that is not of an element that is there, unless it involves a metatable.
    #[inline(never)]
    pub(super) fn load_index(&mut self, feedback: &Feedback, object: Value, key: Value) -> Option<Value> {
        let table = object.as_table()?;
        see_key(feedback, table, key);
        let value = self.heap.raw_get(table, key);
        if value.is_nil() && table.has_metatable() {
            feedback.indexing().see_use(IndexUse::METATABLE);
            return self.index_without_call(table, key);
        }
        Some(value)
    }

    /// A store that does not overwrite an element, unless it involves a metamethod or fails.
    #[inline(never)]
    pub(super) fn store_index(
        &mut self,
        feedback: &Feedback,
        object: Value,
        key: Value,
        value: Value,
    ) -> bool {
        let Some(table) = object.as_table() else { return false };
        see_key(feedback, table, key);
        if table.has_metatable() {
            feedback.indexing().see_use(IndexUse::METATABLE);
            if !self.heap.metamethod(table, Event::NewIndex).is_nil()
                && self.heap.raw_get(table, key).is_nil()
            {
                return false;
            }
        }
        let is_stored = match key.as_int() {
            Some(index) => self.heap.set_int(table, index, value).is_ok(),
            None => self.heap.store(table, key, value).is_ok(),
        };
        if key.as_int().is_some_and(|key| table.element(key).is_none() && !value.is_nil()) {
            feedback.indexing().see_use(IndexUse::SPARSE);
        }
        feedback.indexing().see_array(table.kinds());
        is_stored
    }
}

fn culprit_at(depth: usize) -> Culprit {
    if depth == 0 { Culprit::Operand(0) } else { Culprit::Indirect }
}

#[inline(always)]
fn see_key(feedback: &Feedback, table: Table, key: Value) {
    if key.tag == Tag::Str {
        return feedback.indexing().see_use(IndexUse::STRING_KEY);
    }
    let from_float =
        || float_to_int(key.as_float()?).inspect(|_| feedback.indexing().see_use(IndexUse::FLOAT_KEY));
    let index = key.as_int().or_else(from_float);
    feedback.indexing().see_use(match index {
        Some(index) if table.element(index).is_some() => {
            feedback.indexing().see_array(table.kinds());
            if index == 0 { IndexUse::ZERO } else { IndexUse::NONE }
        }
        Some(_) if table.dict().is_some_and(|dict| dict.has_int_keys()) => IndexUse::SPARSE,
        Some(_) => IndexUse::OUTSIDE,
        None if key.tag == Tag::Table => IndexUse::TABLE_KEY,
        None => IndexUse::OTHER_KEY,
    });
}
