//! The JIT's view of the VM, and the hook by which the VM knows a higher tier.
//!
//! The view is the public part of [`Machine`]: the heap, the general case of each instruction, and
//! the ways into and out of compiled code. Its values are raw.
//!
//! Compiled frames live on the native stack. On the Lua stack one frame stands for each unbroken
//! run of them, a *segment*. Its frames can be read where they are. When they have
//! to change (an error, a yield, `debug.setlocal`, a broken assumption) the segment is *saved*: the
//! tier turns its frames into interpreter frames.
//! Its native frames then return [`Packed::UNWIND`] one after the other, and the saved ones take
//! their place. Common errors and yields have quicker ways: see [`catching`] and [`parking`].

mod abi;
mod catching;
mod parking;
mod roots;
mod saved;
mod segment;
mod suspension;

use std::rc::Rc;

use moontide_bytecode::Reg;
use moontide_heap::gc::Literals;
use moontide_heap::object::{Closure, Frame, FrameKind, Proto};
use moontide_heap::value::{Tag, Value};
use moontide_platform::stack;
use smallvec::SmallVec;

pub use abi::{Packed, TAIL_CALLED, Transfer};
pub use catching::Protection;
use parking::Reentry;
pub use parking::Resumption;
pub(crate) use roots::CompiledRoots;
pub use saved::SavedFrames;
pub use segment::Resume;
pub(crate) use segment::Segment;
pub use suspension::{Suspension, WaitingCall};

use crate::error::Result;
pub use crate::frames::FrameView;
use crate::interpreter::Step;
pub use crate::interpreter::{COUNTED_STRETCH, Outcome, int_loop_limit, to_close};
pub use crate::machine::Machine;
pub use crate::sampling::Sampler;

/// A compiler of hot code. It decides what is hot by setting the countdowns of functions and loops.
pub trait Tier {
    /// The countdown of `proto` has run out at a call with these parameters and so many varargs.
    fn function_is_hot(&self, vm: &mut Machine, proto: Proto, params: &[Value], varargs: usize);

    /// The countdown of the back edge at `pc` has run out. Returns code that takes the frame over
    /// at the loop's head, if there is any.
    fn loop_is_hot(
        &self,
        vm: &mut Machine,
        closure: Closure,
        pc: usize,
        registers: &[Value],
    ) -> Option<usize>;

    /// The call at `pc` has yielded, and has now ended. Returns code that takes the frame over after it, if
    /// there is any, and how many more times that answer may be used. `is_due` says that the last one has
    /// been used up.
    fn call_has_ended(
        &self,
        vm: &mut Machine,
        closure: Closure,
        pc: usize,
        registers: &[Value],
        is_due: bool,
    ) -> (Option<usize>, u32);

    /// A sample of the resumes: see [`Machine::resumption`]. Returns how many to skip before the next.
    fn coroutine_is_resumed(&self, vm: &mut Machine) -> u32;

    /// A yield is about to save the native frames from the one with `record` on.
    fn could_not_park(&self, vm: &mut Machine, record: usize);

    /// An error is about to save a segment, as this protected call has no landing pad.
    fn could_not_catch(&self, vm: &mut Machine, call: CallAddress);

    /// A segment is about to be saved, as the script has asked for the closure of this call, which it has not allocated.
    fn closure_is_needed(&self, vm: &mut Machine, call: CallAddress);

    /// The frame record of the native frame that called the one with `record`, or zero.
    fn caller_of(&self, record: usize) -> usize;

    /// The call that is `depth` calls older than the newest one of the native frame with `record`. If the
    /// segment ends before that, gives how many calls it has from that frame on.
    fn locate_call(&self, record: usize, depth: usize) -> std::result::Result<CallAddress, usize>;

    fn describe_call(&self, call: CallAddress) -> CompiledCall;

    /// The value in a register of a Lua call, unless it is an object that the code has not allocated.
    fn read_register(&self, call: CallAddress, reg: Reg) -> Option<Value>;

    /// [Stamps](roots) a frame record, and returns whether it had the stamp already.
    fn stamp(&self, record: usize) -> bool;

