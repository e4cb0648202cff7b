//! Lifting: turns bytecode and its profile into a graph.
//!
//! The lifter interprets the bytecode abstractly, in order, with a [`Val`] in each register. What
//! the profile has never seen becomes a guard; what it has seen fail too often becomes a call of the
//! same function that the interpreter would use. Callees are inlined by interpreting them in turn.
//!
//! It stands on three parts, which know nothing of each other:
//!
//! - [`emit`] makes nodes: values, loads, stores and calls of helpers.
//! - [`guess`] chooses what to speculate on, from the profile and from earlier mistakes.
//! - [`heap`] asks the heap, and records the assumptions that its answers rest on.
//!
//! [`paths`], [`facts`], [`guards`] and [`objects`] keep the abstract state. Each of the other files
//! lifts one family of instructions, and [`instructions`] says which.
//!
//! Some facts turn up too late to be used, such as the type that a variable has on a loop's back
//! edge. They go into [`Findings`], and the lifter starts another *round*. A finding is never
//! taken back, so rounds do not repeat themselves. Their number is bounded by the compilation's
//! budget, which each pays [`STEPS_PER_INSTRUCTION`] for every instruction that it lifts.

mod arithmetic;
mod array_stores;
mod arrays;
mod calls;
mod cells;
mod closing;
mod compare;
mod concat;
mod constructors;
mod counting;
mod dictionaries;
mod emit;
mod entry;
mod facts;
mod fields;
mod generic_for;
mod guards;
mod guess;
mod heap;
mod inline;
mod instructions;
mod intrinsics;
mod jumps;
mod length;
mod lists;
mod loops;
mod metamethods;
mod numeric_for;
mod objects;
mod parking;
mod paths;
mod plain_fields;
mod polymorphic_fields;
mod private_metatables;
mod protected;
mod resumes;
mod returns;
mod structure;
mod tail_loops;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use hashbrown::{HashMap, HashSet};
use moontide_bytecode::{Instr, Reg};
use moontide_heap::profile::Feedback;
use moontide_heap::watch::Assumptions;
use moontide_heap::{Closure, Heap, Proto, TagSet, Value};
use moontide_ir::{Budget, Graph, NodeId, Random};

use self::calls::Want;
pub(crate) use self::emit::Addresses;
use self::emit::{Emitter, List, Val};
use self::facts::FactList;
use self::guess::Guesses;
pub(crate) use self::guess::{Speculation, Stage};
use self::heap::HeapBroker;
use self::loops::OpenLoop;
use self::paths::{Path, State};
use self::private_metatables::Elision;
use self::protected::Catch;
use self::resumes::InlinedCoroutine;
pub(crate) use self::structure::Structure;
use self::tail_loops::TailLoop;
use crate::config::Stress;
use crate::coroutines::{ResumeProfiles, SeenSuspension};
use crate::history::History;
use crate::limits::{MAX_INSTRUCTIONS, MAX_LOOP_LEVELS, Refusal};
use crate::unit::{Entry, Root, Source, Tables};

/// What the lifter's own work on an instruction, and on each register there, costs of the budget.
const STEPS_PER_INSTRUCTION: usize = 100;
const STEPS_PER_REGISTER: usize = 4;

/// What a compilation needs to know of its VM and its JIT, besides the heap.
#[derive(Clone, Copy)]
pub(crate) struct Environment<'a> {
    pub addresses: Addresses,
    pub speculation: Speculation,
    pub stress: Stress,
    /// Chooses the places for `stress`.
    pub random: &'a RefCell<Random>,
    pub resumes: &'a ResumeProfiles,
}

/// The interpreter frame that code takes over, by on-stack replacement.
#[derive(Clone, Copy)]
pub(crate) struct OsrFrame<'a> {
    pub closure: Closure,
    /// Its next instruction.
    pub pc: usize,
    pub registers: &'a [Value],
    /// Whether the function has been called just this once, so that its locals are as good as constants.
    pub is_only_call: bool,
}

