//! Protected calls, and the errors that they catch.
//!
//! `pcall` and `xpcall` are inlined as a frame in the frame states. At first an error leaves the code, and the
//! interpreter finds that frame. Once errors have been seen, the call gets a *landing pad*. An inlined `error`
//! jumps there, and so does any call that returns [`Packed::THROWN`].

use moontide_heap::profile::ValueCount;
use moontide_heap::{HostFunction, Tag, TagSet};
use moontide_ir::{NodeId, Nodes};
use moontide_vm::tier::Packed;

use super::calls::{Return, Waiting, Want};
use super::emit::Vm;
use super::emit::{List, Val, helpers};
use super::paths::Path;
use super::{Ended, Flow, Lifter};
use crate::reason::Reason;
use crate::unit::StateLayout;

/// How often a call is taken to throw, under a `pcall` that has caught errors.
const THROW_PROBABILITY: f64 = 0.1;

/// A protected call whose function is being lifted.
pub(super) struct Catch {
    /// The paths that have thrown, each with its `false` and error. Absent if there is no landing pad.
    landings: Option<Vec<(Path, List)>>,
    has_handler: bool,
    /// How many inlined calls it is inside.
    depth: usize,
}

impl Catch {
    /// Keeps errors from the landing pads further out.
    pub(super) const BARRIER: Catch = Catch { landings: None, has_handler: false, depth: 0 };
}

impl Want {
    /// What is wanted of the values that follow the `true` of `pcall` or `coroutine.resume`.
    pub(super) fn after_status(self) -> Want {
        let seen = TagSet::EMPTY;
        match self {
            Want::Fixed { count, .. } => Want::Fixed { count: count.saturating_sub(1), seen },
            Want::Open { counts: ValueCount::Always(count @ 1..), .. } => {
                Want::Open { counts: ValueCount::Always(count - 1), seen }
            }
            Want::Open { counts: ValueCount::AtMost(count @ 1..), .. } => {
                Want::Open { counts: ValueCount::AtMost(count - 1), seen }
            }
            Want::Open { .. } | Want::Forward => Want::Open { counts: ValueCount::Many, seen },
        }
    }
}

