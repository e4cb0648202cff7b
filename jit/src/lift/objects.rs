//! The objects in the code: those that it embeds as constants, and those that it makes and stores into.

use moontide_heap::{Tag, TagSet, Unpacked, Value};
use moontide_ir::NodeId;

use super::emit::layout::HEADER;
use super::emit::{Nullable, Payload, Val};
use super::{Flow, Lifter};
use crate::reason::Reason;

impl Lifter<'_> {
    pub(super) fn constant(&mut self, value: impl Into<Value>) -> Val {
        let value = value.into();
        self.heap.hold(value);
        if let Unpacked::Float(float) = value.unpack() {
            let float = self.emit.float(float);
            return self.emit.float_val(float);
        }
        let word = self.emit.int(value.bits() as i64);
        self.emit.with_tag(value.tag(), word)
    }

    /// The value, if it is known. An address counts only if the lifter put it there: on a path
    /// that cannot run, any number may pass for a reference.
    pub(super) fn as_constant(&self, val: Val) -> Option<Value> {
        match (val.tags.single()?, val.payload) {
            (Tag::Nil, _) => Some(Value::NIL),
            (tag, Payload::None) => Some((tag == Tag::True).into()),
            (_, Payload::Float(float)) => self.emit.as_float(float).map(Value::from),
            (Tag::Int, _) => self.emit.as_int(val.word()).map(Value::from),
            (tag, _) => {
                self.heap.held_at(self.emit.as_int(val.word())? as u64).filter(|object| object.tag() == tag)
            }
        }
    }

    /// Follows the store of `val` in `object`.
    pub(super) fn barrier(&mut self, object: Val, val: Val) {
        // The objects in the code are old already, and a cycle keeps the strings among them.
        let is_literal = self.as_constant(val).is_some_and(|constant| constant.tag() == Tag::Str);
        if val.tags.overlaps(TagSet::REFERENCE) && !is_literal {
            let is_reference = self.emit.has_tag_in(val, TagSet::REFERENCE);
            self.emit.barrier(object.word(), val.tag, val.word(), is_reference);
        }
        self.note_store(object);
    }

    /// Allocates an object. The caller initialises all but its header.
    pub(super) fn allocate(&mut self, tag: Tag, size: usize, flags: u8) -> Val {
        let address = self.emit.alloc(size as u32);
        let object = self.emit.with_tag(tag, address);
        self.emit.store(object, HEADER, usize::from(flags));
        self.allocations += 1;
        self.state.fresh.push(address);
        object
    }

    /// Keeps escape analysis from removing an object that the VM may look for in a frame state.
    pub(super) fn require_allocated(&mut self, object: Val) {
        if self.as_constant(object).is_none() {
            self.emit.pass_operands(&[object]);
        }
    }

    /// The object that a helper has made. If it could not, the code is left for `reason`.
    pub(super) fn made_object(&mut self, object: Nullable, reason: Reason) -> Flow<Val> {
        let proof = self.guard(object.exists, reason)?;
        Ok(Val { proof, ..object.val })
    }

    /// The pack that a helper has made of arguments or results. If memory ran out, `state` goes on.
    pub(super) fn made_pack(&mut self, pack: Nullable, state: NodeId) -> Flow<Val> {
        let proof = self.guard_with(pack.exists, Reason::Error, state)?;
        Ok(Val { proof, ..pack.val })
    }
}
