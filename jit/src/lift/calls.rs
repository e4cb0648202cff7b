//! Calls: finding the callee, and calling what is not inlined.

use moontide_bytecode::OPEN;
use moontide_heap::profile::{Target, ValueCount};
use moontide_heap::{Event, Intrinsic, Proto, Tag, TagSet};
use moontide_ir::{CallKind, Groups, NodeId};
use moontide_vm::tier::{Packed, TAIL_CALLED};

use super::emit::layout::{ENTRY, PROTO};
use super::emit::{Address, Arguments, Helper, Incoming, List, RunsLua, Val, Vals, Vm, helpers};
use super::facts::Fact;
use super::{Ended, Flow, Lifter};
use crate::history::History;
use crate::reason::Reason;
use crate::unit::StateLayout;

/// More results than this for an open count are kept in a pack.
const MAX_FIXED_RESULTS: u8 = 16;

/// The results that a caller wants, and what it has seen of them.
#[derive(Clone, Copy)]
pub(super) enum Want {
    /// `seen` has the tags of the first.
    Fixed {
        count: u8,
        seen: TagSet,
    },
    Open {
        counts: ValueCount,
        seen: TagSet,
    },
    /// All of them, for the caller of the compiled code.
    Forward,
}

impl Want {
    /// What the call at `pc` wants.
    pub(super) fn at(proto: Proto, pc: usize, count: u8) -> Want {
        let seen = proto.code[pc].feedback.seen();
        if count == OPEN {
            Want::Open { counts: proto.call_site(pc).results(), seen }
        } else {
            Want::Fixed { count, seen }
        }
    }
}

/// Where a callee's results go.
#[derive(Clone, Copy)]
pub(super) enum Return {
    /// To the current instruction.
    Here(Want),
    /// To whatever waits for the current function: this is a tail call.
    ToCaller,
    /// To an inlined `pcall`, which has this state.
    ToPcall(NodeId, Want),
}

/// The frames that wait for a callee.
#[derive(Clone, Copy)]
pub(super) struct Waiting {
    /// Absent if none of them is in this code.
    pub state: Option<NodeId>,
    pub want: Want,
    pub is_tail_call: bool,
}

