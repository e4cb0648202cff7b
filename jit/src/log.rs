//! What the JIT did: counters, and the events behind them. All of it is plain data.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use moontide_ir::{Graph, NodeId, Report, Stage};
use moontide_vm::Proto;

use crate::backend::Listing;
use crate::reason::Reason;

/// Totals for one VM.
#[derive(Clone, Debug, Default)]
pub struct Stats {
    /// Functions and loops that became machine code.
    pub compilations: u64,
    /// Hot code that could not be compiled, for any reason but its size.
    pub declined: u64,
    /// Hot code that was too large to compile.
    pub too_large: u64,
    /// Times that compiled code was left because a guess was wrong.
    pub deopts: u64,
    /// Compiled code that was dropped because something it relied on changed.
    pub invalidations: u64,
    /// Time spent compiling, on any thread.
    pub compile_time: Duration,
    /// How often splitting was stopped by its round budget.
    pub split_budget_hits: u64,
    /// By pass, how often it changed a graph.
    pub passes: BTreeMap<&'static str, u64>,
}

/// An instruction of a script.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    /// The chunk's name, as error messages show it.
    pub source: String,
    /// Zero if the chunk was stripped.
    pub line: u32,
    /// Where the function around it starts; zero for a main chunk.
    pub function_line: u32,
    /// That function's number in its chunk.
    pub function: u32,
    /// The instruction's number in that function.
    pub pc: u32,
}

impl Position {
    pub(crate) fn new(proto: Proto, pc: usize) -> Position {
        Position {
            source: String::from_utf8_lossy(&proto.short_source()).into_owned(),
            line: proto.line(pc).unwrap_or(0),
            function_line: proto.function().first_line,
            function: proto.index,
            pc: pc as u32,
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.source, self.line)
    }
}

/// What one compilation starts from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    /// The first instruction of the function or loop.
    pub position: Position,
    /// Whether it is a loop, entered while it runs.
    pub is_loop: bool,
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position.function_line {
            _ if self.is_loop => write!(f, "loop at {}", self.position),
            0 => write!(f, "main chunk of {}", self.position.source),
            line => write!(f, "function at {}:{line}", self.position.source),
        }
    }
}

/// What the `origin` of a node, or of a remark, stands for.
#[derive(Clone, Debug)]
pub struct Origin {
    /// The instruction.
    pub position: Position,
    /// The origin of the call that its function was inlined at.
    pub caller: Option<u32>,
}

/// One compilation at each step of its way.
#[derive(Clone)]
pub struct Forms {
    /// The bytecode of the function and of those inlined into it.
    pub bytecode: String,
    /// The graph as it was lifted.
    pub lifted: Graph,
    /// The graph after each pass or round. The last is what was lowered.
    pub stages: Vec<(Stage, Graph)>,
    /// The Cranelift IR and the machine instructions.
    pub listing: Listing,
    /// The machine code.
    pub code: Vec<u8>,
    /// The node that each range of `code` came from.
    pub source_map: Vec<(Range<u32>, NodeId)>,
}

/// A function or loop that became machine code.
#[derive(Clone)]
pub struct Compilation {
    /// Counts from 1, in the order in which compilations were started.
    pub number: u32,
    /// What was compiled.
    pub subject: Subject,
    /// How long it took.
    pub duration: Duration,
    /// Bytes of machine code.
    pub code_size: usize,
    /// What the passes did.
    pub report: Report,
    /// Indexed by a node's origin.
    pub origins: Vec<Origin>,
    /// Present with [`Detail::Forms`](crate::Detail::Forms).
    pub forms: Option<Forms>,
}

/// Something that the JIT did.
#[derive(Clone)]
pub enum Event {
    /// Code was installed.
    Compiled(Box<Compilation>),
    /// A guess in the code of compilation `number` was wrong, `count` times from this one on.
    Deoptimized {
        /// The compilation.
        number: u32,
        /// The instruction that the guess was about.
        position: Position,
        /// The kind of guess.
        reason: Reason,
        /// How often it failed.
        count: u64,
    },
    /// The code of compilation `number` was dropped.
    Invalidated {
        /// The compilation.
        number: u32,
        /// What it had been compiled from.
        subject: Subject,
        /// What changed, as a phrase.
        cause: String,
    },
    /// Hot code stays interpreted.
    Refused {
        /// The code.
        subject: Subject,
        /// Why, as a phrase.
        cause: String,
    },
}

/// The events of a run, each with the time since the JIT was attached.
pub type Log = Vec<(Duration, Event)>;