    /// Adds the objects that one native frame holds to `roots`, and returns how many calls it has. Declines
    /// if it has not allocated them all.
    fn list_roots(&self, record: usize, roots: &mut Vec<Value>) -> Option<usize>;

    /// Copies one native frame to `copy`, with [images](SavedFrames::new_image) of the objects that
    /// it has not allocated.
    fn copy_frame(&self, record: usize, copy: &mut SavedFrames);

    /// Adds the interpreter frames that take over from one native frame, and allocates its objects.
    fn save_frame(&self, vm: &mut Machine, record: usize, saved: &mut SavedFrames);

    /// What its code stores without a barrier.
    fn literals(&self) -> Literals;

    /// A major collection has ended its marking: whatever is not `is_live` is about to be freed.
    /// Minor ones free nothing that code refers to.
    fn collected(&self, vm: &mut Machine, is_live: &dyn Fn(Value) -> bool);

    /// [`Signal::Tier`](crate::Signal::Tier) was raised.
    fn signalled(&self, vm: &mut Machine);
}

/// Names a call that a native frame is running.
#[derive(Clone, Copy)]
pub struct CallAddress {
    pub record: usize,
    /// How many calls of that frame are newer.
    pub depth: usize,
}

/// A call that a native frame is running. All but the oldest of a frame's calls were inlined.
#[derive(Clone, Copy)]
pub struct CompiledCall {
    /// `None` for a closure that the code has not allocated.
    pub function: Option<Value>,
    /// The function and the next instruction, unless it is a host function.
    pub position: Option<(Proto, usize)>,
    pub is_tail_call: bool,
    /// Present for `pcall` and `xpcall`.
    pub protection: Option<Protection>,
}

/// Calls the code at the last argument with the other six. See [`Packed`].
pub type Trampoline = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, usize) -> Packed;

pub(crate) struct Tiering {
    pub tier: Option<Rc<dyn Tier>>,
    trampoline: Option<Trampoline>,
    /// Oldest first, whichever coroutine they belong to.
    pub segments: Vec<Segment>,
    /// How to go on once the newest segment has unwound.
    resume: Resume,
    /// Buffers of segments that are gone, kept for their capacity.
    #[expect(clippy::vec_box, reason = "they move in and out of segments, which must stay small")]
    spare: Vec<Box<SavedFrames>>,
    /// Resumes until the tier is next shown one.
    resumes_left: u32,
    /// Empty until a coroutine is resumed.
    reentries: Vec<Reentry>,
    progress: roots::Progress,
    transfer: Transfer,
}

impl Default for Tiering {
    fn default() -> Tiering {
        Tiering {
            tier: None,
            trampoline: None,
            segments: Vec::new(),
            resume: Resume::Execute,
            spare: Vec::new(),
            resumes_left: 0,
            reentries: Vec::new(),
            progress: roots::Progress::default(),
            transfer: Transfer::default(),
        }
    }
}

/// Compiled code is entered only with this much of its stack left, so that it gets somewhere.
const ENTRY_MARGIN: usize = 16 << 10;

impl Machine {
    /// Attaches a tier, which is first asked about a function or a loop after so many calls or
    /// iterations. Functions that are already loaded stay interpreted.
    pub fn attach_tier(&mut self, tier: Rc<dyn Tier>, first_call_check: u32, first_loop_check: u16) {
        self.tiering.tier = Some(tier);
        self.tiering.resumes_left = 0;
        self.heap.set_first_countdowns(first_call_check, first_loop_check);
    }

    /// Sets how compiled code is called, and where it calls functions that have none.
    ///
    /// # Safety
    ///
    /// Both follow the calling convention, and stay mapped for as long as the VM runs.
    pub unsafe fn set_stubs(&mut self, trampoline: Trampoline, stub: usize) {
        self.tiering.trampoline = Some(trampoline);
        // SAFETY: the caller's contract.
        unsafe { self.heap.set_interpreter_stub(stub) };
    }