pub(crate) struct Lifted {
    pub graph: Graph,
    pub tables: Tables,
    pub assumptions: Rc<Assumptions>,
    /// Why the interpreter would be quicker, if it would.
    pub slowdown: Option<Refusal>,
}

/// The path being lifted has ended: it returned, jumped, or left the code.
struct Ended;

type Flow<T = ()> = Result<T, Ended>;

/// What earlier rounds found out.
#[derive(Default)]
struct Findings {
    /// The tags that a register has on back edges, by scope and loop.
    loop_tags: HashMap<(ScopeId, usize, Reg), TagSet>,
    /// Array elements are accessed without knowing the array's kind, so all kinds may alias.
    has_mixed_elements: bool,
    /// The calls of `setmetatable`, by scope and position, whose metatable is used again afterwards.
    shared_metatables: HashSet<(ScopeId, usize)>,
    /// The resumes that cannot be inlined, likewise.
    real_resumes: HashSet<(ScopeId, usize)>,
    /// For those that are: where their coroutines yield, beyond what the profile has seen.
    suspensions: HashMap<(ScopeId, usize), Vec<SeenSuspension>>,
}

/// Identifies an inlined call from one round to the next, by the calls that lead to it.
type ScopeId = u64;

/// The function that is being lifted, or one that is being inlined.
struct Scope<'a> {
    id: ScopeId,
    proto: Proto,
    history: &'a History,
    structure: &'a Structure,
    closure: Val,
    varargs: List,
    /// The state of the calling frames, which is the same throughout. Absent if none is left in
    /// this code, and returning then leaves it.
    parent: Option<NodeId>,
    is_tail_call: bool,
    want: Want,
    /// The origin of the call.
    caller: Option<u32>,
    pc: usize,
    /// The paths that wait at later instructions.
    pending: BTreeMap<usize, Vec<Path>>,
    /// By loop, the paths that wait to enter it, each with its entry.
    entering: HashMap<usize, Vec<(Path, usize)>>,
    loops: Vec<OpenLoop>,
    /// Loops before this one have been entered already, and get no header where one starts.
    first_loop: usize,
    /// Whether it is lifted from after a call on. The loops around that are lifted when they repeat.
    starts_midway: bool,
    tail_loop: Option<TailLoop>,
    /// While it waits for an inlined call: whether an error would have to close one of its variables.
    may_have_to_close: bool,
    returns: Vec<(Path, List)>,
}

struct Lifter<'a> {
    emit: Emitter,
    speculation: Speculation,
    heap: HeapBroker<'a>,
    stress: Stress,
    random: &'a RefCell<Random>,
    resumes: &'a ResumeProfiles,
    root: Root,
    tables: Tables,
    findings: &'a mut Findings,
    needs_another_round: bool,
    /// The scope being lifted, and those that wait for it.
    scope: Scope<'a>,
    callers: Vec<Scope<'a>>,
    /// The protected calls and the coroutines that it is inside, outermost first.
    catches: Vec<Catch>,
    coroutines: Vec<InlinedCoroutine>,
    /// How many calls with several targets are being lifted, one inside the other.
    polymorphic_calls: usize,
    state: State,
    facts: FactList,
    /// The origin of the current instruction.
    origin: u32,
    lifted_instructions: usize,
    /// How many instructions are expected to run for each entry of the code. Then what yields and
    /// varargs cost the code beyond what they cost the interpreter, in the time of so many instructions.
    work: f64,
    cost_of_yields: f64,
    cost_of_varargs: f64,
    allocations: usize,
    /// Whether the code calls anything that may come back to it, so that it must check the native stack.
    makes_calls: bool,
    /// The arm in which that check has failed.
    stack_check: Option<NodeId>,
    has_uniform_elements: bool,
    /// The prototype and cells of the closures that the code makes.
    closures: HashMap<NodeId, (Proto, Rc<[Val]>)>,
    /// The array capacity of each table that the code makes.
    tables_made: HashMap<NodeId, usize>,
    /// For such a table, the value last stored in its `__index` on any path.
    stored_indexes: HashMap<NodeId, Val>,
    elisions: Vec<Elision>,
    /// For each result of `type`, the value that it describes.
    type_names: HashMap<NodeId, Val>,
}

