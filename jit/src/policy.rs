//! When to compile, and what.
//!
//! The interpreter reports every few calls and iterations, and each report adds *heat*. Part of
//! the way to its threshold a function's profile is aged, so that start-up does not count. Every
//! recompilation takes twice the evidence of the one before, and after several the code is made
//! without any guesses, which ends the series.
//!
//! The thresholds here are the least. [Pacing](crate::pacing) multiplies them by the current price of compiling.

use std::cell::Cell;

use moontide_bytecode::{Instr, OPEN};
use moontide_heap::{Closure, Proto, Value};
use moontide_vm::tier::Machine;

use crate::config::Mode;
use crate::history::{EntryPoint, History, Status, TierUp};
use crate::jit::Jit;
use crate::lift::{self, OsrFrame, Speculation, Stage};
use crate::limits::MAX_LOOP_LEVELS;
use crate::narrowing::narrow_arrays;
use crate::pacing::LOWEST_PRICE;
use crate::payoff;
use crate::reason::Reason;
use crate::unit::{Entry, Exit, Life, Root, Unit};

/// After this many compilations of one function or loop, the next makes no guesses.
const MAX_GUESSING_ATTEMPTS: u32 = 12;
/// No compilation starts while this many wait, since each holds a graph.
const MAX_QUEUED: u32 = 64;
/// An iteration adds one unit of heat.
const HEAT_PER_CALL: u32 = 4;

/// The profile counts in 16 bits. Code may wait longer than that for its compilation, so its counts
/// are halved when they get here, which keeps their ratios.
const NEARLY_SATURATED: u16 = 60_000;

pub(crate) struct Thresholds {
    /// Calls and iterations between two reports.
    pub calls: u32,
    pub iterations: u16,
    function_heat: u32,
    loop_heat: u32,
    /// Wrong guesses before a recompilation.
    mistakes: u32,
    /// The [work](Stage) that first code counts before it tiers up.
    first_tier_work: i64,
}

impl Thresholds {
    pub(crate) fn of(mode: Mode) -> Thresholds {
        match mode {
            Mode::Eager => Thresholds {
                calls: 1,
                iterations: 2,
                function_heat: 3 * HEAT_PER_CALL,
                loop_heat: 4,
                mistakes: 1,
                first_tier_work: 0,
            },
            _ => Thresholds {
                calls: 23,
                iterations: 101,
                function_heat: 2000,
                loop_heat: 1500,
                mistakes: 12,
                first_tier_work: 300_000,
            },
        }
    }
}

fn add(counter: &Cell<u32>, amount: u32) -> u32 {
    counter.set(counter.get().saturating_add(amount));
    counter.get()
}

impl EntryPoint {
    fn backed_off(&self, threshold: u32) -> u32 {
        threshold.saturating_mul(1 << self.attempts.get().saturating_sub(1).min(20))
    }

    /// Whether a loop runs so long that it is worth compiling for the very objects of its next entry too.
    pub(crate) fn repays_specializing_again(&self) -> bool {
        const MIN_TRIPS: u32 = 10_000;
        const MAX_ATTEMPTS: u32 = 4;
        self.trips.get() >= MIN_TRIPS && self.attempts.get() <= MAX_ATTEMPTS
    }

    fn can_compile(&self) -> bool {
        self.is(Status::Idle)
    }
}

impl Jit {
    /// How many times the least evidence it takes to compile `size` instructions now. A synchronous
    /// run must repeat exactly, so it does not look at clocks.
    fn price(&self, size: usize) -> u32 {
        if self.config().is_synchronous() { 1 } else { self.pacer.price(size, self.queued.get()) }
    }

    /// How boldly the compilation that is starting may guess. This also winds up the count for tiering up.
    pub(crate) fn start_speculating(&self, root: Root) -> Speculation {
        let entry_point = root.entry_point();
        let work = self.thresholds.first_tier_work * i64::from(self.price(0).min(LOWEST_PRICE));
        entry_point.work_left.set(work);
        entry_point.work_counted.set(work);
        // A loop is entered anew when its function's code is left to tier up.
        let is_proven =
            [entry_point, &History::of(root.proto).start].iter().any(|it| it.tier_up.get() != TierUp::NotYet);
        Speculation {
            may_guess: entry_point.attempts.get() <= MAX_GUESSING_ATTEMPTS,
            may_inline: self.config().passes.is_enabled("inline"),
            stage: if is_proven || self.mode() != Mode::On { Stage::Final } else { Stage::first(root) },
            trusts_trip_counts: self.mode() != Mode::Eager,
        }
    }