    /// Notes the shapes of a host function's arguments with the instruction that called it, if that is interpreted.
    #[inline]
    pub(crate) fn profile_tables(&mut self, arguments: &[Value]) {
        if let [.., caller, _] = &self.stack.frames[..]
            && let Some((proto, next)) = self.stack.position(caller)
            && self.tiering.tier.is_some()
        {
            arguments.chunks(1).for_each(|argument| proto.see_receiver(next - 1, argument));
        }
    }

    /// The address of the lowest address that compiled frames may have.
    pub fn compiled_stack_end_address(&self) -> usize {
        &raw const self.limits.compiled_stack_end as usize
    }

    #[inline(always)]
    fn can_enter_compiled_code(&self) -> bool {
        // Saved frames are put on the stack whatever its limit; only the interpreter enforces that.
        stack::pointer() > self.limits.compiled_stack_end + ENTRY_MARGIN
            && self.stack.values.len() <= self.limits.stack_slots
            && self.hooks_are_far_off()
    }

    /// Runs the newest frame, which has just been pushed, in compiled code if there is any.
    #[inline(never)]
    pub(crate) fn try_compiled_call(&mut self, closure: Closure) -> Option<Result<Step>> {
        let (proto, frame) = (closure.proto, &*self.stack.frame());
        let (varargs, is_tail_call) = (frame.varargs(), frame.is_tail_call);
        let params = frame.base as usize..frame.base as usize + usize::from(proto.params);
        if !proto.has_code() {
            proto.countdown.set(u32::MAX);
            let params = SmallVec::<[Value; 8]>::from_slice(&self.stack.values[params.clone()]);
            self.tiering.tier.clone()?.function_is_hot(self, proto, &params, varargs.len());
        }
        if !proto.has_code() || !self.can_enter_compiled_code() {
            return None;
        }
        let values = &self.stack.values;
        let (tags, [a, b, c]) = if varargs.is_empty() {
            self.tiering.transfer.pack(&values[params])
        } else {
            self.tiering.transfer.pack(&[&values[params], &values[varargs]].concat())
        };
        Some(self.run_compiled(proto.entry(), [is_tail_call.into(), closure.address() as u64, tags, a, b, c]))
    }

    /// The back edge at `pc` has been taken, and its countdown has run out.
    #[cold]
    pub(crate) fn loop_is_hot(&mut self, closure: Closure, pc: usize) -> Result<Step> {
        let back_edge = closure.proto.get_ref().code[pc].feedback.back_edge();
        back_edge.set_countdown(u16::MAX);
        let Some(tier) = self.tiering.tier.clone() else { return Ok(Step::Poll) };
        if !self.can_take_over_frame() {
            back_edge.set_countdown(1);
            return Ok(if self.signals.any() { Step::Poll } else { Step::Execute });
        }
        let entry =
            self.with_registers(|vm, closure, registers| tier.loop_is_hot(vm, closure, pc, registers));
        entry.map_or(Ok(Step::Execute), |entry| self.take_over_frame(entry))
    }

    /// Lends the closure and the registers of the newest frame, a Lua one, together with the VM. The
    /// tier does not use the stack meanwhile.
    fn with_registers<T>(&mut self, body: impl FnOnce(&mut Machine, Closure, &[Value]) -> T) -> T {
        let frame = *self.stack.frame();
        let (closure, values) = (self.stack.closure(&frame), std::mem::take(&mut self.stack.values));
        let result = body(self, closure, &values[frame.base as usize..][..closure.proto.registers.into()]);
        self.stack.values = values;
        result
    }

    #[inline(always)]
    fn can_take_over_frame(&mut self) -> bool {
        let varargs = self.stack.frame().varargs().len();
        !self.signals.any() && self.can_enter_compiled_code() && self.may_pack(varargs)
    }

    /// Goes on with the newest frame, a Lua one, in the code at `entry`.
    #[inline(always)]
    fn take_over_frame(&mut self, entry: usize) -> Result<Step> {
        let frame = *self.stack.frame();
        let closure = self.stack.closure(&frame);
        let varargs = if closure.proto.is_vararg { self.pack_slots(frame.varargs())?.address() } else { 0 };
        let registers = self.stack.values[frame.base as usize..].as_ptr();
        self.run_compiled(
            entry,
            [frame.is_tail_call.into(), closure.address() as u64, registers as u64, varargs as u64, 0, 0],
        )
    }

