//! The basic functions.

use moontide_heap::profile::IndexUse;
use moontide_heap::{Event, HostFunction, Intrinsic, Tag, TagSet, Value};
use moontide_ir::NodeId;

use super::or_call;
use crate::lift::calls::Want;
use crate::lift::emit::{Bounded, List, Val, Vm, helpers};
use crate::lift::{Flow, Lifter};
use crate::reason::Reason;

impl Lifter<'_> {
    pub(super) fn select_arguments(&mut self, args: &List, want: Want) -> Flow<Option<List>> {
        let (&selector, rest) = or_call!(args.values.split_first());
        let rest = List { values: rest.into(), pack: args.pack };
        if self
            .as_constant(selector)
            .and_then(Value::as_str)
            .is_some_and(|selector| selector.as_bytes() == b"#")
        {
            let count = self.list_length(&rest);
            return Ok(Some(List::of(&[self.emit.int_val(count)])));
        }
        let index = or_call!(self.assume_tag(selector, Tag::Int)?).word();
        if let Some(skipped) =
            self.emit.as_int(index).and_then(|index| usize::try_from(index.checked_sub(1)?).ok())
            && self.can_skip(&rest, skipped)
        {
            return Ok(Some(self.skip(&rest, skipped)));
        }
        let (Want::Fixed { count, .. }, true) = (want, self.guess().may_assume(Reason::Range)) else {
            return Ok(None);
        };
        let offset = self.emit.sub(index, 1);
        let is_plain = self.emit.lt_u(offset, i32::MAX);
        self.guard(is_plain, Reason::Range)?;
        let pack = self.pack(&rest)?;
        let value = |position: u8| {
            let index = self.emit.add(index, usize::from(position));
            self.pack_value(pack, index)
        };
        Ok(Some(List { values: (0..count).map(value).collect(), pack: None }))
    }

    pub(super) fn start_traversal(&mut self, function: HostFunction, args: &[Val]) -> Flow<Option<List>> {
        let (&object, iterator) = (or_call!(args.first()), function.upvalues()[0].get());
        if function.intrinsic() == Some(Intrinsic::Ipairs) {
            return Ok(Some(List::of(&[self.constant(iterator), object, self.emit.int_val(0)])));
        }
        let table = or_call!(
            self.assume_tag(object, Tag::Table)?.filter(|_| self.guess().may_assume(Reason::Metatable))
        );
        self.require_no_metamethod(table, Event::Pairs)?;
        Ok(Some(List::of(&[self.constant(iterator), table, self.emit.nil()])))
    }

    /// What an iterator returns: the entry if one `is_found`, and else one nil.
    fn entry_or_end(&mut self, is_found: NodeId, entry: [Val; 2], want: Want) -> List {
        let padded = entry.into_iter().map(|val| self.or_nil(is_found, val)).collect();
        if let Want::Fixed { .. } = want {
            return List { values: padded, pack: None };
        }
        let count = self.emit.select(is_found, 2, 1);
        self.list_of(Bounded { padded, count })
    }

    /// A call of the iterator of `ipairs`, as libraries that combine iterators make it.
    pub(super) fn ipairs_step(&mut self, args: &[Val], want: Want) -> Flow<Option<List>> {
        let &[table, previous, ..] = args else { return Ok(None) };
        if !self.guess().may_assume(Reason::Metatable) {
            return Ok(None);
        }
        let table = or_call!(self.assume_tag(table, Tag::Table)?);
        let previous = or_call!(self.assume_tag(previous, Tag::Int)?);
        self.require_no_metatable(table)?;
        let index = self.emit.add(previous.word(), 1);
        let value = self.load_element(table, index, IndexUse::SPARSE, false)?;
        let (is_found, key) = (self.emit.has_tag_in(value, TagSet::NOT_NIL), self.emit.int_val(index));
        Ok(Some(self.entry_or_end(is_found, [key, value], want)))
    }

    pub(super) fn next(&mut self, args: &[Val], want: Want) -> Flow<Option<List>> {
        let table = or_call!(self.assume_tag(*or_call!(args.first()), Tag::Table)?);
        let mut position = self.emit.word(1);
        if let Some(&key) = args.get(1).filter(|key| !key.is(Tag::Nil)) {
            position = self.emit.call_leaf(helpers::POSITION_AFTER, (Vm, table, key));
            let is_known = self.emit.ne(position, 0);
            self.guard(is_known, Reason::Error)?;
        }
        let next = self.emit.call_leaf(helpers::NEXT_ENTRY, (Vm, table, position));
        let is_found = self.emit.ne(next, 0);
        let entry = [0, 1].map(|index| {
            let place = self.emit.transfer_place(index);
            self.emit.load_value(&place, TagSet::ANY)
        });
        Ok(Some(self.entry_or_end(is_found, entry, want)))
    }

    pub(super) fn type_of(&mut self, val: Val) -> Val {
        let names = self.heap.names().types();
        let mut possible = val.tags.iter().map(|tag| names[tag as usize]);
        if let Some(name) = possible.next().filter(|&first| possible.all(|name| name == first)) {
            return self.constant(name);
        }
        let index = self.emit.and(val.tag, names.len() - 1);
        let name = self.emit.name_at(self.heap.names().types().as_ptr() as usize, index, None);
        self.type_names.insert(name.word(), val);
        name
    }

    pub(super) fn display(&mut self, val: Val) -> Flow<Option<Val>> {
        let is_text = val.is(Tag::Str) || val.is_number();
        let tag = if val.is_number() { Tag::Int } else { Tag::Str };
        if !is_text || !self.heap.type_lacks_metamethod(tag, Event::ToString) {
            if !self.guess().may_assume(Reason::Metatable) {
                return Ok(None);
            }
            let text = self.emit.call_leaf(helpers::DISPLAY, (Vm, val));
            return self.made_object(text, Reason::Metatable).map(Some);
        }
        if val.is(Tag::Str) { Ok(Some(val)) } else { self.join_text(&[val], Reason::Error).map(Some) }
    }
}