    /// The code of `unit` has counted down its work. Compiles it again if that is enough at today's price.
    pub(crate) fn tier_up(&self, vm: &mut Machine, unit: &Unit) {
        const MAX_BACKLOG: u32 = 1;
        const GROWTH_BY_INLINING: usize = 4;
        let entry_point = unit.root.entry_point();
        let price = self.price(GROWTH_BY_INLINING * unit.tables.sources.len());
        let counted = entry_point.work_counted.get();
        let has_paid = counted >= self.thresholds.first_tier_work * i64::from(price);
        // Each question costs an exit, so they get rarer.
        entry_point.work_left.set(counted / 2);
        entry_point.work_counted.set(counted.saturating_add(counted / 2));
        if has_paid
            && self.queued.get() <= MAX_BACKLOG
            && unit.life() == Life::Active
            && entry_point.can_compile()
        {
            entry_point.tier_up.set(TierUp::Due);
            self.reconsider(vm, unit);
        }
    }

    /// Whether `evidence` is enough against `threshold`, after back-off and at the price for `size` instructions.
    fn suffices(&self, evidence: u32, entry_point: &EntryPoint, threshold: u32, size: usize) -> bool {
        let threshold = entry_point.backed_off(threshold);
        evidence >= threshold
            && self.queued.get() < MAX_QUEUED
            && evidence >= threshold.saturating_mul(self.price(size))
    }

    /// Whether `root` is hot enough for its first code, against `threshold`.
    fn is_hot(&self, root: Root, threshold: u32) -> bool {
        let entry_point = root.entry_point();
        let (heat, threshold) = (entry_point.heat.get(), entry_point.backed_off(threshold));
        if heat < threshold || self.queued.get() >= MAX_QUEUED {
            return false;
        }
        if self.config().is_synchronous() {
            return true;
        }
        // The estimate walks the code, so it is made ever more rarely.
        if heat >= entry_point.estimate_due.get() {
            entry_point.payoff.set(payoff::estimate(root.proto, root.instructions()));
            entry_point.estimate_due.set(heat.saturating_mul(4));
        }
        let payback = entry_point.payoff.get().relative_payback(self.pacer.startup_cost(self.queued.get()));
        f64::from(heat) >= f64::from(threshold) * f64::from(self.price(0)) * payback
    }

    /// Adds heat to a function, and returns whether it is time to compile it.
    fn warm(&self, proto: Proto, heat: u32) -> bool {
        let history = History::of(proto);
        let (heat, threshold) = (add(&history.start.heat, heat), self.thresholds.function_heat);
        if heat >= threshold / 5 && self.mode() == Mode::On && !history.is_aged.replace(true) {
            proto.age_profile();
            self.pacer.count_warm_function();
            history.params.borrow_mut().clear();
            return false;
        }
        history.start.can_compile()
            && !proto.has_code()
            && self.is_hot(Root { proto, entry: Entry::Start }, threshold)
    }

    /// A main chunk without loops runs each instruction once, and so never has a profile or gets hot.
    /// Eager mode compiles a thinning sample of them in their general form, so that tests cover that too.
    fn samples_straight_code(&self, proto: Proto) -> bool {
        let history = History::of(proto);
        let is_sampled = self.mode() == Mode::Eager
            && history.calls.get() == 1
            && proto.function().first_line == 0
            && history.structure(proto).loops.is_empty()
            && add(&self.straight_chunks, 1).is_power_of_two();
        if is_sampled {
            history.start.attempts.set(MAX_GUESSING_ATTEMPTS);
        }
        is_sampled
    }

    /// The calls or iterations until the next report, after so many `runs`. Once the code has been sampled
    /// well the reports thin out, so that waiting at a high price costs little.
    fn report_interval(&self, runs: u32, least: u32) -> u32 {
        const REPORTS_PER_DOUBLING: u32 = 16;
        const MAX_INTERVAL: u32 = 1000;
        // An odd interval does not fall into step with callers that alternate.
        let thinned = (runs / REPORTS_PER_DOUBLING).min(MAX_INTERVAL) | 1;
        if self.mode() == Mode::On { thinned.max(least) } else { least }
    }

    pub(crate) fn report_calls(&self, vm: &mut Machine, proto: Proto, params: &[Value], varargs: usize) {
        let history = History::of(proto);
        let calls = if history.calls.get() == 0 { self.thresholds.calls } else { history.countdown.get() };
        if add(&history.calls, calls) % u32::from(NEARLY_SATURATED / 2) < calls
            && history.calls.get() >= NEARLY_SATURATED.into()
        {
            proto.halve_counts();
        }
        let is_hot = self.warm(proto, calls * HEAT_PER_CALL) || self.samples_straight_code(proto);
        history.see_arguments(params, varargs);
        let interval = if history.start.is(Status::Refused) {
            1 << 24
        } else {
            self.report_interval(history.start.heat.get() / HEAT_PER_CALL, self.thresholds.calls)
        };
        history.countdown.set(interval);
        proto.countdown.set(interval);
        let has_narrowed = narrow_arrays(proto, params.iter().copied(), calls);
        if is_hot && !has_narrowed {
            self.compile(vm, Root { proto, entry: Entry::Start }, None);
        }
    }

