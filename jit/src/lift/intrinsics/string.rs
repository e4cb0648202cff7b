//! The `string` library.

use moontide_heap::Tag;
use moontide_ir::{Groups, NodeId};

use super::or_call;
use crate::lift::calls::Want;
use crate::lift::layout::{Address, STRING_BYTES};
use crate::lift::paths::LIKELY;
use crate::lift::value::{List, Val};
use crate::lift::{Flow, Lifter};
use crate::reason::Reason;
use crate::runtime::helper;

impl Lifter<'_> {
    /// The byte at the zero-based `offset`, which `proof` has shown to be in the string.
    fn byte_at(&mut self, string: Val, offset: NodeId, proof: Option<NodeId>) -> NodeId {
        let proofs: Vec<NodeId> = proof.into_iter().chain(string.proof).collect();
        self.load_at(Address { field: STRING_BYTES, base: string.word(), index: Some(offset) }, &proofs)
    }

    fn one_byte_string(&mut self, byte: NodeId, proof: Option<NodeId>) -> Val {
        self.name_at(self.vm.heap.names.bytes().as_ptr() as usize, byte, proof)
    }

    /// A position that counts from the end if it is negative, as one that counts from 1.
    fn absolute_position(&mut self, position: NodeId, length: NodeId) -> NodeId {
        let (is_negative, sum) = (self.lt(position, 0), self.add(position, length));
        let from_end = self.add(sum, 1);
        self.select(is_negative, from_end, position)
    }

    pub(super) fn string_byte(&mut self, args: &[Val], want: Want) -> Flow<Option<List>> {
        let (string, position) = match *args {
            [string] => (string, self.int_val(1)),
            [string, position] => (string, position),
            [string, first, last] if first == last => (string, first),
            _ => return Ok(None),
        };
        let (string, position) =
            (or_call!(self.assume_tag(string, Tag::Str)?), or_call!(self.int_argument(position)?).word());
        let (length, is_simple) = (self.string_length(string).word(), self.may_assume(Reason::Bounds));
        let position = if is_simple && self.b.as_int(position).is_none() {
            position
        } else {
            self.absolute_position(position, length)
        };
        let offset = self.sub(position, 1);
        let is_inside = self.lt_u(offset, length);
        let load = |lifter: &mut Self, proof| {
            let byte = lifter.byte_at(string, offset, proof);
            Ok(lifter.int_val(byte))
        };
        let byte = match want {
            _ if is_simple => self.guard(is_inside, Reason::Bounds).and_then(|proof| load(self, proof)),
            Want::Fixed { .. } => self.choose(
                is_inside,
                LIKELY,
                |lifter| {
                    let proof = lifter.b.arm();
                    load(lifter, Some(proof))
                },
                |lifter| Ok(lifter.nil()),
            ),
            _ => return Ok(None),
        };
        Ok(Some(List::of(&[byte?])))
    }

    pub(super) fn string_char(&mut self, code: Val) -> Flow<Option<Val>> {
        let code = or_call!(self.int_argument(code)?).word();
        let is_byte = self.lt_u(code, 256);
        let proof = self.guard(is_byte, Reason::Error)?;
        Ok(Some(self.one_byte_string(code, proof)))
    }

    pub(super) fn string_sub(&mut self, string: Val, first: Val, last: Option<Val>) -> Flow<Option<Val>> {
        let (string, first) =
            (or_call!(self.assume_tag(string, Tag::Str)?), or_call!(self.int_argument(first)?).word());
        let last = match last.filter(|last| !last.is(Tag::Nil)) {
            Some(last) => or_call!(self.int_argument(last)?).word(),
            None => self.word(-1),
        };
        let length = self.string_length(string).word();
        let general = |lifter: &mut Self| {
            let (first, last) =
                (lifter.absolute_position(first, length), lifter.absolute_position(last, length));
            let (starts_inside, ends_inside, offset) =
                (lifter.lt(0, first), lifter.lt(last, length), lifter.sub(first, 1));
            let (start, end) =
                (lifter.select(starts_inside, offset, 0), lifter.select(ends_inside, last, length));
            let (has_bytes, count) = (lifter.lt(start, end), lifter.sub(end, start));
            let arguments = [
                lifter.vm_address(),
                string.word(),
                lifter.select(has_bytes, start, 0),
                lifter.select(has_bytes, count, 0),
            ];
            let address = lifter.query(helper!(substring), Groups::NONE, &arguments, 1)[0];
            lifter.made_object(Tag::Str, address, Reason::Error)
        };
        if first != last {
            return general(self).map(Some);
        }
        let offset = self.sub(first, 1);
        let is_inside = self.lt_u(offset, length);
        let single = |lifter: &mut Self| {
            let proof = lifter.b.arm();
            let byte = lifter.byte_at(string, offset, Some(proof));
            Ok(lifter.one_byte_string(byte, None))
        };
        self.choose(
            is_inside,
            if self.b.as_int(first).is_some_and(|first| first < 0) { 0.0 } else { LIKELY },
            single,
            general,
        )
        .map(Some)
    }
}
