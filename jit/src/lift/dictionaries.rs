//! String keys in tables that are dictionaries, looked up without a call.
//!
//! All entries are one alias class, since the key may be any.

use moontide_bytecode::MAX_SHORT_STRING;
use moontide_heap::object::StrObject;
use moontide_heap::table::{Dict, Entry, TableObject};
use moontide_heap::watch::Stability;
use moontide_heap::{Tag, TagSet};
use moontide_ir::{LoopInfo, LoopPolicy, NodeId, Type, Width};

use super::layout::{Address, EXTRA, Field, Group, OVERFLOW, Place, Proofs, TABLES};
use super::paths::{LIKELY, RARE};
use super::value::Val;
use super::{Ended, Flow, Lifter};
use crate::reason::Reason;
use crate::runtime::helper;

/// A long string's hash is filled in late. A stale one only makes the search miss, and a miss for
/// a long string is never believed.
const HASH: Field = Field::new(Group::Immutable, Width::U32, StrObject::HASH);
const MASK: Field = dictionary_field(0, Width::U32, Dict::MASK);
const BUCKETS: Field = dictionary_field(1, Width::U32, Dict::BUCKETS);
const KEY: Field = dictionary_field(2, Width::I64, Entry::KEY_BITS);
const KEY_TAG: Field = dictionary_field(3, Width::U8, Entry::KEY_TAG);
const NEXT: Field = dictionary_field(4, Width::U32, Entry::NEXT);
const STABILITY: Field = dictionary_field(5, Width::U8, Entry::STABILITY);

const fn dictionary_field(id: u32, width: Width, offset: usize) -> Field {
    Field { alias: Group::Form.class(u32::MAX - id), width, offset }
}

impl Lifter<'_> {
    /// The value of the entry at `entry`.
    pub(super) fn entry_place(&mut self, entry: NodeId, proofs: Proofs) -> Place {
        let classes = (Group::FieldTag.class(u32::MAX), Group::Field.class(u32::MAX));
        let mut place = Place::at(entry, (Entry::TAG, Entry::BITS), classes, proofs);
        // With an index, the optimizer does not conclude from offsets alone that entries differ.
        place.tag.index = Some(self.word(0));
        place.payload.index = place.tag.index;
        place
    }

    fn load_from(&mut self, base: NodeId, field: Field, proof: NodeId) -> NodeId {
        self.load_at(Address { field, base, index: None }, &[proof])
    }

    /// Searches a table for a string key. `found` gets the entry and its proof. `other` is told
    /// whether the table is a dictionary; a long key may be there even if it is.
    fn search(
        &mut self,
        (table, key): (Val, Val),
        found: impl FnOnce(&mut Self, NodeId, NodeId) -> Flow<Val>,
        other: impl Fn(&mut Self, bool) -> Flow<Val>,
    ) -> Flow<Val> {
        let form = self.load(table, OVERFLOW);
        let is_dictionary = self.eq(form, usize::from(TableObject::DICTIONARY));
        let in_dictionary = |lifter: &mut Self| {
            let (proof, dict) = (lifter.b.control(), lifter.load(table, EXTRA));
            let hash = match lifter.as_constant(key).and_then(|key| key.as_str()) {
                Some(key) => lifter.word(key.short_hash() as usize),
                None => lifter.load(key, HASH),
            };
            let mask = lifter.load_from(dict, MASK, proof);
            let bucket = Some(lifter.and(hash, mask));
            let first = lifter.load_at(Address { field: BUCKETS, base: dict, index: bucket }, &[proof]);

            let info = LoopInfo {
                id: lifter.exit_id(Reason::Hoisted),
                policy: LoopPolicy::Plain,
                trips: 1,
                marks: 0,
            };
            let chain = lifter.b.loop_header(&[Type::I64], info);
            lifter.b.jump(chain, &[first]);
            lifter.b.switch_to(chain);
            let link = lifter.b.params(chain)[0];
            let has_entry = lifter.ne(link, 0);
            let compare = |lifter: &mut Self| {
                let (proof, offset) = (lifter.b.arm(), lifter.shl(link, 3));
                let entry = lifter.add(dict, offset);
                let (bits, tag) =
                    (lifter.load_from(entry, KEY, proof), lifter.load_from(entry, KEY_TAG, proof));
                let (is_same, is_string) = (lifter.eq(bits, key.word()), lifter.eq(tag, Tag::Str));
                let is_match = lifter.b.bool_and(is_same, is_string);
                lifter.choose(
                    is_match,
                    0.8,
                    |lifter| found(lifter, entry, proof),
                    |lifter| {
                        let next = lifter.load_from(entry, NEXT, proof);
                        lifter.b.jump(chain, &[next]);
                        Err(Ended)
                    },
                )
            };
            lifter.choose(has_entry, 0.8, compare, |lifter| other(lifter, true))
        };
        self.choose(is_dictionary, 0.8, in_dictionary, |lifter| other(lifter, false))
    }

    /// A table's own value for a string key.
    pub(super) fn look_up(&mut self, table: Val, key: Val) -> Flow<Val> {
        let ask = |lifter: &mut Self| {
            let arguments = [lifter.vm_address(), table.word(), key.word()];
            Ok(lifter.query_value(helper!(raw_get_string), TABLES, &arguments))
        };
        // A literal that serves as a map would have its keys compared one by one.
        if let Some(map) = self.as_constant(table).and_then(|table| table.as_table()) {
            self.vm.heap.make_singleton(map);
        }
        if self.is_cold() {
            return ask(self);
        }
        let load = |lifter: &mut Self, entry, proof| {
            let place = lifter.entry_place(entry, Proofs::from_slice(&[proof]));
            Ok(lifter.load_value(&place, TagSet::ANY))
        };
        self.search((table, key), load, |lifter, is_dictionary| {
            if !is_dictionary {
                return ask(lifter);
            }
            let length = lifter.string_length(key).word();
            let is_long = lifter.lt(MAX_SHORT_STRING, length);
            lifter.choose(is_long, RARE, ask, |lifter| Ok(lifter.nil()))
        })
    }

    /// Overwrites a dictionary's value for a string key, or else leaves the store to `general`.
    pub(super) fn overwrite(
        &mut self,
        table: Val,
        key: Val,
        val: Val,
        general: impl Fn(&mut Self) -> Flow<Val>,
    ) -> Flow {
        if self.is_cold() {
            return general(self).map(drop);
        }
        let store = |lifter: &mut Self, entry, proof| {
            let place = lifter.entry_place(entry, Proofs::from_slice(&[proof]));
            let (stability, old) =
                (lifter.load_from(entry, STABILITY, proof), lifter.load_at(place.tag, &place.proofs));
            let (is_unwatched, is_present) =
                (lifter.eq(stability, usize::from(Stability::MUTABLE.0)), lifter.ne(old, Tag::Nil));
            let is_plain = lifter.b.bool_and(is_unwatched, is_present);
            lifter.when(is_plain, LIKELY, |lifter| {
                lifter.store_value(&place, val);
                lifter.barrier(table, val);
                Ok(())
            })?;
            Ok(lifter.bool_val(is_plain))
        };
        let is_stored = self.search((table, key), store, |lifter, _| Ok(lifter.constant(false)))?;
        self.either_tag(
            (is_stored, TagSet::of(Tag::True)),
            0.8,
            |_, done| Ok(done),
            |lifter, _| general(lifter),
        )
        .map(drop)
    }

    /// Whether the current path runs too seldom to be worth much code.
    fn is_cold(&self) -> bool {
        self.state.frequency < 0.2
    }
}
