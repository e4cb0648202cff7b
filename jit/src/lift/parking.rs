//! Yields in the code of a running coroutine: storing the waiting calls as interpreter frames, so
//! that no native frame is left.
//!
//! It is an exit whose work is done at compile time. The frame state says which values go in which
//! slots, and the code stores them itself.

use moontide_heap::{HostFunction, Tag, TagSet};
use moontide_ir::{NodeId, Type};
use moontide_vm::tier::{Packed, Suspension, TAIL_CALLED, Transfer, WaitingCall};

use super::calls::Return;
use super::emit::layout::Group;
use super::emit::{List, Payload, Place, Val, Vm, helpers};
use super::{Ended, Flow, Lifter};
use crate::reason::Reason;
use crate::unit::{Encoding, Entry, StateLayout, YieldingCall};

/// What these cost beyond what they would in the interpreter, counted in interpreted instructions: parking
/// for a yield, entering code after it, both around another call, and saving native frames.
const YIELD_COST: f64 = 6.0;
pub(super) const REENTRY_COST: f64 = 4.0;
const PARKED_CALL_COST: f64 = 20.0;
const SAVING_COST: f64 = 80.0;

/// What a slot of a stack may hold.
pub(super) const SLOT_TAGS: TagSet = TagSet::ANY.with(Tag::Cell).with(Tag::Cursor);

/// The calls that wait in one coroutine, and the values for their slots.
pub(super) struct Parked {
    pub suspension: Suspension,
    pub values: Vec<(usize, Val)>,
}

/// The place of a slot, in a stack that starts at `slots`.
pub(super) fn slot_place(slots: NodeId, slot: usize, proof: Option<NodeId>) -> Place {
    let classes = (Group::Coroutine.class(u32::MAX), Group::Coroutine.class(u32::MAX - 1));
    Place::at(slots, Transfer::value_fields(slot), classes, proof.into_iter().collect())
}

