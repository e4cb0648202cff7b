//! Strings and tables as keys of dictionaries, looked up without a call.
//!
//! All entries are one alias class, since the key may be any. The search is a twin of the heap's own, and
//! `tests/twins.rs` holds the two to the same answers.

use moontide_bytecode::MAX_SHORT_STRING;
use moontide_heap::table::{Dict, TableObject};
use moontide_heap::watch::Stability;
use moontide_heap::{Tag, TagSet};
use moontide_ir::{LoopInfo, LoopPolicy, NodeId, Type};

use super::emit::layout::{BUCKETS, ENTRY_STABILITY, EXTRA, Field, HASH, KEY, KEY_TAG, MASK, NEXT, OVERFLOW};
use super::emit::{Address, Proofs, Val, Vm, helpers};
use super::paths::{LIKELY, RARE};
use super::{Ended, Flow, Lifter};
use crate::reason::Reason;

impl Lifter<'_> {
    fn load_from(&mut self, base: NodeId, field: Field, proof: NodeId) -> NodeId {
        self.emit.load_at(Address { field, base, index: None }, &[proof])
    }

    /// Searches a table for a key that is a string or a table. `found` gets the entry and its proof. `other` is told
    /// whether the table is a dictionary; a long key may be there even if it is.
    fn search(
        &mut self,
        (table, key): (Val, Val),
        found: impl FnOnce(&mut Self, NodeId, NodeId) -> Flow<Val>,
        other: impl Fn(&mut Self, bool) -> Flow<Val>,
    ) -> Flow<Val> {
        let form = self.emit.load(table, OVERFLOW);
        let is_dictionary = self.emit.eq(form, usize::from(TableObject::DICTIONARY));
        let in_dictionary = |lifter: &mut Self| {
            let (proof, dict) = (lifter.emit.control(), lifter.emit.load(table, EXTRA));
            let hash = match lifter.as_constant(key).and_then(|key| key.as_str()) {
                Some(key) => lifter.emit.word(key.short_hash() as usize),
                None if key.is(Tag::Str) => lifter.emit.load(key, HASH),
                None => {
                    let multiplier = lifter.emit.word(Dict::ADDRESS_MULTIPLIER);
                    let product = lifter.emit.mul(key.word(), multiplier);
                    lifter.emit.shr_u(product, u64::from(u32::BITS))
                }
            };
            let mask = lifter.load_from(dict, MASK, proof);
            let bucket = Some(lifter.emit.and(hash, mask));
            let first = lifter.emit.load_at(Address { field: BUCKETS, base: dict, index: bucket }, &[proof]);

            let info = LoopInfo {
                id: lifter.exit_id(Reason::Hoisted),
                policy: LoopPolicy::Plain,
                trips: 1,
                marks: 0,
            };
            let chain = lifter.emit.loop_header(&[Type::I64], info);
            lifter.emit.jump(chain, &[first]);
            lifter.emit.switch_to(chain);
            let link = lifter.emit.params(chain)[0];
            let has_entry = lifter.emit.ne(link, 0);
            let compare = |lifter: &mut Self| {
                let (proof, offset) = (lifter.emit.arm(), lifter.emit.shl(link, 3));
                let entry = lifter.emit.add(dict, offset);
                let (bits, tag) =
                    (lifter.load_from(entry, KEY, proof), lifter.load_from(entry, KEY_TAG, proof));
                let (is_same, is_alike) = (lifter.emit.eq(bits, key.word()), lifter.emit.eq(tag, key.tag));
                let is_match = lifter.emit.bool_and(is_same, is_alike);
                lifter.choose(
                    is_match,
                    0.8,
                    |lifter| found(lifter, entry, proof),
                    |lifter| {
                        let next = lifter.load_from(entry, NEXT, proof);
                        lifter.emit.jump(chain, &[next]);
                        Err(Ended)
                    },
                )
            };
            lifter.choose(has_entry, 0.8, compare, |lifter| other(lifter, true))
        };
        self.choose(is_dictionary, 0.8, in_dictionary, |lifter| other(lifter, false))
    }

    /// A table's own value for a key that is a string or a table.
    pub(super) fn look_up(&mut self, table: Val, key: Val) -> Flow<Val> {
        let ask = |lifter: &mut Self| match key.is(Tag::Str) {
            true => Ok(lifter.emit.call_leaf(helpers::RAW_GET_STRING, (Vm, table, key))),
            false => Ok(lifter.emit.call_leaf(helpers::RAW_GET, (Vm, table, key))),
        };
        // A literal that serves as a map would have its keys compared one by one.
        if let Some(map) =
            self.as_constant(table).and_then(|table| table.as_table()).filter(|_| key.is(Tag::Str))
        {
            self.heap.make_singleton(map);
        }
        if self.is_cold() {
            return ask(self);
        }
        let load = |lifter: &mut Self, entry, proof| {
            let place = lifter.emit.entry_place(entry, Proofs::from_slice(&[proof]));
            Ok(lifter.emit.load_value(&place, TagSet::ANY))
        };
        self.search((table, key), load, |lifter, is_dictionary| {
            if !key.is(Tag::Str) {
                return Ok(lifter.emit.nil());
            }
            if !is_dictionary {
                return ask(lifter);
            }
            let length = lifter.string_length(key).word();
            let is_long = lifter.emit.lt(MAX_SHORT_STRING, length);
            lifter.choose(is_long, RARE, ask, |lifter| Ok(lifter.emit.nil()))
        })
    }

    /// Overwrites a dictionary's value for a string or a table, or else leaves the store to `general`.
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
            let place = lifter.emit.entry_place(entry, Proofs::from_slice(&[proof]));
            let (stability, old) = (
                lifter.load_from(entry, ENTRY_STABILITY, proof),
                lifter.emit.load_at(place.tag, &place.proofs),
            );
            let (is_unwatched, is_present) =
                (lifter.emit.eq(stability, usize::from(Stability::MUTABLE.0)), lifter.emit.ne(old, Tag::Nil));
            let is_plain = lifter.emit.bool_and(is_unwatched, is_present);
            lifter.when(is_plain, LIKELY, |lifter| {
                lifter.emit.store_value(&place, val);
                lifter.barrier(table, val);
                Ok(())
            })?;
            Ok(lifter.emit.bool_val(is_plain))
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
}
