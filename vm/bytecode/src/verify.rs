//! Checks that bytecode is safe for an interpreter that checks nothing itself:
//!
//! - All that an instruction names exists and is of the right kind.
//! - Jumps stay in the function and only back edges go back. The last instruction returns.
//! - Open values go straight from the instruction that leaves them to the one that takes them.
//! - Scopes lie within the code, and a register belongs to one local at a time.
//! - Only locals, and the state of a numeric loop, outlast a back edge: the collector drops the rest.
//! - A function is nested in at most one other.
//! - On every path, a register holds what its reader expects: a value, a cell, a new table or the
//!   state of a loop. Locals in scope hold something, and to-be-closed ones a value or cell.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::liveness::registers_in_scope;
use super::{Capture, Chunk, CompareOp, Constant, Function, Instr, MAX_SHORT_STRING, OPEN, Reg, RegSet};
use crate::allowance::{Allowance, UNLIMITED};

/// The first invariant that a chunk breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VerifyError {
    /// An index into [`Chunk::functions`].
    pub function: usize,
    pub problem: &'static str,
}

type Checked = Result<(), &'static str>;

fn require(holds: bool, problem: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(problem) }
}

/// Checks every function of a chunk.
pub fn verify(chunk: &Chunk) -> Result<(), VerifyError> {
    verify_within(chunk, UNLIMITED)
}

/// [`verify`], which also fails if the allowance refuses.
pub fn verify_within(chunk: &Chunk, allowance: Allowance<'_>) -> Result<(), VerifyError> {
    if chunk.functions.is_empty() {
        return Err(VerifyError { function: 0, problem: "no function" });
    }
    let (mut is_nested, mut buffers) = (vec![false; chunk.functions.len()], Buffers::default());
    for (index, function) in chunk.functions.iter().enumerate() {
        let verifier = Verifier { chunk, function, allowance };
        let adopt = |&nested: &u32| !std::mem::replace(&mut is_nested[nested as usize], true);
        (verifier.all(index, &mut buffers))
            .and_then(|()| require(function.functions.iter().all(adopt), "function is nested twice"))
            .map_err(|problem| VerifyError { function: index, problem })?;
    }
    Ok(())
}

/// What a register is known to hold.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    Unknown,
    Value,
    /// A value that comes from `NewTable`.
    Table,
    Cell,
    /// The index, limit or step of a numeric loop, by its distance from the base.
    Counter(u8),
    /// The closing value of a generic loop that has started. It may be a cursor, which is no Lua value.
    Closing,
}

impl Content {
    fn is_value(self) -> bool {
        matches!(self, Self::Value | Self::Table)
    }

    fn can_be_closing(self) -> bool {
        self.is_value() || self == Self::Closing
    }

    fn meet(self, other: Self) -> Self {
        match self {
            _ if self == other => self,
            _ if self.is_value() && other.is_value() => Self::Value,
            _ if self.can_be_closing() && other.can_be_closing() => Self::Closing,
            _ => Self::Unknown,
        }
    }
}

const COUNTERS: [Content; 3] = [Content::Counter(0), Content::Counter(1), Content::Counter(2)];

struct Verifier<'a> {
    chunk: &'a Chunk,
    function: &'a Function,
    allowance: Allowance<'a>,
}

/// Working memory, which one function leaves to the next.
#[derive(Default)]
struct Buffers {
    /// The registers of the locals, and of the to-be-closed variables, in scope at each instruction.
    locals: Vec<RegSet>,
    closables: Vec<RegSet>,
    /// The jump targets, in ascending order.
    targets: Vec<usize>,
    state: Vec<Content>,
}

/// The allowance is asked at one instruction in so many.
const CHECK_INTERVAL: usize = 16;