    /// Whether compiled code may take so many values off the stack and keep them. Deep in a
    /// recursion it may not, for only the stack's limit bounds what all the levels hold together.
    pub fn may_pack(&self, count: usize) -> bool {
        count < Packed::MANY || stack::pointer() > self.limits.shallow_stack_end
    }

    /// An array of exactly these stack values: how compiled code holds varargs of unknown number.
    pub fn pack_slots(&mut self, slots: std::ops::Range<usize>) -> Result<moontide_heap::Table> {
        let pack = self.heap.new_array(slots.len().max(1))?;
        self.set_list(pack, 1, slots)?;
        Ok(pack)
    }

    /// Whether a call of `closure` can go straight to compiled code.
    #[inline(always)]
    pub(crate) fn can_call_compiled(&self, closure: Closure) -> bool {
        closure.proto.has_code() && self.can_enter_compiled_code()
    }

    /// Calls the closure in `func`, for which [`Machine::can_call_compiled`] holds, with the values above it.
    #[inline(always)]
    pub(crate) fn call_compiled(
        &mut self,
        closure: Closure,
        func: usize,
        is_tail_call: bool,
    ) -> Result<Step> {
        let arguments = self.pass_arguments(closure, func, is_tail_call.into());
        let (depth, segment) = (self.stack.frames.len(), self.tiering.segments.len() as u32);
        self.stack.frames.push(Frame::new(FrameKind::Compiled { segment }, func));
        self.run_segment((depth, func, Frame::DELIVER), closure.proto.entry(), arguments)
    }

    #[inline(always)]
    fn pass_arguments(&mut self, closure: Closure, func: usize, caller: u64) -> [u64; 6] {
        let (tags, [a, b, c]) = self.tiering.transfer.pack(&self.stack.values[func + 1..self.stack.top]);
        [caller, closure.address() as u64, tags, a, b, c]
    }

    #[inline(always)]
    fn jump_to_code(&mut self, entry: usize, [a, b, c, d, e, f]: [u64; 6]) -> Packed {
        let trampoline = self.tiering.trampoline.expect("the stubs are set before any code");
        // Compiled code reaches the VM by its address, so the optimizer must take that as known.
        std::hint::black_box(std::ptr::from_mut(self).expose_provenance());
        // SAFETY: the tier vouched for the code when it installed or returned it.
        unsafe { trampoline(a, b, c, d, e, f, entry) }
    }

    /// Replaces the newest frame by a segment, and runs that.
    #[inline(always)]
    fn run_compiled(&mut self, entry: usize, arguments: [u64; 6]) -> Result<Step> {
        let (depth, segment) = (self.stack.frames.len() - 1, self.tiering.segments.len());
        let frame = self.stack.frame();
        frame.kind = FrameKind::Compiled { segment: segment as u32 };
        let frame = (depth, frame.func as usize, frame.wanted);
        self.run_segment(frame, entry, arguments)
    }

    /// Runs a new segment. The newest frame stands for it, and has this index, `func` and `wanted`.
    #[inline(always)]
    fn run_segment(
        &mut self,
        (depth, func, wanted): (usize, usize, u8),
        entry: usize,
        arguments: [u64; 6],
    ) -> Result<Step> {
        Segment::begin(&mut self.tiering.segments, depth, func + 1, self.heap.code_epoch());
        let results = self.jump_to_code(entry, arguments);
        if results.is_unwinding() {
            return self.resume_after_unwinding(depth);
        }
        // A segment that returns has not been saved, so there is nothing to drop.
        std::mem::forget(self.tiering.segments.pop());
        self.stack.frames.pop();
        self.stack.top = func;
        // SAFETY: compiled code has just returned these.
        unsafe { self.push_results(results) };
        if wanted == Frame::DELIVER {
            return Ok(Step::Deliver(func as u32));
        }
        self.stack.frame().call_feedback().see(Tag::from_bits(results.tags));
        (self.stack.top..func + usize::from(wanted)).for_each(|slot| self.stack.values[slot] = Value::NIL);
        Ok(Step::Execute)
    }
}