    /// Whether `proto` has been called just once.
    fn is_only_call(&self, proto: Proto) -> bool {
        match History::of(proto).calls.get() {
            0 => self.thresholds.calls.saturating_sub(proto.countdown.get()) <= 1,
            calls => calls <= 1,
        }
    }

    /// How many times the usual heat the first code of the loop with this index needs. Usually as much is
    /// expected to come as has been. But a program often starts by filling a table in a numeric `for`,
    /// and that says how much is left.
    fn caution(&self, root: Root, index: usize, registers: &[Value]) -> u32 {
        /// Iterations need not be alike, so the last ones may yet be worth it.
        const MAX_CAUTION: u64 = 8;
        if self.mode() != Mode::On || root.entry_point().attempts.get() != 0 {
            return 1;
        }
        let (proto, structure) = (root.proto, History::of(root.proto).structure(root.proto));
        let back_edge =
            &proto.code[structure.loops[structure.enclosing_loops(index).last().unwrap_or(index)].end];
        let Instr::ForLoop { base, .. } = back_edge.instr else { return 1 };
        let [Some(now), Some(limit), Some(step)] =
            [0, 1, 2].map(|at| registers[usize::from(base) + at].as_int())
        else {
            return 1;
        };
        if !self.is_only_call(proto) {
            return 1;
        }
        let left = now.abs_diff(limit).checked_div(step.unsigned_abs()).unwrap_or(0).saturating_add(1);
        u64::from(back_edge.feedback.back_edge().iterations()).div_ceil(left).clamp(1, MAX_CAUTION) as u32
    }

    /// The back edge at `pc` reports. Returns the code to go on in, if there is any.
    pub(crate) fn report_iterations(
        &self,
        vm: &mut Machine,
        closure: Closure,
        pc: usize,
        registers: &[Value],
    ) -> Option<usize> {
        let (proto, history) = (closure.proto, History::of(closure.proto));
        let structure = history.structure(proto);
        let (index, target) = (structure.loop_of_back_edge(pc), proto.code[pc].instr.jump_target(pc)?);
        let root = Root { proto, entry: Entry::Loop(index) };
        let (entry_point, feedback) = (root.entry_point(), &proto.code[pc].feedback);
        let iterations = u32::from(entry_point.interval.get().max(self.thresholds.iterations));
        if entry_point.is(Status::Refused)
            && history.start.is(Status::Refused) | history.is_quicker_interpreted.get()
        {
            return None;
        }
        let has_code = entry_point.code().is_some();
        // The countdown of any other loop is cut short at times, which a long interval would count as much heat.
        let may_thin = structure.loops[index].levels == 1 && !has_code;
        let heat = if may_thin { entry_point.heat.get() } else { 0 };
        entry_point.interval.set(self.report_interval(heat, self.thresholds.iterations.into()) as u16);
        feedback.back_edge().set_countdown(entry_point.interval.get());

        if feedback.back_edge().iterations() > NEARLY_SATURATED {
            proto.halve_counts();
        }

        // A function that spends its time in loops is compiled at its next call, however few it gets.
        if self.warm(proto, if has_code { iterations / 4 } else { iterations }) {
            history.countdown.set(1);
            proto.countdown.set(1);
        }
        // The loop around this one gets as hot, and is compiled when its own head is next reached.
        let mut is_awaited = history.start.is(Status::Compiling);
        let mut is_covered = proto.has_code();
        for outer in structure.enclosing_loops(index).take(MAX_LOOP_LEVELS) {
            let (outer_entry_point, outer_feedback) =
                (history.entry_point(proto, Some(outer)), &proto.code[structure.loops[outer].end].feedback);
            // The loops further out are larger still.
            if outer_entry_point.is(Status::Refused) {
                break;
            }
            is_awaited |= outer_entry_point.is(Status::Compiling);
            let heat = add(&outer_entry_point.heat, iterations / 2);
            if heat >= outer_entry_point.backed_off(self.thresholds.loop_heat) / 2
                && outer_feedback.back_edge().iterations() >= 2
            {
                outer_feedback.back_edge().set_countdown(1);
                is_covered = true;
            }
        }
        let patience = if is_covered && self.mode() == Mode::On { 16 } else { 1 };
        let heat = add(&entry_point.heat, iterations);
        let live = structure.liveness.live_in(target);
        let live_values = live.iter().filter_map(|reg| registers.get(usize::from(reg)).copied());
        let is_hot = !has_code
            && !narrow_arrays(proto, live_values, iterations)
            && !is_awaited
            && entry_point.can_compile()
            && heat >= entry_point.backed_off(self.thresholds.loop_heat * patience)
            && self.is_hot(root, self.thresholds.loop_heat * self.caution(root, index, registers));
        let is_stale = entry_point.unit.borrow().as_ref().is_some_and(|unit| self.is_stale(unit));
        if (is_stale || is_hot) && entry_point.can_compile() {
            self.compile(
                vm,
                root,
                Some(OsrFrame { closure, pc: target, registers, is_only_call: self.is_only_call(proto) }),
            );
        }
        let code = entry_point.code()?;
        // The code of a state machine starts in one state. If that is not met again, it is compiled for another.
        if let Some(unit) = entry_point.unit.borrow().as_ref().filter(|unit| unit.tables.first_pc != target) {
            add(&unit.mistakes, 1);
            return None;
        }
        feedback.back_edge().set_countdown(1);
        Some(code)
    }