impl Verifier<'_> {
    fn all(&self, index: usize, buffers: &mut Buffers) -> Checked {
        self.tables(index)?;
        for pc in 0..self.function.code.len() {
            if pc.is_multiple_of(CHECK_INTERVAL) {
                self.check_allowance(0)?;
            }
            self.instruction(pc)?;
        }
        self.registers(buffers)
    }

    /// Asks for the memory that [`Self::registers`] needs once it has reached so many jump targets.
    fn check_allowance(&self, targets: usize) -> Checked {
        let scopes = 2 * size_of::<RegSet>() * self.function.code.len();
        let state = size_of::<(usize, Vec<Content>)>() + usize::from(self.function.registers);
        require((self.allowance)(scopes + targets * state), "verification was stopped")
    }

    /// Checks all but the instructions.
    fn tables(&self, index: usize) -> Checked {
        let function = self.function;
        require(matches!(function.code.last(), Some(Instr::Return { .. })), "no final return")?;
        require([0, function.code.len()].contains(&function.lines.len()), "lines do not match the code")?;
        require(function.params <= function.registers && function.upvalues.len() <= 255, "bad signature")?;

        let strings = function.constants.iter().filter_map(|constant| match *constant {
            Constant::Str(string) => Some(string),
            _ => None,
        });
        let names =
            function.locals.iter().map(|local| local.name).chain(function.upvalues.iter().map(|up| up.name));
        let exists = |string: u32| (string as usize) < self.chunk.strings.len();
        require(strings.chain(names.flatten()).all(exists), "no such string")?;

        for template in &function.templates {
            let names: Option<BTreeSet<_>> =
                template.keys.iter().map(|&key| self.short_string(key)).collect();
            require(names.is_some_and(|names| names.len() == template.keys.len()), "bad template key")?;
            // Each item takes an instruction, so a few bytes cannot ask for a huge table.
            require(template.items as usize <= function.code.len(), "template is too large")?;
        }
        require(function.functions.iter().all(|&nested| (nested as usize) < index), "bad nested function")?;
        self.scopes(self.local_scopes())?;
        self.scopes(self.closable_scopes())
    }

    fn local_scopes(&self) -> impl Iterator<Item = (Reg, u32, u32)> {
        self.function.locals.iter().map(|local| (local.reg, local.start, local.end))
    }

    fn closable_scopes(&self) -> impl Iterator<Item = (Reg, u32, u32)> {
        self.function.closables.iter().map(|closable| (closable.reg, closable.start, closable.end))
    }

    fn scopes(&self, mut scopes: impl Iterator<Item = (Reg, u32, u32)>) -> Checked {
        let mut taken_until = SmallVec::<[u32; 16]>::from_elem(0, self.function.registers.into());
        let is_valid = |(reg, start, end): (Reg, u32, u32)| {
            let previous_end =
                taken_until.get_mut(usize::from(reg)).map(|until| std::mem::replace(until, end));
            previous_end.is_some_and(|previous_end| (previous_end..=end).contains(&start))
                && end as usize <= self.function.code.len()
        };
        require(scopes.all(is_valid), "bad scope")
    }

    fn short_string(&self, k: u32) -> Option<&[u8]> {
        let Constant::Str(string) = *self.function.constants.get(k as usize)? else { return None };
        Some(&self.chunk.strings[string as usize]).filter(|text| text.len() <= MAX_SHORT_STRING)
    }

    /// Checks what can be seen of one instruction without following the flow of control.
    fn instruction(&self, pc: usize) -> Checked {
        use Instr::*;
        let function = self.function;
        let instr = function.code[pc];
        let access = function.access(pc);
        let frame = RegSet::range(0..function.registers.into());
        require(
            ((access.reads | access.writes | access.writes_on_jump) - frame).is_empty(),
            "no such register",
        )?;
        if let Some(k) = instr.constant() {
            let constant = function.constants.get(k as usize).ok_or("no such constant")?;
            let is_ordered = instr.comparison().is_some_and(|comparison| comparison.op != CompareOp::Eq);
            let is_number = matches!(constant, Constant::Int(_) | Constant::Float(_));
            require(is_number || !(is_ordered || instr.binary().is_some()), "constant is not a number")?;
            require(instr.key().is_none() || self.short_string(k).is_some(), "key is not a short string")?;
        }
        if let Some(target) = instr.jump_target(pc) {
            let goes_back = matches!(instr, Loop { .. } | ForLoop { .. });
            require(target < function.code.len() && (target <= pc) == goes_back, "bad jump")?;
        }
        let next = function.code.get(pc + 1).copied();
        let is_valid = match instr {
            GetUpvalue { upvalue, .. }
            | SetUpvalue { upvalue, .. }
            | GetUpField { upvalue, .. }
            | SetUpField { upvalue, .. } => usize::from(upvalue) < function.upvalues.len(),
            Closure { function: nested, .. } => (nested as usize) < function.functions.len(),
            NewTable { template, .. } => (template as usize) < function.templates.len(),
            SetList { first, .. } => (1..=function.code.len()).contains(&(first as usize)),
            Concat { count, .. } => count >= 2,
            Vararg { dst, .. } => function.is_vararg && dst < function.registers,
            Return { first, .. } => first <= function.registers,
            TailCall { func, .. } => next == Some(Return { first: func, count: OPEN }),
            ForInCall { base, results } => {
                usize::from(base) + 7 <= function.registers.into()
                    && results > 0
                    && matches!(next, Some(ForInTest { base: tested, .. }) if tested == base)
            }
            _ => true,
        };
        require(is_valid, "bad operand")
    }

    /// Follows the contents of the registers along every path.
    fn registers(&self, Buffers { locals, closables, targets, state }: &mut Buffers) -> Checked {
        let function = self.function;
        let code = &function.code;
        registers_in_scope(code.len(), self.local_scopes(), locals);
        registers_in_scope(code.len(), self.closable_scopes(), closables);
        targets.clear();
        targets.extend(code.iter().enumerate().filter_map(|(pc, instr)| instr.jump_target(pc)));
        targets.sort_unstable();

        state.clear();
        state.resize(function.registers.into(), Content::Unknown);
        state[..function.params.into()].fill(Content::Value);
        let (mut flow, mut start, mut steps) = (Flow::default(), 0, 0usize);
        if targets.first() == Some(&0) {
            flow.states.insert(0, state.clone());
        }
        loop {
            let end = targets.get(targets.partition_point(|&target| target <= start));
            let end = end.map_or(code.len(), |&target| target);
            let mut open = None;
            for pc in start..end {
                steps += 1;
                if steps.is_multiple_of(CHECK_INTERVAL) {
                    self.check_allowance(flow.states.len())?;
                }
                let holds = |reg: Reg| state[usize::from(reg)];
                require(locals[pc].iter().all(|reg| holds(reg) != Content::Unknown), "local has no value")?;
                let is_variable = |reg| holds(reg).can_be_closing() || holds(reg) == Content::Cell;
                require(closables[pc].iter().all(is_variable), "to-be-closed variable has no value")?;
                open = self.pass_open_values(pc, open)?;
                self.step(pc, locals, state, &mut flow)?;
                if !code[pc].falls_through() {
                    break;
                }
                if pc + 1 == end {
                    require(open.is_none(), "jump into a list of open values")?;
                    flow.arrive(end, state);
                }
            }
            let Some(next) = flow.stale.pop_first() else { return Ok(()) };
            state.clone_from(&flow.states[&next]);
            start = next;
        }
    }

    /// Given where open values begin before the instruction at `pc`, says where they do after it.
    fn pass_open_values(&self, pc: usize, open: Option<Reg>) -> Result<Option<Reg>, &'static str> {
        let instr = self.function.code[pc];
        let follows_close = pc > 0 && matches!(self.function.code[pc - 1], Instr::Close { .. });
        match (instr, open, instr.takes_open()) {
            (Instr::Close { reg }, Some(start), _) if reg < start => Ok(open),
            (Instr::Return { .. }, Some(start), Some(first)) if first <= start.into() => Ok(None),
            (_, Some(start), Some(first)) if first <= start.into() && !follows_close => {
                Ok(instr.leaves_open())
            }
            (_, None, None) => Ok(instr.leaves_open()),
            _ => Err("open values are out of place"),
        }
    }

    /// Checks what the instruction at `pc` reads, and applies what it writes.
    fn step(&self, pc: usize, locals: &[RegSet], state: &mut [Content], flow: &mut Flow) -> Checked {
        use Instr::*;
        let (instr, access) = (self.function.code[pc], self.function.access(pc));
        let holds = |reg: Reg| state[usize::from(reg)];
        let counters = |base: Reg| usize::from(base)..usize::from(base) + COUNTERS.len();
        let (special, is_valid) = match instr {
            GetCell { cell, .. } => (RegSet::single(cell), holds(cell) == Content::Cell),
            SetCell { cell, src } => (RegSet::single(cell), holds(cell) == Content::Cell && src != cell),
            Close { reg } => (access.reads, holds(reg) == Content::Cell || holds(reg).can_be_closing()),
            ForInCall { base, .. } => (RegSet::single(base + 3), holds(base + 3).can_be_closing()),
            ForLoop { base, .. } => (access.reads, state[counters(base)] == COUNTERS),
            SetList { table, .. } => (RegSet::EMPTY, holds(table) == Content::Table),
            Closure { function, .. } => {
                let nested = &self.chunk.functions[self.function.functions[function as usize] as usize];
                let can_capture = |capture| match capture {
                    Capture::Local(reg) => locals[pc].contains(reg) && holds(reg) == Content::Cell,
                    Capture::Upvalue(upvalue) => usize::from(upvalue) < self.function.upvalues.len(),
                };
                (RegSet::EMPTY, nested.upvalues.iter().all(|upvalue| can_capture(upvalue.capture)))
            }
            _ => (RegSet::EMPTY, true),
        };
        let reads_values = (access.reads - special).iter().all(|reg| holds(reg).is_value());
        require(is_valid && reads_values, "register holds the wrong thing")?;

        let write = |state: &mut [Content], registers: RegSet| {
            let content = match instr {
                NewCell { .. } => Content::Cell,
                NewTable { .. } => Content::Table,
                _ => Content::Value,
            };
            // A cursor stands for the three registers below it, and is void if they change by other means.
            for reg in
                registers.iter().filter(|&reg| !matches!(instr, ForInTest { base, .. } if reg == base + 2))
            {
                let above = state[usize::from(reg) + 1..].iter_mut().take(3);
                above.filter(|held| **held == Content::Closing).for_each(|held| *held = Content::Unknown);
            }
            registers.iter().for_each(|reg| state[usize::from(reg)] = content);
            if let ForPrep { base, .. } | ForLoop { base, .. } = instr {
                state[counters(base)].copy_from_slice(&COUNTERS);
            }
            if let ForInCall { base, .. } = instr {
                state[usize::from(base) + 3] = Content::Closing;
            }
        };
        let clobbered = access.clobbers & RegSet::range(0..state.len());
        clobbered.iter().for_each(|reg| state[usize::from(reg)] = Content::Unknown);
        if let Some(target) = instr.jump_target(pc) {
            let mut taken = SmallVec::<[Content; 32]>::from_slice(state);
            write(&mut taken, access.writes_on_jump);
            if target <= pc {
                let kept = match target.checked_sub(1).map(|before| self.function.code[before]) {
                    Some(ForPrep { base, .. }) => {
                        locals[target] | RegSet::range(base.into()..usize::from(base) + 4)
                    }
                    _ => locals[target],
                };
                let dropped = RegSet::range(0..taken.len()) - kept;
                dropped.iter().for_each(|reg| taken[usize::from(reg)] = Content::Unknown);
            }
            flow.arrive(target, &taken);
        }
        write(state, access.writes);
        Ok(())
    }
}