/// The position of the back edge that enters a loop's code.
pub(crate) fn back_edge(proto: Proto, loop_index: usize) -> usize {
    History::of(proto).structure(proto).loops[loop_index].end
}

/// The instructions that code for `root` covers, unless they are beyond what the lifter takes on.
fn extent(root: Root, structure: &Structure) -> Result<Range<usize>, Refusal> {
    let (range, levels) = match root.loop_index().map(|index| &structure.loops[index]) {
        Some(found) => (found.instructions(), found.levels),
        None => (0..root.proto.code.len(), structure.loops.iter().map(|it| it.levels).max().unwrap_or(0)),
    };
    if !structure.is_regular {
        Err(Refusal::Irregular)
    } else if range.len() > MAX_INSTRUCTIONS {
        Err(Refusal::TooLarge)
    } else if levels > MAX_LOOP_LEVELS {
        Err(Refusal::TooDeep)
    } else {
        Ok(range)
    }
}

/// The graph for a function, or for the loop that `frame` is at. All rounds draw on the one
/// `budget`, and the graph keeps what is left of it.
pub(crate) fn lift(
    heap: &mut Heap,
    environment: Environment<'_>,
    root: Root,
    frame: Option<OsrFrame<'_>>,
    mut budget: Budget,
) -> Result<Lifted, Refusal> {
    let structure = History::of(root.proto).structure(root.proto);
    let range = extent(root, structure)?;
    // The quick pipeline would gain too little from alias classes by kind to pay for a round.
    let is_quick = environment.speculation.stage == Stage::Quick;
    let mut findings = Findings { has_mixed_elements: is_quick, ..Findings::default() };
    loop {
        let mut lifter = Lifter::new(heap, environment, root, &mut findings, budget);
        let entered = match frame {
            Some(frame) => lifter.enter_by_osr(frame),
            None => lifter.enter_function_code(),
        };
        match root.entry {
            Entry::AfterCall(pc) => lifter.run_after(pc, entered),
            Entry::Start | Entry::Loop(_) => lifter.run(range.clone(), entered),
        }
        lifter.emit.graph().budget.check()?;
        lifter.check_elisions();
        // Lifting a store can break what an earlier load assumed.
        if !lifter.needs_another_round && lifter.heap.assumptions_hold() {
            lifter.drop_needless_stack_check();
            let slowdown = lifter.slowdown();
            let builder = lifter.emit.into_builder();
            let graph = if is_quick { builder.finish_unmarked() } else { builder.finish() };
            graph.budget.check()?;
            let assumptions = lifter.heap.finish(&mut lifter.tables);
            return Ok(Lifted { graph, tables: lifter.tables, assumptions, slowdown });
        }
        budget = lifter.emit.graph().budget.clone();
    }
}

impl<'a> Scope<'a> {
    fn new(id: ScopeId, proto: Proto, closure: Val, want: Want) -> Scope<'a> {
        let history = History::of(proto);
        Scope {
            id,
            proto,
            history,
            structure: history.structure(proto),
            closure,
            varargs: List::default(),
            parent: None,
            is_tail_call: false,
            want,
            caller: None,
            pc: 0,
            pending: BTreeMap::new(),
            entering: HashMap::new(),
            loops: Vec::new(),
            first_loop: 0,
            starts_midway: false,
            tail_loop: None,
            may_have_to_close: false,
            returns: Vec::new(),
        }
    }
}

