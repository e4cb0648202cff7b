//! The types of values, and sets of them.

use std::fmt;

/// The type of a value. The payload of `Nil`, `False` and `True` is arbitrary, so that storing
/// one takes a single byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum Tag {
    Nil,
    False,
    True,
    Int,
    Float,
    LightUserdata,
    /// The position of a `pairs` loop, kept in place of its closing value. Scripts never see one.
    Cursor,
    /// A removed table key whose object may be gone. Its address still places it for `next`.
    DeadKey,
    Str,
    Table,
    Closure,
    Host,
    Userdata,
    Thread,
    /// The register of a captured local.
    Cell,
    Proto,
}

impl Tag {
    /// Tags from this one on point into the heap.
    pub const FIRST_REFERENCE: Tag = Tag::Str;

    #[rustfmt::skip]
    const ALL: [Tag; 16] = [
        Tag::Nil, Tag::False, Tag::True, Tag::Int, Tag::Float, Tag::LightUserdata, Tag::Cursor, Tag::DeadKey,
        Tag::Str, Tag::Table, Tag::Closure, Tag::Host, Tag::Userdata, Tag::Thread, Tag::Cell, Tag::Proto,
    ];

    /// The tag in the low four bits of `bits`.
    #[inline(always)]
    pub fn from_bits(bits: u64) -> Tag {
        const _: () = assert!(Tag::Proto as u8 == 15);
        // SAFETY: the tags are numbered from 0 to 15. Indexing a table of them would cost a load.
        unsafe { std::mem::transmute::<u8, Tag>(bits as u8 & 15) }
    }

    /// Whether the payload means anything.
    #[inline(always)]
    pub fn has_payload(self) -> bool {
        self > Tag::True
    }

    /// What `type` answers.
    pub fn type_name(self) -> &'static str {
        match self {
            Tag::Nil | Tag::Cursor | Tag::DeadKey | Tag::Cell | Tag::Proto => "nil",
            Tag::False | Tag::True => "boolean",
            Tag::Int | Tag::Float => "number",
            Tag::LightUserdata | Tag::Userdata => "userdata",
            Tag::Str => "string",
            Tag::Table => "table",
            Tag::Closure | Tag::Host => "function",
            Tag::Thread => "thread",
        }
    }
}

/// A set of tags.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct TagSet(pub u16);

impl TagSet {
    pub const EMPTY: TagSet = TagSet(0);
    pub const NIL: TagSet = TagSet::of(Tag::Nil);
    pub const INT: TagSet = TagSet::of(Tag::Int);
    pub const FLOAT: TagSet = TagSet::of(Tag::Float);
    pub const STRING: TagSet = TagSet::of(Tag::Str);
    pub const FALSY: TagSet = TagSet::of(Tag::Nil).with(Tag::False);
    pub const BOOLEAN: TagSet = TagSet::of(Tag::False).with(Tag::True);
    pub const NUMBER: TagSet = TagSet::of(Tag::Int).with(Tag::Float);
    pub const REFERENCE: TagSet = TagSet(u16::MAX << Tag::FIRST_REFERENCE as u8);
    /// Every tag that a script can hold.
    pub const ANY: TagSet =
        TagSet(!TagSet::of(Tag::Cursor).with(Tag::DeadKey).with(Tag::Cell).with(Tag::Proto).0);
    pub const NOT_NIL: TagSet = TagSet::ANY.without(TagSet::NIL);

    #[inline(always)]
    pub const fn of(tag: Tag) -> TagSet {
        TagSet(1 << tag as u8)
    }

    /// What an element with `tag` adds to its array's kinds. The two booleans count as one kind, since an
    /// array that has only one of them mostly gets the other soon.
    #[inline(always)]
    pub const fn kind_of(tag: Tag) -> TagSet {
        if matches!(tag, Tag::False | Tag::True) { TagSet::BOOLEAN } else { TagSet::of(tag) }
    }

    #[inline(always)]
    pub const fn with(self, tag: Tag) -> TagSet {
        self.union(TagSet::of(tag))
    }

    #[inline(always)]
    pub const fn union(self, other: TagSet) -> TagSet {
        TagSet(self.0 | other.0)
    }

    pub const fn intersection(self, other: TagSet) -> TagSet {
        TagSet(self.0 & other.0)
    }

    pub const fn without(self, other: TagSet) -> TagSet {
        TagSet(self.0 & !other.0)
    }

    pub const fn contains(self, tag: Tag) -> bool {
        self.overlaps(TagSet::of(tag))
    }

    pub const fn overlaps(self, other: TagSet) -> bool {
        self.0 & other.0 != 0
    }

    pub const fn is_within(self, other: TagSet) -> bool {
        self.0 & !other.0 == 0
    }

    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The only member, if there is exactly one.
    pub fn single(self) -> Option<Tag> {
        self.0.is_power_of_two().then(|| Tag::from_bits(self.0.trailing_zeros().into()))
    }

    pub fn iter(self) -> impl Iterator<Item = Tag> {
        Tag::ALL.into_iter().filter(move |&tag| self.contains(tag))
    }
}

impl fmt::Debug for TagSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