    /// The call at `pc` has ended after a yield. Returns the code to go on in, if there is any, and how
    /// often that may happen before the next report. `is_due` says that it has happened so often.
    pub(crate) fn report_reentry(
        &self,
        vm: &mut Machine,
        closure: Closure,
        pc: usize,
        registers: &[Value],
        is_due: bool,
    ) -> (Option<usize>, u32) {
        let (proto, interval) = (closure.proto, u32::from(self.thresholds.iterations));
        let root = Root { proto, entry: Entry::AfterCall(pc) };
        let has_fixed_results = match proto.code[pc].instr {
            Instr::Call { results, .. } => results != OPEN,
            instr => matches!(instr, Instr::ForInCall { .. }),
        };
        if !has_fixed_results || root.entry_point().is(Status::Refused) {
            return (None, u32::MAX);
        }
        let entry_point = root.entry_point();
        add(&entry_point.heat, if is_due { interval } else { 1 });
        let is_hot = entry_point.code().is_none() && self.is_hot(root, self.thresholds.loop_heat);
        let is_stale = entry_point.unit.borrow().as_ref().is_some_and(|unit| self.is_stale(unit));
        if (is_hot || is_stale) && entry_point.can_compile() {
            self.compile(vm, root, Some(OsrFrame { closure, pc: pc + 1, registers, is_only_call: false }));
        }
        (entry_point.code(), interval)
    }

    /// Counts a wrong guess by the code of `unit`.
    pub(crate) fn count_mistake(&self, unit: &Unit, exit: &Exit) {
        /// The iterations between two reports cost about as much as this many exits.
        const EXITS_PER_REPORT: u32 = 8;
        let mistakes = add(&unit.mistakes, 1);
        // Code that refuses a loop's values will refuse them in the next iteration too. Once that is a
        // habit, the interpreter goes on for a while before it tries again.
        let is_habit = mistakes > self.thresholds.mistakes || unit.root.entry_point().is(Status::Compiling);
        if let Some(index) = unit.root.loop_index()
            && (exit.entry_guess.is_some() || exit.reason == Reason::Entry)
            && is_habit
        {
            let back_edge =
                unit.root.proto.code[lift::back_edge(unit.root.proto, index)].feedback.back_edge();
            back_edge.set_countdown(self.thresholds.iterations);
            add(&unit.mistakes, EXITS_PER_REPORT);
        }
    }

    /// Counts a wrong guess for which the code of `unit` has no exit, as its frames are saved instead.
    pub(crate) fn count_wrong_guess(&self, vm: &mut Machine, unit: &Unit) {
        add(&unit.mistakes, 1);
        self.reconsider(vm, unit);
    }

    /// Whether `unit` should be replaced: it is due to tier up, or has guessed wrong too often.
    fn is_stale(&self, unit: &Unit) -> bool {
        if !unit.is_intact() {
            return false;
        }
        let entry_point = unit.root.entry_point();
        entry_point.tier_up.get() == TierUp::Due && self.queued.get() < MAX_QUEUED
            || self.suffices(
                unit.mistakes.get(),
                entry_point,
                self.thresholds.mistakes,
                unit.tables.sources.len(),
            )
    }

    /// Compiles the function of `unit` again if its code is stale. The old code stays in
    /// use until the new is ready. A loop is compiled again when it is next entered.
    pub(crate) fn reconsider(&self, vm: &mut Machine, unit: &Unit) {
        if unit.root.entry == Entry::Start
            && self.is_stale(unit)
            && unit.life() == Life::Active
            && unit.root.entry_point().can_compile()
        {
            self.compile(vm, unit.root, None);
        }
    }
}
