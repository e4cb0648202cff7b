//! The `string` library.

use moontide_heap::Tag;
use moontide_ir::NodeId;

use super::or_call;
use crate::lift::calls::Want;
use crate::lift::emit::layout::STRING_BYTES;
use crate::lift::emit::{Address, List, Val, Vm, helpers};
use crate::lift::paths::LIKELY;
use crate::lift::{Flow, Lifter};
use crate::reason::Reason;

impl Lifter<'_> {
    /// The byte at the zero-based `offset`, which `proof` has shown to be in the string.
    fn byte_at(&mut self, string: Val, offset: NodeId, proof: Option<NodeId>) -> NodeId {
        let proofs: Vec<NodeId> = proof.into_iter().chain(string.proof).collect();
        self.emit.load_at(Address { field: STRING_BYTES, base: string.word(), index: Some(offset) }, &proofs)
    }

    fn one_byte_string(&mut self, byte: NodeId, proof: Option<NodeId>) -> Val {
        self.emit.name_at(self.heap.names().bytes().as_ptr() as usize, byte, proof)
    }

    /// A position that counts from the end if it is negative, as one that counts from 1.
    fn absolute_position(&mut self, position: NodeId, length: NodeId) -> NodeId {
        let (is_negative, sum) = (self.emit.lt(position, 0), self.emit.add(position, length));
        let from_end = self.emit.add(sum, 1);
        self.emit.select(is_negative, from_end, position)
    }

    pub(super) fn string_byte(&mut self, args: &[Val], want: Want) -> Flow<Option<List>> {
        let (string, position) = match *args {
            [string] => (string, self.emit.int_val(1)),
            [string, position] => (string, position),
            [string, first, last] if first == last => (string, first),
            _ => return Ok(None),
        };
        let (string, position) =
            (or_call!(self.assume_tag(string, Tag::Str)?), or_call!(self.int_argument(position)?).word());
        let (length, is_simple) =
            (self.string_length(string).word(), self.guess().may_assume(Reason::Bounds));
        let position = if is_simple && self.emit.as_int(position).is_none() {
            position
        } else {
            self.absolute_position(position, length)
        };
        let offset = self.emit.sub(position, 1);
        let is_inside = self.emit.lt_u(offset, length);
        let load = |lifter: &mut Self, proof| {
            let byte = lifter.byte_at(string, offset, proof);
            Ok(lifter.emit.int_val(byte))
        };
        let byte = match want {
            _ if is_simple => self.guard(is_inside, Reason::Bounds).and_then(|proof| load(self, proof)),
            Want::Fixed { .. } => self.choose(
                is_inside,
                LIKELY,
                |lifter| {
                    let proof = lifter.emit.arm();
                    load(lifter, Some(proof))
                },
                |lifter| Ok(lifter.emit.nil()),
            ),
            _ => return Ok(None),
        };
        Ok(Some(List::of(&[byte?])))
    }

    pub(super) fn string_char(&mut self, code: Val) -> Flow<Option<Val>> {
        let code = or_call!(self.int_argument(code)?).word();
        let is_byte = self.emit.lt_u(code, 256);
        let proof = self.guard(is_byte, Reason::Error)?;
        Ok(Some(self.one_byte_string(code, proof)))
    }

    pub(super) fn string_sub(&mut self, string: Val, first: Val, last: Option<Val>) -> Flow<Option<Val>> {
        let (string, first) =
            (or_call!(self.assume_tag(string, Tag::Str)?), or_call!(self.int_argument(first)?).word());
        let last = match last.filter(|last| !last.is(Tag::Nil)) {
            Some(last) => or_call!(self.int_argument(last)?).word(),
            None => self.emit.word(-1),
        };
        let length = self.string_length(string).word();
        let general = |lifter: &mut Self| {
            let (first, last) =
                (lifter.absolute_position(first, length), lifter.absolute_position(last, length));
            let (starts_inside, ends_inside, offset) =
                (lifter.emit.lt(0, first), lifter.emit.lt(last, length), lifter.emit.sub(first, 1));
            let (start, end) =
                (lifter.emit.select(starts_inside, offset, 0), lifter.emit.select(ends_inside, last, length));
            let (has_bytes, count) = (lifter.emit.lt(start, end), lifter.emit.sub(end, start));
            let (start, count) =
                (lifter.emit.select(has_bytes, start, 0), lifter.emit.select(has_bytes, count, 0));
            let part = lifter.emit.call_leaf(helpers::SUBSTRING, (Vm, string, start, count));
            lifter.made_object(part, Reason::Error)
        };
        if first != last {
            return general(self).map(Some);
        }
        let offset = self.emit.sub(first, 1);
        let is_inside = self.emit.lt_u(offset, length);
        let single = |lifter: &mut Self| {
            let proof = lifter.emit.arm();
            let byte = lifter.byte_at(string, offset, Some(proof));
            Ok(lifter.one_byte_string(byte, None))
        };
        self.choose(
            is_inside,
            if self.emit.as_int(first).is_some_and(|first| first < 0) { 0.0 } else { LIKELY },
            single,
            general,
        )
        .map(Some)
    }
}
