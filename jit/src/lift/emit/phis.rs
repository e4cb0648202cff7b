//! Passing Lua values from one block to another, as the block's parameters.

use moontide_heap::{Tag, TagSet};
use moontide_ir::{Label, Nodes, Type};

use super::Emitter;
use super::value::{BARE, Payload, Val};

/// How a value with some tags is passed to a block.
#[derive(Clone, Copy)]
pub(crate) struct Form(pub TagSet);

impl Form {
    pub(crate) fn types(self) -> impl Iterator<Item = Type> {
        let payload: &[Type] = match self.0 {
            tags if tags.is_within(BARE) => &[],
            tags if tags == TagSet::FLOAT => &[Type::F64],
            TagSet::NUMBER => &[Type::I64, Type::F64],
            _ => &[Type::I64],
        };
        self.0.single().is_none().then_some(Type::I64).into_iter().chain(payload.iter().copied())
    }
}

impl Emitter {
    /// Ends the current block with a jump that passes each value in its form.
    pub(crate) fn jump_with(&mut self, block: Label, values: impl Iterator<Item = (Val, Form)>) {
        let mut arguments = Nodes::new();
        for (val, form) in values {
            let mut types = form.types();
            if form.0.single().is_none() {
                types.next();
                arguments.push(val.tag);
            }
            for ty in types {
                arguments.push(match ty {
                    _ if !val.tags.is_within(form.0) => self.b.undef(ty),
                    Type::F64 => self.float_of(val),
                    _ if form.0 == TagSet::NUMBER && val.is(Tag::Float) => self.b.undef(ty),
                    _ if form.0 == TagSet::NUMBER => val.word(),
                    _ => self.bits(val),
                });
            }
        }
        self.b.jump(block, &arguments);
    }

    /// The values that the current block was passed in these forms. References among them still
    /// need an anchor if the block is a loop's header.
    pub(crate) fn parameters(&mut self, block: Label, forms: impl Iterator<Item = Form>) -> Vec<Val> {
        let mut parameters = Nodes::from_slice(self.b.params(block)).into_iter();
        let mut next = || parameters.next().expect("the block has a parameter for each type");
        let mut values = Vec::new();
        for Form(tags) in forms {
            let tag = tags.single().map_or_else(&mut next, |tag| self.b.int(tag as i64));
            let payload = match tags {
                _ if tags.is_within(BARE) => Payload::None,
                _ if tags == TagSet::FLOAT => Payload::Float(next()),
                TagSet::NUMBER => Payload::Number { int: next(), float: next() },
                _ => Payload::Bits(next()),
            };
            values.push(Val { tags, tag, payload, proof: None });
        }
        values
    }
}