impl Lifter<'_> {
    /// `pcall`, or `xpcall` if it `has_handler`.
    pub(super) fn pcall(
        &mut self,
        host: HostFunction,
        has_handler: bool,
        args: &List,
        to: Return,
    ) -> Flow<Option<List>> {
        let Some((operands, rest)) = args.values.split_at_checked(1 + usize::from(has_handler)) else {
            return Ok(None);
        };
        let lands = self.feedback().seen().contains(Tag::False) || !self.guess().may_assume(Reason::Error);
        let want = self.want(to);
        // Inlining would only add a copy of the many results.
        if matches!(want, Want::Open { counts: ValueCount::Many | ValueCount::Unknown, .. }) && !lands {
            return Ok(None);
        }
        let mut handler = None;
        if has_handler {
            handler = self.assume(operands[1], TagSet::of(Tag::Closure).with(Tag::Host))?;
            let Some(handler) = handler else { return Ok(None) };
            // The VM calls the handler where the error is raised, before any frame is left.
            if lands {
                self.require_allocated(handler);
            }
        }
        let (function, caller) = (self.constant(host), self.waiting(to, false));
        let state = self.protected_state(function, handler, lands, caller.state);
        self.checkpoint();
        let call_site = self.call_site();
        self.catches.push(Catch { landings: lands.then(Vec::new), has_handler, depth: self.callers.len() });
        let args = List { values: rest.into(), pack: args.pack };
        let results = self.call_known(operands[0], args, Return::ToPcall(state, want.after_status()));
        let mut arms = self.catches.pop().and_then(|catch| catch.landings).unwrap_or_default();
        if let Ok(results) = results.and_then(|results| self.succeed(results, caller)) {
            if matches!(want, Want::Forward) && !arms.is_empty() {
                let _ = self.return_values(results);
            } else {
                arms.push((self.suspend(), results));
            }
        }
        self.return_to(&call_site, arms, want).map(Some)
    }

    /// The results of a protected call whose function has returned `results`.
    fn succeed(&mut self, mut results: List, caller: Waiting) -> Flow<List> {
        results.values.insert(0, self.constant(true));
        if matches!(caller.want, Want::Open { .. }) && self.emit.bound(&results).is_none() {
            // Packing these later would take a guard, and the interpreter must not repeat the call.
            return self.return_through_vm(&results, caller);
        }
        Ok(results)
    }

    /// The state of a protected call that waits for its function.
    pub(super) fn protected_state(
        &mut self,
        function: Val,
        handler: Option<Val>,
        lands: bool,
        parent: Option<NodeId>,
    ) -> NodeId {
        let mut values = Nodes::new();
        let function = self.encode(function, &mut values);
        let handler = handler.map(|handler| self.encode(handler, &mut values));
        let exit = (!lands).then(|| self.exit_id(Reason::Error));
        self.frame_state(StateLayout::Protected { function, handler, exit }, &values, parent)
    }

    /// After a call whose packed tags are `tags`: goes to the landing pad if it has thrown.
    pub(super) fn catch_error_of_call(&mut self, tags: NodeId) -> Flow {
        if self.catches.last().is_none_or(|catch| catch.landings.is_none()) {
            return Ok(());
        }
        let has_thrown = self.emit.eq(tags, Packed::THROWN.tags);
        self.when(has_thrown, THROW_PROBABILITY, |lifter| {
            let place = lifter.emit.transfer_place(0);
            let error = lifter.emit.load_value(&place, TagSet::ANY);
            Err(lifter.land(error))
        })
    }

    fn land(&mut self, error: Val) -> Ended {
        self.note_effect();
        let landing = (List::of(&[self.constant(false), error]), self.suspend());
        let landings = self.catches.last_mut().and_then(|catch| catch.landings.as_mut());
        landings.expect("the caller has found a landing pad").push((landing.1, landing.0));
        Ended
    }

    /// Whether an error here has nothing to do on its way to a landing pad.
    fn can_jump_to_landing(&self) -> bool {
        self.catches.last().is_some_and(|catch| {
            catch.landings.is_some()
                && !catch.has_handler
                && !self.callers.iter().skip(catch.depth + 1).any(|caller| caller.may_have_to_close)
                && (self.callers.len() == catch.depth || !self.may_have_to_close())
        })
    }

    /// `error`.
    pub(super) fn error(&mut self, host: HostFunction, args: &List, to: Return) -> Ended {
        let jump = |lifter: &mut Self| {
            let Some(error) = lifter.error_value(args, to)? else { return Ok(()) };
            Err(lifter.land(error))
        };
        match if self.can_jump_to_landing() { jump(self) } else { Ok(()) } {
            Ok(()) => self.call_to_throw(host, args, to),
            Err(ended) => ended,
        }
    }

    /// What `error` throws for these arguments, unless that takes a look at other frames.
    fn error_value(&mut self, args: &List, to: Return) -> Flow<Option<Val>> {
        let (value, level) = match args.values[..] {
            _ if args.pack.is_some() => return Ok(None),
            [value] => (value, Some(1)),
            [value, level, ..] => (value, self.as_constant(level).and_then(|level| level.as_int())),
            [] => return Ok(None),
        };
        match level {
            Some(level) if level <= 0 || !value.may_be(Tag::Str) => Ok(Some(value)),
            Some(1) if !matches!(to, Return::ToPcall(..)) && self.guess().may_assume(Reason::Range) => {
                let (proto, pc) = (self.constant(self.scope.proto), self.scope.pc);
                let locate = |lifter: &mut Self, message| {
                    let message = lifter.emit.call_leaf(helpers::LOCATE_MESSAGE, (Vm, proto, pc, message));
                    lifter.made_object(message, Reason::Range)
                };
                self.either_tag((value, TagSet::of(Tag::Str)), 0.5, locate, |_, other| Ok(other)).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// `assert`.
    pub(super) fn assert(&mut self, host: HostFunction, args: &List, to: Return) -> Flow<Option<List>> {
        let mut results = args.clone();
        let Some(first) = results.values.first_mut() else { return Ok(None) };
        *first = if self.guess().may_assume(Reason::Error) {
            self.expect(*first, TagSet::ANY.without(TagSet::FALSY), Reason::Error)?
        } else {
            let fail = |lifter: &mut Self, _| Err(lifter.call_to_throw(host, args, to));
            self.either_tag((*first, TagSet::FALSY), THROW_PROBABILITY, fail, |_, truthy| Ok(truthy))?
        };
        Ok(Some(results))
    }

    /// Calls a function that will raise an error for these arguments.
    fn call_to_throw(&mut self, host: HostFunction, args: &List, to: Return) -> Ended {
        let (callee, waiting) = (self.constant(host), self.waiting(to, false));
        match self.call_in_vm(callee, args, waiting) {
            // This path cannot be taken, and should not be joined with those that can.
            Ok(_) => self.exit(Reason::Unreached),
            Err(ended) => ended,
        }
    }
}
