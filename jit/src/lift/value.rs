//! Lua values as the lifter knows them: a set of possible tags, and nodes for tag and payload.

use moontide_heap::{Tag, TagSet, Unpacked, Value};
use moontide_ir::{Builder, NodeId, Type};
use smallvec::SmallVec;

use super::Lifter;
use super::emit::Word;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Payload {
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
pub(super) struct Val {
    pub tags: TagSet,
    pub tag: NodeId,
    pub payload: Payload,
    /// The test that established `tags`. Loads through the payload depend on it.
    pub proof: Option<NodeId>,
}

pub(super) type Vals = SmallVec<[Val; 4]>;

/// Some values, and perhaps any number more in an array made for the purpose: a *pack*.
#[derive(Clone, Default)]
pub(super) struct List {
    pub values: Vals,
    pub pack: Option<Val>,
}

impl List {
    pub(super) fn of(values: &[Val]) -> List {
        List { values: values.into(), pack: None }
    }
}

/// The tags that have no payload.
pub(super) const BARE: TagSet = TagSet::BOOLEAN.with(Tag::Nil);

impl Val {
    pub(super) fn nil(b: &mut Builder) -> Val {
        Val { tags: TagSet::NIL, tag: b.int(Tag::Nil as i64), payload: Payload::None, proof: None }
    }

    pub(super) fn is(self, tag: Tag) -> bool {
        self.tags == TagSet::of(tag)
    }

    pub(super) fn may_be(self, tag: Tag) -> bool {
        self.tags.contains(tag)
    }

    pub(super) fn is_number(self) -> bool {
        self.tags.is_within(TagSet::NUMBER)
    }

    /// The payload of an integer or a reference.
    pub(super) fn word(self) -> NodeId {
        match self.payload {
            Payload::Bits(word) | Payload::Number { int: word, .. } => word,
            Payload::None | Payload::Float(_) => unreachable!("the value is {:?}", self.tags),
        }
    }
}

impl Lifter<'_> {
    pub(super) fn nil(&mut self) -> Val {
        Val::nil(&mut self.b)
    }

    fn typed(&mut self, tag: Tag, payload: Payload) -> Val {
        Val { tags: TagSet::of(tag), tag: self.b.int(tag as i64), payload, proof: None }
    }

    /// A value whose tag is known, from its payload as a word.
    pub(super) fn with_tag(&mut self, tag: Tag, word: NodeId) -> Val {
        let payload = match tag {
            Tag::Float => Payload::Float(self.b.bits_to_float(word)),
            _ if tag.has_payload() => Payload::Bits(word),
            _ => Payload::None,
        };
        self.typed(tag, payload)
    }

    pub(super) fn int_val(&mut self, int: impl Word) -> Val {
        let int = self.word(int);
        self.with_tag(Tag::Int, int)
    }

    pub(super) fn float_val(&mut self, float: NodeId) -> Val {
        self.typed(Tag::Float, Payload::Float(float))
    }

    pub(super) fn bool_val(&mut self, condition: NodeId) -> Val {
        let tag = self.select(condition, Tag::True, Tag::False);
        self.tagged(TagSet::BOOLEAN, tag, tag)
    }

    /// A value whose tag is one of `tags`.
    pub(super) fn tagged(&mut self, tags: TagSet, tag: NodeId, word: NodeId) -> Val {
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

    /// Makes the code refer to `value`, and so die with it.
    pub(super) fn hold(&mut self, value: Value) {
        if value.is_reference() && self.objects.insert(value.bits(), value).is_none() {
            self.vm.heap.memory.promote(value);
            self.tables.objects.push(value);
        }
    }

    pub(super) fn constant(&mut self, value: impl Into<Value>) -> Val {
        let value = value.into();
        self.hold(value);
        if let Unpacked::Float(float) = value.unpack() {
            let float = self.b.float(float);
            return self.float_val(float);
        }
        let word = self.b.int(value.bits() as i64);
        self.with_tag(value.tag(), word)
    }

    /// The value, if it is known. An address counts only if the lifter put it there: on a path
    /// that cannot run, any number may pass for a reference.
    pub(super) fn as_constant(&self, val: Val) -> Option<Value> {
        match (val.tags.single()?, val.payload) {
            (Tag::Nil, _) => Some(Value::NIL),
            (tag, Payload::None) => Some((tag == Tag::True).into()),
            (_, Payload::Float(float)) => self.b.as_float(float).map(Value::from),
            (Tag::Int, _) => self.b.as_int(val.word()).map(Value::from),
            (tag, _) => self
                .objects
                .get(&(self.b.as_int(val.word())? as u64))
                .copied()
                .filter(|object| object.tag() == tag),
        }
    }

    /// The payload as a word, whatever the tag.
    pub(super) fn bits(&mut self, val: Val) -> NodeId {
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
    pub(super) fn float_of(&mut self, val: Val) -> NodeId {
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
    pub(super) fn narrowed(&mut self, val: Val, tags: TagSet, proof: Option<NodeId>) -> Val {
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
    pub(super) fn has_tag_in(&mut self, val: Val, tags: TagSet) -> NodeId {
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
