//! Lua values as the lifter knows them: a set of possible tags, and nodes for tag and payload.

use moontide_heap::{Tag, TagSet};
use moontide_ir::{NodeId, Type};
use smallvec::SmallVec;

use super::{Emitter, Word};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Payload {
    /// Nil or a boolean.
    None,
    Bits(NodeId),
    Float(NodeId),
    /// An integer or a float. `float` is its value either way, so that `sum = 0` followed by
    /// float arithmetic costs nothing; `int` means something only for an integer.
    Number {
        int: NodeId,
        float: NodeId,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Val {
    pub tags: TagSet,
    pub tag: NodeId,
    pub payload: Payload,
    /// The test that established `tags`. Loads through the payload depend on it.
    pub proof: Option<NodeId>,
}

pub(crate) type Vals = SmallVec<[Val; 4]>;

/// Some values, and perhaps any number more in an array made for the purpose: a *pack*.
#[derive(Clone, Default)]
pub(crate) struct List {
    pub values: Vals,
    pub pack: Option<Val>,
}

impl List {
    pub(crate) fn of(values: &[Val]) -> List {
        List { values: values.into(), pack: None }
    }
}

/// The tags that have no payload.
pub(crate) const BARE: TagSet = TagSet::BOOLEAN.with(Tag::Nil);

impl Val {
    pub(crate) fn is(self, tag: Tag) -> bool {
        self.tags == TagSet::of(tag)
    }

    pub(crate) fn may_be(self, tag: Tag) -> bool {
        self.tags.contains(tag)
    }

    pub(crate) fn is_number(self) -> bool {
        self.tags.is_within(TagSet::NUMBER)
    }

    /// The payload of an integer or a reference.
    pub(crate) fn word(self) -> NodeId {
        match self.payload {
            Payload::Bits(word) | Payload::Number { int: word, .. } => word,
            Payload::None | Payload::Float(_) => unreachable!("the value is {:?}", self.tags),
        }
    }
}

impl Emitter {
    /// A value as two words.
    pub(crate) fn halves(&mut self, val: Val) -> [NodeId; 2] {
        [val.tag, self.bits(val)]
    }

    pub(crate) fn nil(&mut self) -> Val {
        self.typed(Tag::Nil, Payload::None)
    }

    fn typed(&mut self, tag: Tag, payload: Payload) -> Val {
        Val { tags: TagSet::of(tag), tag: self.b.int(tag as i64), payload, proof: None }
    }

    /// A value whose tag is known, from its payload as a word.
    pub(crate) fn with_tag(&mut self, tag: Tag, word: NodeId) -> Val {
        let payload = match tag {
            Tag::Float => Payload::Float(self.b.bits_to_float(word)),
            _ if tag.has_payload() => Payload::Bits(word),
            _ => Payload::None,
        };
        self.typed(tag, payload)
    }

    pub(crate) fn int_val(&mut self, int: impl Word) -> Val {
        let int = self.word(int);
        self.with_tag(Tag::Int, int)
    }

    pub(crate) fn float_val(&mut self, float: NodeId) -> Val {
        self.typed(Tag::Float, Payload::Float(float))
    }

    pub(crate) fn bool_val(&mut self, condition: NodeId) -> Val {
        let tag = self.select(condition, Tag::True, Tag::False);
        self.tagged(TagSet::BOOLEAN, tag, tag)
    }

    /// A value whose tag is one of `tags`.
    pub(crate) fn tagged(&mut self, tags: TagSet, tag: NodeId, word: NodeId) -> Val {
        match tags.single().or(self.b.as_int(tag).map(|tag| Tag::from_bits(tag as u64))) {
            Some(tag) => self.with_tag(tag, word),
            None => Val {
                tags,
                tag,
                payload: if tags.is_within(BARE) { Payload::None } else { Payload::Bits(word) },
                proof: None,
            },
        }
    }

    /// The payload as a word, whatever the tag.
    pub(crate) fn bits(&mut self, val: Val) -> NodeId {
        match val.payload {
            Payload::None => self.b.undef(Type::I64),
            Payload::Bits(word) => word,
            Payload::Float(float) => self.b.float_to_bits(float),
            Payload::Number { int, float } => {
                let (is_int, float) = (self.eq(val.tag, Tag::Int), self.b.float_to_bits(float));
                self.b.select(is_int, int, float)
            }
        }
    }

    /// A number's value as a float.
    pub(crate) fn float_of(&mut self, val: Val) -> NodeId {
        match val.payload {
            Payload::Float(float) | Payload::Number { float, .. } => float,
            _ if val.is(Tag::Int) => self.b.int_to_float(val.word()),
            _ => {
                let is_float = self.eq(val.tag, Tag::Float);
                let (float, converted) = (self.b.bits_to_float(val.word()), self.b.int_to_float(val.word()));
                self.b.select(is_float, float, converted)
            }
        }
    }

    /// `val`, once its tag is known to be in `tags`, which it may be.
    pub(crate) fn narrowed(&mut self, val: Val, tags: TagSet, proof: Option<NodeId>) -> Val {
        let tags = val.tags.intersection(tags);
        let narrow = match (tags.single(), val.payload) {
            (Some(Tag::Float), Payload::Number { float, .. }) => self.float_val(float),
            (Some(tag), Payload::Bits(word) | Payload::Number { int: word, .. }) => self.with_tag(tag, word),
            (Some(tag), payload) => self.typed(tag, payload),
            (None, _) if tags.is_within(BARE) => Val { tags, payload: Payload::None, ..val },
            (None, _) => Val { tags, ..val },
        };
        Val { proof: proof.filter(|_| tags.overlaps(TagSet::REFERENCE)), ..narrow }
    }

    /// Whether the value's tag is one of `tags`.
    pub(crate) fn has_tag_in(&mut self, val: Val, tags: TagSet) -> NodeId {
        let (inside, outside) = (val.tags.intersection(tags), val.tags.without(tags));
        let bounds = |set: TagSet| (set.0.trailing_zeros() as i64, 15 - i64::from(set.0.leading_zeros()));
        let ((low, high), (other_low, other_high)) = (bounds(inside), bounds(outside));
        if inside.is_empty() || outside.is_empty() {
            self.b.bool(outside.is_empty())
        } else if low == high && (other_low != other_high || low > other_low) {
            // Of two tags, the higher may be a reference, and a test for it is its proof on either arm.
            self.eq(val.tag, low)
        } else if other_low == other_high {
            self.ne(val.tag, other_low)
        } else if other_high < low {
            self.lt_u(other_high, val.tag)
        } else if high < other_low {
            self.lt_u(val.tag, other_low)
        } else if outside.iter().all(|tag| !(low..=high).contains(&(tag as i64))) {
            let offset = self.sub(val.tag, low);
            self.le_u(offset, high - low)
        } else {
            let shifted = self.shr_u(i64::from(inside.0), val.tag);
            self.has_bits(shifted, 1)
        }
    }
}