impl Lifter<'_> {
    /// `coroutine.yield`.
    pub(super) fn yield_values(&mut self, host: HostFunction, args: &List, to: Return) -> Flow<List> {
        let function = self.constant(host);
        if self.coroutines.is_empty() {
            self.park(function, args, to, YIELD_COST)?;
        } else {
            self.yield_in_place(function, args, to)?;
        }
        let waiting = self.waiting(to, false);
        self.call_in_vm(function, args, waiting)
    }

    /// Before a call that is not inlined. Parks if that call often leads to a yield.
    pub(super) fn prepare_for_yields(&mut self, callee: Val, args: &List, to: Return) -> Flow {
        let (proto, pc) = (self.scope.proto, self.scope.pc);
        let Some(yields) = self.scope.history.yields_at(proto, pc) else { return Ok(()) };
        // A tail call leaves no frame to park.
        if !self.coroutines.is_empty() || matches!(to, Return::ToCaller) && !callee.is(Tag::Host) {
            return Ok(());
        }
        if yields.are_frequent(proto, pc) {
            return self.park(callee, args, to, PARKED_CALL_COST);
        }
        self.tables.yielding_calls.push(YieldingCall { proto, pc, is_counted: true });
        self.emit.count_down(yields.credit.as_ptr() as usize, 1);
        Ok(())
    }

    /// Leaves the call to the VM, and ends the path. Returns if the waiting calls cannot be parked.
    fn park(&mut self, callee: Val, args: &List, to: Return, cost: f64) -> Flow {
        self.tables.yielding_calls.push(YieldingCall {
            proto: self.scope.proto,
            pc: self.scope.pc,
            is_counted: false,
        });
        let parked = self.parked_calls(callee, to).filter(|_| args.pack.is_none());
        self.cost_of_yields += self.state.frequency * if parked.is_some() { cost } else { SAVING_COST };
        let Some(Parked { suspension, mut values }) = parked else { return Ok(()) };
        let caller = self.emit.param(0);
        if self.root.entry == Entry::Start {
            // The native frames of callers can only be saved. They then learn to park for this call.
            let is_only_frame = self.emit.le_u(caller, TAIL_CALLED);
            self.guard(is_only_frame, Reason::Signal)?;
        }
        values.extend((suspension.callee_slot() + 1..).zip(args.values.iter().copied()));
        self.store_count();
        let suspension = self.keep_suspensions(vec![suspension]);
        let slots = self.emit.call_leaf(helpers::PARK, (Vm, &suspension[0], args.values.len(), caller));
        values.into_iter().for_each(|(slot, val)| self.emit.store_value(&slot_place(slots, slot, None), val));
        let [tags, first] = [Packed::UNWIND.tags, Packed::UNWIND.first].map(|word| self.emit.word(word));
        self.emit.ret(tags, first);
        Err(Ended)
    }

    /// Makes the suspensions last as long as the code.
    pub(super) fn keep_suspensions(&mut self, suspensions: Vec<Suspension>) -> std::rc::Rc<[Suspension]> {
        suspensions.iter().flat_map(Suspension::protos).for_each(|proto| self.heap.hold(proto.into()));
        self.tables.suspensions.push(suspensions.into());
        self.tables.suspensions[self.tables.suspensions.len() - 1].clone()
    }

    /// The calls of the innermost coroutine that would wait for a call of `callee`, and the slots up to
    /// that function. `None` if they have no fixed arrangement.
    pub(super) fn parked_calls(&mut self, callee: Val, to: Return) -> Option<Parked> {
        let state = self.waiting(to, false).state?;
        let view = self.emit.graph().view_state(state);
        let frames = view
            .frames
            .iter()
            .rev()
            .map(|it| (self.tables.states[it.site as usize].clone(), it.values.to_vec()));
        let mut frames: Vec<_> =
            frames.take_while(|(layout, _)| !matches!(layout, StateLayout::Resume { .. })).collect();
        frames.reverse();

        let describe = |(layout, _): &(StateLayout, _)| match *layout {
            StateLayout::Lua { proto, pc, is_tail_call, ref varargs, open: None, .. }
                if !varargs.ends_in_pack =>
            {
                Some(WaitingCall::Lua {
                    proto,
                    pc: pc - 1,
                    varargs: varargs.values.len() as u32,
                    is_tail_call,
                })
            }
            StateLayout::Protected { handler, .. } => {
                Some(WaitingCall::Protected { has_handler: handler.is_some() })
            }
            _ => None,
        };
        let suspension = Suspension::new(frames.iter().map(describe).collect::<Option<_>>()?)?;
        let mut values = Vec::new();
        for ((layout, nodes), frame) in frames.into_iter().zip(suspension.frames()) {
            let (func, base) = (frame.func as usize, frame.base as usize);
            let encodings: Vec<(usize, Encoding)> = match layout {
                StateLayout::Lua { closure, varargs, registers, .. } => {
                    let registers =
                        registers.into_iter().map(|(reg, encoding)| (base + usize::from(reg), encoding));
                    [(func, closure)]
                        .into_iter()
                        .chain(frame.varargs().zip(varargs.values))
                        .chain(registers)
                        .collect()
                }
                StateLayout::Protected { function, handler, .. } => {
                    (func..).zip([function].into_iter().chain(handler)).collect()
                }
                _ => unreachable!("no other call has been described"),
            };
            let mut nodes = nodes.into_iter();
            values.extend(
                encodings.into_iter().map(|(slot, encoding)| (slot, self.decode(encoding, &mut nodes))),
            );
        }
        values.push((suspension.callee_slot(), callee));
        Some(Parked { suspension, values })
    }

    /// The value that a frame state has encoded in the next of its `nodes`. It is good only for being stored.
    fn decode(&mut self, encoding: Encoding, nodes: &mut impl Iterator<Item = NodeId>) -> Val {
        let mut next = || nodes.next().expect("a state has the values that its layout lists");
        match encoding {
            Encoding::Constant(value) => self.constant(value),
            Encoding::Typed(tag) => match next() {
                float if self.emit.ty(float) == Type::F64 => self.emit.float_val(float),
                word => self.emit.with_tag(tag, word),
            },
            Encoding::Tagged => self.emit.tagged(SLOT_TAGS, next(), next()),
            Encoding::Number => {
                let (tag, payload) = (next(), Payload::Number { int: next(), float: next() });
                Val { tags: TagSet::NUMBER, tag, payload, proof: None }
            }
        }
    }
}