/// What the registers hold at the jump targets reached so far.
#[derive(Default)]
struct Flow {
    states: foldhash::HashMap<usize, Vec<Content>>,
    /// The targets whose state changed since their code was last checked.
    stale: BTreeSet<usize>,
}

impl Flow {
    fn arrive(&mut self, pc: usize, state: &[Content]) {
        let mut is_changed = false;
        let known = self.states.entry(pc).or_insert_with(|| {
            is_changed = true;
            state.to_vec()
        });
        for (known, &other) in known.iter_mut().zip(state) {
            let met = known.meet(other);
            is_changed |= std::mem::replace(known, met) != met;
        }
        if is_changed {
            self.stale.insert(pc);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Instr::*;
    use super::*;

    /// The problem with `code` in a function of one parameter and four registers.
    fn problem(code: &[Instr]) -> &'static str {
        let code = [code, &[Return { first: 0, count: 0 }]].concat();
        let constants = vec![Constant::Bool(true)];
        let function =
            Function { code, constants, params: 1, registers: 4, is_vararg: true, ..Function::default() };
        verify(&Chunk { functions: vec![function], ..Chunk::default() })
            .map_or_else(|error| error.problem, |()| "none")
    }

    #[test]
    fn operands_must_exist() {
        assert_eq!(problem(&[Move { dst: 3, src: 0 }]), "none");
        assert_eq!(problem(&[Move { dst: 4, src: 0 }]), "no such register");
        assert_eq!(problem(&[LoadConst { dst: 1, k: 1 }]), "no such constant");
        assert_eq!(problem(&[SubK { dst: 1, lhs: 0, k: 0 }]), "constant is not a number");
        assert_eq!(problem(&[GetField { dst: 1, object: 0, key: 0 }]), "key is not a short string");
        assert_eq!(problem(&[GetUpvalue { dst: 1, upvalue: 0 }]), "bad operand");
        assert_eq!(problem(&[Jump { offset: 1 }]), "bad jump");
        assert_eq!(problem(&[Jump { offset: -1 }]), "bad jump");
    }

    #[test]
    fn registers_must_hold_the_right_thing_on_every_path() {
        let (skip, read) = (JumpIf { src: 0, when: true, offset: 1 }, Move { dst: 2, src: 1 });
        for code in [
            &[read][..],
            &[skip, LoadInt { dst: 1, value: 0 }, read],
            &[LoadInt { dst: 1, value: 0 }, Call { func: 0, args: 0, results: 1 }, read],
            &[GetCell { dst: 1, cell: 0 }],
            &[NewCell { reg: 0 }, Loop { offset: -2 }],
            &[LoadInt { dst: 1, value: 0 }, read, Loop { offset: -2 }],
            &[SetList { table: 0, count: 0, first: 1 }],
            &[LoadNil { dst: 0, count: 3 }, ForLoop { base: 0, offset: -1 }],
        ] {
            assert_eq!(problem(code), "register holds the wrong thing", "{code:?}");
        }
    }

    #[test]
    fn the_cursor_of_a_generic_loop_is_no_value() {
        let problem = |src| {
            let code = vec![
                LoadNil { dst: 0, count: 4 },
                ForInCall { base: 0, results: 1 },
                ForInTest { base: 0, offset: 1 },
                Move { dst: 5, src },
                Return { first: 0, count: 0 },
            ];
            let functions = vec![Function { code, registers: 7, ..Function::default() }];
            verify(&Chunk { functions, ..Chunk::default() }).err().map(|error| error.problem)
        };
        assert_eq!([problem(2), problem(3)], [None, Some("register holds the wrong thing")]);
    }

    #[test]
    fn a_function_has_one_parent() {
        let parent = |functions: Vec<u32>| Function {
            code: vec![Return { first: 0, count: 0 }],
            functions: functions.into(),
            ..Function::default()
        };
        let functions = vec![parent(vec![]), parent(vec![0]), parent(vec![0, 1])];
        let error = VerifyError { function: 2, problem: "function is nested twice" };
        assert_eq!(verify(&Chunk { functions, ..Chunk::default() }), Err(error));
    }

    #[test]
    fn open_values_must_be_taken_at_once() {
        let (leave, take) = (Vararg { dst: 1, count: OPEN }, Return { first: 0, count: OPEN });
        assert_eq!(problem(&[leave, take]), "none");
        assert_eq!(problem(&[leave]), "open values are out of place");
        assert_eq!(problem(&[take]), "open values are out of place");
        let jump = JumpIf { src: 0, when: true, offset: 1 };
        assert_eq!(problem(&[jump, leave, take]), "jump into a list of open values");
    }
}