impl Lifter<'_> {
    pub(super) fn want(&self, to: Return) -> Want {
        match to {
            Return::Here(want) | Return::ToPcall(_, want) => want,
            Return::ToCaller => self.scope.want,
        }
    }

    /// A tail call of a Lua function replaces the current frame. One of a host function does not.
    pub(super) fn waiting(&mut self, to: Return, is_lua: bool) -> Waiting {
        let (state, is_tail_call) = match to {
            Return::ToPcall(state, _) => (Some(state), false),
            Return::ToCaller if is_lua => (self.scope.parent, true),
            Return::ToCaller | Return::Here(_) => (Some(self.state_in_call()), false),
        };
        Waiting { state, want: self.want(to), is_tail_call }
    }

    /// The prototype of a closure, if it is known.
    pub(super) fn known_proto(&self, callee: Val) -> Option<Proto> {
        let made_here = || self.closures.get(&callee.word()).map(|&(proto, _)| proto);
        callee.is(Tag::Closure).then(|| {
            self.as_constant(callee)
                .and_then(|callee| callee.as_closure())
                .map(|closure| closure.proto)
                .or_else(made_here)
        })?
    }

    /// Calls `callee` for the current instruction, which has a profile of its targets.
    pub(super) fn call_profiled(&mut self, callee: Val, args: List, to: Return) -> Flow<List> {
        let targets: Vec<Target> =
            self.scope.proto.call_site(self.scope.pc).targets().all().into_iter().flatten().collect();
        if callee.may_be(Tag::Host)
            && targets.iter().all(|target| matches!(target, Target::Host(_)))
            && let Some(profile) = self.resume_profile()
        {
            return self.resume_in_place(&profile, callee, args, to);
        }
        self.call_one_of(&targets, callee, args, to)
    }

    fn call_one_of(&mut self, targets: &[Target], callee: Val, args: List, to: Return) -> Flow<List> {
        let is_known = self.known_proto(callee).is_some()
            || self.as_constant(callee).is_some_and(|callee| callee.is_function());
        if is_known || targets.is_empty() || !self.guess().trusts_profile() {
            return self.call_known(callee, args, to);
        }
        if targets == [Target::Other] {
            return self.call_through_metamethod(callee, args, to);
        }
        let is_yield = |target: &Target| matches!(target, Target::Host(host) if host.intrinsic() == Some(Intrinsic::Yield));
        if let (yields, others) = targets.iter().partition::<Vec<Target>, _>(|target| is_yield(target))
            && !yields.is_empty()
            && !others.is_empty()
        {
            return self.yield_or_call(yields[0], &others, callee, args, to);
        }
        let tags = targets.iter().fold(TagSet::EMPTY, |tags, target| match target {
            Target::Lua(_) => tags.with(Tag::Closure),
            Target::Host(host) if host.intrinsic().is_some_and(|kind| kind != Intrinsic::ResumeWrapped) => {
                tags.with(Tag::Host)
            }
            _ => TagSet::ANY,
        });
        let Some(tag) = tags.single() else { return self.call_unknown(callee, args, to) };
        let callee = self.expect(callee, tags, Reason::Target)?;
        let identity = if tag == Tag::Closure { self.emit.load(callee, PROTO) } else { callee.word() };
        let test = |lifter: &mut Self, target: Target| {
            let expected = lifter.constant(target.object());
            lifter.emit.eq(identity, expected.word())
        };
        let case = |lifter: &mut Self, target: Target, proof: Option<NodeId>| match target {
            Target::Lua(proto) => {
                lifter.call_lua(proto, Val { proof: proof.or(callee.proof), ..callee }, args.clone(), to)
            }
            _ => {
                let host = lifter.constant(target.object());
                lifter.learn(Fact::Is(callee, host));
                lifter.call_known(host, args.clone(), to)
            }
        };
        let mut other = |lifter: &mut Self| lifter.call_unknown(callee, args.clone(), to);
        let other =
            self.guess().keeps_finding_cases(Reason::Target, targets.len()).then_some(&mut other as _);
        let outer_calls = self.polymorphic_calls;
        self.polymorphic_calls += usize::from(targets.len() > 1);
        let arms = self.dispatch(targets, Reason::Target, test, case, other);
        self.polymorphic_calls = outer_calls;
        self.join_lists(arms, self.want(to))
    }

    /// A call of a callback that is sometimes `coroutine.yield`, which must not be called like an unknown function.
    fn yield_or_call(
        &mut self,
        yielder: Target,
        others: &[Target],
        callee: Val,
        args: List,
        to: Return,
    ) -> Flow<List> {
        let yielder = self.constant(yielder.object());
        let test = |lifter: &mut Self, ()| {
            let (is_host, bits) =
                (lifter.emit.has_tag_in(callee, TagSet::of(Tag::Host)), lifter.emit.bits(callee));
            let is_same = lifter.emit.eq(bits, yielder.word());
            lifter.emit.bool_and(is_host, is_same)
        };
        let case = |lifter: &mut Self, (), _| lifter.call_known(yielder, args.clone(), to);
        let mut other = |lifter: &mut Self| lifter.call_one_of(others, callee, args.clone(), to);
        let arms = self.dispatch(&[()], Reason::Target, test, case, Some(&mut other));
        self.join_lists(arms, self.want(to))
    }

    fn call_through_metamethod(&mut self, callee: Val, args: List, to: Return) -> Flow<List> {
        let shapes: Vec<_> =
            self.scope.proto.receiver_shapes(self.scope.pc).all().into_iter().flatten().collect();
        let Some(table) = self.assume_tag(callee, Tag::Table)?.filter(|_| !shapes.is_empty()) else {
            return self.call_unknown(callee, args, to);
        };
        let arms = self.by_shape(
            table,
            &shapes,
            |lifter, shaped| {
                let Some(handler) =
                    lifter.heap.handler_of(shaped.shape, Event::Call).filter(|handler| handler.is_function())
                else {
                    return lifter.call_unknown(table, args.clone(), to);
                };
                let (handler, mut args) = (lifter.constant(handler), args.clone());
                args.values.insert(0, shaped.table);
                lifter.call_known(handler, args, to)
            },
            Some(&mut |lifter| lifter.call_unknown(table, args.clone(), to)),
        );
        self.join_lists(arms, self.want(to))
    }

    /// Calls `callee`, using only what is known about it.
    pub(super) fn call_known(&mut self, callee: Val, args: List, to: Return) -> Flow<List> {
        if let Some(proto) = self.known_proto(callee) {
            return self.call_lua(proto, callee, args, to);
        }
        if let Some(host) = self.as_constant(callee).and_then(|callee| callee.as_host())
            && self.guess().trusts_profile()
            && let Some(results) = self.intrinsic(host, &args, to)?
        {
            return Ok(results);
        }
        self.call_unknown(callee, args, to)
    }

    fn call_lua(&mut self, proto: Proto, callee: Val, args: List, to: Return) -> Flow<List> {
        if self.is_tail_loop(proto, to) {
            return self.call_in_tail_loop(callee, &args);
        }
        if self.chooses_to_inline(proto, callee, &args)? {
            let waiting = self.waiting(to, true);
            return self.inline(proto, callee, args, waiting);
        }
        if History::of(proto).has_yielded() {
            self.prepare_for_yields(callee, &args, to)?;
        }
        let code = self.constant(proto).word();
        self.call_code(code, callee, args, to)
    }

    fn call_unknown(&mut self, callee: Val, args: List, to: Return) -> Flow<List> {
        self.prepare_for_yields(callee, &args, to)?;
        let test = |lifter: &mut Self, ()| lifter.emit.has_tag_in(callee, TagSet::of(Tag::Closure));
        let closure = |lifter: &mut Self, (), proof| {
            let closure = lifter.after_guard(callee, TagSet::of(Tag::Closure), proof);
            let code = lifter.emit.load(closure, PROTO);
            lifter.call_code(code, closure, args.clone(), to)
        };
        let mut other = |lifter: &mut Self| {
            // `__call` may lead to a Lua function, and a tail call of that must not keep this frame.
            if matches!(to, Return::ToCaller) && !callee.is(Tag::Host) {
                let is_host = lifter.emit.has_tag_in(callee, TagSet::of(Tag::Host));
                lifter.guard(is_host, Reason::Signal)?;
            }
            let waiting = lifter.waiting(to, false);
            lifter.call_in_vm(callee, &args, waiting)
        };
        let arms = self.dispatch(&[()], Reason::Target, test, closure, Some(&mut other));
        self.join_lists(arms, self.want(to))
    }

    /// Before a call that is not inlined, and so may look at the VM.
    fn prepare_real_call(&mut self) -> Flow {
        self.require_real_thread()?;
        self.store_count();
        Ok(())
    }

    /// Calls a closure whose prototype is at `code`.
    fn call_code(&mut self, code: NodeId, closure: Val, args: List, to: Return) -> Flow<List> {
        self.prepare_real_call()?;
        self.makes_calls = true;
        if args.pack.is_some() && self.emit.bound(&args).is_none() {
            if matches!(to, Return::ToCaller) {
                return self.tail_call_with_pack(closure, &args);
            }
            let waiting = self.waiting(to, true);
            return self.call_in_vm(closure, &args, waiting);
        }
        let waiting = self.waiting(to, true);
        let target = self.emit.load_at(Address { field: ENTRY, base: code, index: None }, &[]);
        let (tags, [a, b, c]) =
            self.emit.pass_list::<{ Packed::ARGUMENT_REGISTERS }>(&args).expect("it has no pack, or a bound");
        self.transfer_control(target, [closure.word(), tags, a, b, c], waiting)
    }

    /// The VM spreads the pack out as the convention wants it, so that the call is still a jump.
    fn tail_call_with_pack(&mut self, closure: Val, args: &List) -> Flow<List> {
        let waiting = self.waiting(Return::ToCaller, true);

        let packed = self.emit.call_leaf(helpers::RETURN_VALUES, (Vm, args));
        let [b, c] = [1, 2].map(|index| {
            let place = self.emit.transfer_place(index);
            self.emit.load_at(place.payload, &[])
        });
        let code = self.emit.load(closure, PROTO);
        let target = self.emit.load_at(Address { field: ENTRY, base: code, index: None }, &[]);
        self.transfer_control(target, [closure.word(), packed[0], packed[1], b, c], waiting)
    }

    fn transfer_control(
        &mut self,
        target: NodeId,
        [closure, tags, a, b, c]: [NodeId; 5],
        waiting: Waiting,
    ) -> Flow<List> {
        let caller = if waiting.state.is_some() { self.emit.frame_address() } else { self.emit.param(0) };
        let arguments = [
            self.emit.or(caller, if waiting.is_tail_call { TAIL_CALLED } else { 0 }),
            closure,
            tags,
            a,
            b,
            c,
        ];
        if waiting.state.is_none() {
            self.emit.tail_call(target, arguments);
            return Err(Ended);
        }
        let results = self.emit.call(
            CallKind::Native,
            (Groups::ALL, Groups::ALL),
            target,
            &arguments,
            2,
            waiting.state,
        );
        self.take_results(&results, waiting)
    }

    pub(super) fn call_in_vm(&mut self, callee: Val, args: &List, waiting: Waiting) -> Flow<List> {
        self.prepare_real_call()?;
        let operands = List {
            values: [callee].into_iter().chain(args.values.iter().copied()).collect(),
            pack: args.pack,
        };
        let results = self.emit.call_running_lua(helpers::CALL, (Vm, [], &operands), waiting.state);
        self.take_results(&results, waiting)
    }

    /// Takes `results` as if a call that was not inlined had returned them.
    pub(super) fn return_through_vm(&mut self, results: &List, waiting: Waiting) -> Flow<List> {
        self.prepare_real_call()?;
        let packed = self.emit.call_leaf(helpers::RETURN_VALUES, (Vm, results));
        self.take_results(&packed, waiting)
    }

    /// Has a helper do the current instruction in full generality, and gives the result.
    pub(super) fn operate<P>(
        &mut self,
        helper: Helper<P, Packed, RunsLua>,
        arguments: impl Arguments<P>,
        seen: TagSet,
    ) -> Flow<Val> {
        self.prepare_real_call()?;
        let waiting = self.waiting(Return::Here(Want::Fixed { count: 1, seen }), false);
        let results = self.emit.call_running_lua(helper, arguments, waiting.state);
        Ok(self.take_results(&results, waiting)?.values[0])
    }

    /// Takes the results of a call that may have done anything. One guard finds both results of an
    /// unexpected kind and a segment that is unwinding.
    fn take_results(&mut self, results: &[NodeId], waiting: Waiting) -> Flow<List> {
        self.note_effect();
        self.learn(Fact::ShapesUnknown);
        self.catch_error_of_call(results[0])?;
        let (count, seen) = match waiting.want {
            Want::Forward => {
                self.emit.ret(results[0], results[1]);
                return Err(Ended);
            }
            Want::Fixed { count, seen } => (Some(count), seen),
            Want::Open { counts: ValueCount::Always(count), seen }
                if count <= MAX_FIXED_RESULTS && self.guess().trusts_profile() =>
            {
                (Some(count), seen)
            }
            Want::Open { .. } => (None, TagSet::EMPTY),
        };
        let mut incoming = Incoming::new(results[0], &results[1..]);
        if let (Want::Open { .. }, Some(count)) = (waiting.want, count) {
            incoming.expect_count(count.into());
        }
        if let Some(tag) = self
            .guess()
            .expected_tags(seen)
            .and_then(TagSet::single)
            .filter(|_| count.is_some_and(|count| count != 0))
        {
            incoming.expect_tag(0, tag);
        }
        let state = self.frame_state(StateLayout::Results, results, waiting.state);
        if let Want::Open { counts, .. } = waiting.want
            && let Some(bound) = self.guess().bound(counts)
        {
            return self.receive_bounded(&incoming, (0, bound), Reason::Count, state);
        }
        if incoming.has_expectations() {
            self.check_incoming(
                &mut incoming,
                if matches!(waiting.want, Want::Open { .. }) { Reason::Count } else { Reason::Type },
                state,
            )?;
        } else {
            let has_returned = self.emit.le(0, results[0]);
            self.guard_with(has_returned, Reason::Signal, state)?;
        }
        Ok(match count {
            Some(count) => List {
                values: (0..count.into()).map(|index| self.emit.incoming_value(&incoming, index)).collect(),
                pack: None,
            },
            None => {
                let pack = self.emit.call_leaf(helpers::PACK_RESULTS, (Vm, results[0], results[1]));
                List { values: Vals::new(), pack: Some(self.made_pack(pack, state)?) }
            }
        })
    }
}