impl<'a> Lifter<'a> {
    fn new(
        heap: &'a mut Heap,
        Environment { addresses, speculation, stress, random, resumes }: Environment<'a>,
        root: Root,
        findings: &'a mut Findings,
        budget: Budget,
    ) -> Lifter<'a> {
        let mut emit = Emitter::new(addresses, budget);
        let nil = emit.nil();
        let mut lifter = Lifter {
            emit,
            speculation,
            heap: HeapBroker::new(heap),
            stress,
            random,
            resumes,
            root,
            tables: Tables::default(),
            findings,
            needs_another_round: false,
            scope: Scope::new(0, root.proto, nil, Want::Forward),
            callers: Vec::new(),
            catches: Vec::new(),
            coroutines: Vec::new(),
            polymorphic_calls: 0,
            state: State::new(vec![nil; root.proto.registers.into()]),
            facts: FactList::default(),
            origin: 0,
            lifted_instructions: 0,
            work: 0.0,
            cost_of_yields: 0.0,
            cost_of_varargs: 0.0,
            allocations: 0,
            makes_calls: false,
            stack_check: None,
            has_uniform_elements: false,
            closures: HashMap::new(),
            tables_made: HashMap::new(),
            stored_indexes: HashMap::new(),
            elisions: Vec::new(),
            type_names: HashMap::new(),
        };
        lifter.heap.hold(root.proto.into());
        lifter
    }

    /// Lifts the current scope's instructions in `range`, starting on the current path if `flow` has one.
    /// If the budget runs out, it leaves its paths unfinished.
    fn run(&mut self, range: Range<usize>, mut flow: Flow) {
        let mut pc = range.start;
        while pc < range.end && !self.emit.graph().must_stop() {
            self.move_to(pc);
            if let Some(mut paths) = self.scope.pending.remove(&pc) {
                paths.extend(flow.ok().map(|()| self.suspend()));
                flow = self.join_at(pc, paths);
            }
            flow = self.open_loops(pc, flow).and_then(|()| self.lift_instruction());
            pc += 1;
            if flow.is_ok() {
                self.leave_loops(pc);
            }
            if pc == range.end && flow.is_ok() {
                flow = self.goto(pc);
            }
            if flow.is_err() {
                pc = self.scope.pending.keys().next().copied().unwrap_or(range.end);
            }
        }
    }

    /// Lifts the current scope from after the call at `pc` on. Entering a loop there would make the graph
    /// irreducible. So the rest of this iteration is lifted first, then the whole loop, and so on outwards.
    fn run_after(&mut self, pc: usize, mut flow: Flow) {
        let (structure, mut start) = (self.scope.structure, pc + 1);
        self.scope.starts_midway = true;
        for index in structure.loops_around(pc) {
            self.run(start..structure.loops[index].last + 1, flow);
            self.scope.loops.clear();
            (start, self.scope.first_loop, flow) = (structure.loops[index].header, index, Err(Ended));
        }
        self.run(start..self.scope.proto.code.len(), flow);
    }

    fn slowdown(&self) -> Option<Refusal> {
        let cause = if self.cost_of_yields > self.cost_of_varargs {
            Refusal::YieldsSoon
        } else {
            Refusal::ManyVarargs
        };
        (self.cost_of_yields + self.cost_of_varargs > self.work).then_some(cause)
    }

    fn move_to(&mut self, pc: usize) {
        self.scope.pc = pc;
        self.origin = self.tables.sources.len() as u32;
        self.tables.sources.push(Source { proto: self.scope.proto, pc, caller: self.scope.caller });
        self.emit.set_origin(self.origin);
        let registers = usize::from(self.scope.proto.registers);
        self.emit.graph().budget.charge(STEPS_PER_INSTRUCTION + STEPS_PER_REGISTER * registers);
        self.lifted_instructions += 1;
        self.work += self.state.frequency;
    }

    fn instr(&self) -> Instr {
        self.scope.proto.code[self.scope.pc].instr
    }

    /// What the current instruction may guess.
    fn guess(&self) -> Guesses<'a> {
        let Scope { proto, history, pc, .. } = self.scope;
        Guesses { speculation: self.speculation, proto, history, pc }
    }

    fn feedback(&self) -> &'a Feedback {
        self.guess().feedback()
    }
}
