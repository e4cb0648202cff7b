//! Typed calls of helpers: what the lifter passes for each type of parameter, and gets for each type of result.
//!
//! A call with the wrong number or kind of arguments does not compile. The lifter's values carry their
//! Lua type only as data, so that one is checked when the call is lifted.

use std::marker::PhantomData;

use moontide_bytecode::CompareOp;
use moontide_bytecode::number::ArithOp;
use moontide_heap::profile::FieldSite;
use moontide_heap::{Event, Proto, Str, Table, Tag, TagSet, Thread};
use moontide_ir::{CallKind, Groups, NodeId, Nodes};
use moontide_vm::tier::{Machine, Packed, Suspension};

use super::value::{List, Val};
use super::{Emitter, Word};
use crate::runtime::{Caller, Flag, MaybeValue, Operands, RawValue, Suspensions, ValueList};

/// Both targets pass at least so many words in registers. The two words of a struct stay in order only there.
const ARGUMENT_REGISTERS: usize = 6;

/// A function that compiled code calls, with the tuple `P` of its parameters and the result `R`.
/// `Class` is [`RunsLua`], [`Leaf`] or [`Pure`].
pub(crate) struct Helper<P, R, Class> {
    /// An address is not known as a number until run time.
    address: fn() -> usize,
    kind: CallKind,
    reads: Groups,
    writes: Groups,
    signature: PhantomData<fn(P, Class) -> R>,
}

impl<P, R, Class> Clone for Helper<P, R, Class> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P, R, Class> Copy for Helper<P, R, Class> {}

/// It may run Lua code, and so do anything. A call of it needs a frame state.
pub(crate) enum RunsLua {}
/// It neither runs Lua code, collects nor raises, and touches only the memory that it declares.
pub(crate) enum Leaf {}
/// Its result depends only on its arguments, so a call of it may be moved, shared or removed.
pub(crate) enum Pure {}

impl<P, R, Class> Helper<P, R, Class> {
    pub(super) const fn new(address: fn() -> usize) -> Self {
        let (reads, writes) = (Groups::NONE, Groups::NONE);
        Helper { address, kind: CallKind::Runtime, reads, writes, signature: PhantomData }
    }

    pub(crate) fn address(&self) -> usize {
        (self.address)()
    }
}

impl<P, R> Helper<P, R, Leaf> {
    pub(super) const fn reads(self, reads: Groups) -> Self {
        Helper { reads, ..self }
    }

    pub(super) const fn writes(self, writes: Groups) -> Self {
        Helper { writes, ..self }
    }

    /// It is called so seldom that the call should save all registers itself.
    pub(super) const fn cold(self) -> Self {
        Helper { kind: CallKind::Cold, ..self }
    }
}

impl Emitter {
    pub(crate) fn call_leaf<P, R: Returned>(
        &mut self,
        helper: Helper<P, R, Leaf>,
        arguments: impl Arguments<P>,
    ) -> R::Lifted {
        let (target, words) = self.prepare_call(&helper, arguments);
        let results = self.b.call(helper.kind, (helper.reads, helper.writes), target, &words, R::WORDS, None);
        R::lift(self, &results)
    }

    pub(crate) fn call_pure<P>(
        &mut self,
        helper: Helper<P, f64, Pure>,
        arguments: impl Arguments<P>,
    ) -> NodeId {
        let floats = arguments.pass(self);
        self.b.pure_call(helper.address() as u64, &floats)
    }

    /// Returns the two words of the packed results. `state` describes the frames that wait for them.
    pub(crate) fn call_running_lua<P>(
        &mut self,
        helper: Helper<P, Packed, RunsLua>,
        arguments: impl Arguments<P>,
        state: Option<NodeId>,
    ) -> Nodes {
        let (target, words) = self.prepare_call(&helper, arguments);
        self.b.call(helper.kind, (Groups::ALL, Groups::ALL), target, &words, Packed::WORDS, state)
    }

    fn prepare_call<P, R, Class>(
        &mut self,
        helper: &Helper<P, R, Class>,
        arguments: impl Arguments<P>,
    ) -> (NodeId, Nodes) {
        let words = arguments.pass(self);
        assert!(words.len() <= ARGUMENT_REGISTERS, "a helper takes all its arguments in registers");
        (self.word(helper.address()), words)
    }
}

/// What the lifter may give for a parameter of type `P`.
pub(crate) trait Argument<P> {
    /// Adds the words that go in registers, after storing whatever goes in the transfer buffer.
    fn pass(self, emit: &mut Emitter, words: &mut Nodes);
}

/// Stands for the VM as an argument.
pub(crate) struct Vm;

macro_rules! arguments {
    ($([$($generics:tt)*] $parameter:ty = |$emit:pat_param, $name:tt: $argument:ty| $words:expr;)*) => {$(
        impl<$($generics)*> Argument<$parameter> for $argument {
            fn pass(self, emit: &mut Emitter, words: &mut Nodes) {
                let ($emit, $name) = (emit, self);
                words.extend($words);
            }
        }
    )*};
}

arguments! {
    [] &Machine = |emit, _: Vm| [emit.word(emit.addresses.vm)];
    [] &mut Machine = |emit, _: Vm| [emit.word(emit.addresses.vm)];
    [W: Word] usize = |emit, word: W| [emit.word(word)];
    [W: Word] u64 = |emit, word: W| [emit.word(word)];
    [W: Word] i64 = |emit, word: W| [emit.word(word)];
    [] f64 = |_, float: NodeId| [float];
    [] ArithOp = |emit, op: ArithOp| [emit.word(op as usize)];
    [] CompareOp = |emit, op: CompareOp| [emit.word(op as usize)];
    [] Event = |emit, event: Event| [emit.word(event as usize)];
    [] &FieldSite = |emit, site: &FieldSite| [emit.word(std::ptr::from_ref(site) as usize)];
    [] Table = |_, table: Val| [address_of(table, Tag::Table)];
    [] Str = |_, string: Val| [address_of(string, Tag::Str)];
    [] Proto = |_, proto: Val| [address_of(proto, Tag::Proto)];
    [] Thread = |_, thread: Val| [address_of(thread, Tag::Thread)];
    [] &Suspension = |emit, suspension: &Suspension| [emit.word(std::ptr::from_ref(suspension) as usize)];
    [] Suspensions = |emit, all: &[Suspension]| [emit.word(all.as_ptr() as usize), emit.word(all.len())];
    [] RawValue = |emit, val: Val| emit.halves(val);
    [] Operands = |emit, operands: &[Val]| {
        emit.pass_operands(operands);
        [emit.word(operands.len())]
    };
    [] ValueList = |emit, list: &List| if let Some(bounded) = emit.bounded(list) {
        emit.pass_operands(&bounded.padded);
        [bounded.count, emit.word(0)]
    } else {
        emit.pass_operands(&list.values);
        [emit.word(list.values.len()), list.pack.map_or_else(|| emit.word(0), |pack| address_of(pack, Tag::Table))]
    };
    [const N: usize] Caller<N> = |emit, operands: [Val; N]| {
        emit.pass_operands(&operands);
        [emit.frame_address()]
    };
}

fn address_of(object: Val, tag: Tag) -> NodeId {
    assert!(object.is(tag), "a helper that takes {tag:?} is given {:?}", object.tags);
    object.word()
}

/// A tuple with an [`Argument`] for each of the parameters `P`.
pub(crate) trait Arguments<P> {
    fn pass(self, emit: &mut Emitter) -> Nodes;
}

macro_rules! tuples {
    ($(($($index:tt $parameter:ident $argument:ident),*))*) => {$(
        impl<$($parameter, $argument: Argument<$parameter>),*> Arguments<($($parameter,)*)> for ($($argument,)*) {
            fn pass(self, emit: &mut Emitter) -> Nodes {
                let mut words = Nodes::new();
                $(self.$index.pass(emit, &mut words);)*
                words
            }
        }
    )*};
}

tuples! {
    (0 P0 A0)
    (0 P0 A0, 1 P1 A1)
    (0 P0 A0, 1 P1 A1, 2 P2 A2)
    (0 P0 A0, 1 P1 A1, 2 P2 A2, 3 P3 A3)
    (0 P0 A0, 1 P1 A1, 2 P2 A2, 3 P3 A3, 4 P4 A4)
    (0 P0 A0, 1 P1 A1, 2 P2 A2, 3 P3 A3, 4 P4 A4, 5 P5 A5)
}

/// A type that a helper returns, and what the lifter gets for it.
pub(crate) trait Returned {
    const WORDS: u8;
    type Lifted;

    fn lift(emit: &mut Emitter, words: &[NodeId]) -> Self::Lifted;
}

/// A result that may be missing. `val` may be used only after a test of `exists`.
pub(crate) struct Nullable {
    pub exists: NodeId,
    pub val: Val,
}

macro_rules! results {
    ($($result:ty = |$emit:pat_param, [$($word:ident),*]| -> $lifted:ty $body:block)*) => {$(
        impl Returned for $result {
            const WORDS: u8 = <[&str]>::len(&[$(stringify!($word)),*]) as u8;
            type Lifted = $lifted;

            fn lift($emit: &mut Emitter, words: &[NodeId]) -> $lifted {
                let &[$($word),*] = words else { unreachable!("the call has `WORDS` results") };
                $body
            }
        }
    )*};
}

results! {
    () = |_, []| -> () {}
    i64 = |_, [word]| -> NodeId { word }
    u64 = |_, [word]| -> NodeId { word }
    Flag = |emit, [word]| -> NodeId { emit.ne(word, 0) }
    Packed = |_, [tags, first]| -> [NodeId; 2] { [tags, first] }
    RawValue = |emit, [tag, bits]| -> Val { emit.tagged(TagSet::ANY, tag, bits) }
    MaybeValue = |emit, [tag, bits]| -> Nullable {
        Nullable { exists: emit.ne(tag, MaybeValue::NONE), val: emit.tagged(TagSet::ANY, tag, bits) }
    }
    Option<Table> = |emit, [address]| -> Nullable {
        Nullable { exists: emit.ne(address, 0), val: emit.with_tag(Tag::Table, address) }
    }
    Option<Str> = |emit, [address]| -> Nullable {
        Nullable { exists: emit.ne(address, 0), val: emit.with_tag(Tag::Str, address) }
    }
}
