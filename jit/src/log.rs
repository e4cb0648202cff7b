//! What the JIT did: counters, and the events behind them. All of it is plain data.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use moontide_bytecode::{self as bytecode};
use moontide_heap::Proto;
use moontide_ir::{Graph, NodeId, Report, Stage};

use crate::backend::Listing;
use crate::reason::Reason;

/// Totals for one VM.
#[derive(Clone, Debug, Default)]
pub struct Stats {
    /// Functions and loops that became machine code.
    pub compilations: u64,
    /// Hot code that could not be compiled, for any reason but its size.
    pub declined: u64,
    /// Hot code that was too large or too complex to compile.
    pub too_large: u64,
    /// Times that compiled code was left because a guess was wrong.
    pub deopts: u64,
    /// Compiled code that was dropped because something it relied on changed.
    pub invalidations: u64,
    /// Events, and forms of compilations, that the [`Log`] had no room for.
    pub unlogged: u64,
    /// Processor time spent compiling, on any thread.
    pub compile_time: Duration,
    /// How often splitting was stopped by its round budget.
    pub split_budget_hits: u64,
    /// By pass, how often it changed a graph.
    pub passes: BTreeMap<&'static str, u64>,
}

/// A name from a script, fit for a terminal.
pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace(char::is_control, "\u{fffd}")
}

/// A long path by its last two parts, which leaves room in a line for what matters.
fn abbreviate(source: &str) -> &str {
    match source.rmatch_indices('/').nth(1) {
        Some((slash, _)) if source.len() > 32 && !source.starts_with('[') => &source[slash + 1..],
        _ => source,
    }
}

/// How a Lua function is known to people.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionName {
    /// The chunk's name, as error messages show it.
    pub source: String,
    /// Where it starts; zero for a main chunk.
    pub line: u32,
    /// The variable or field that its definition puts it in.
    pub variable: Option<String>,
}

impl FunctionName {
    pub(crate) fn new(proto: Proto) -> FunctionName {
        FunctionName {
            source: text(&proto.short_source()),
            line: proto.function().first_line,
            variable: bytecode::function_name(&proto.chunk, proto.index).map(text),
        }
    }

    /// The chunk's name, with a long path cut short.
    pub fn file(&self) -> &str {
        abbreviate(&self.source)
    }

    /// The name without the place.
    pub fn short(&self) -> &str {
        self.variable.as_deref().unwrap_or(if self.line == 0 { "main chunk" } else { "function" })
    }
}

impl fmt::Display for FunctionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => write!(f, "{} ({})", self.short(), self.file()),
            line => write!(f, "{} ({}:{line})", self.short(), self.file()),
        }
    }
}

/// An instruction of a script.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    /// The chunk's name, as error messages show it.
    pub source: String,
    /// Zero if the chunk was stripped.
    pub line: u32,
    /// Its function's number in its chunk.
    pub function: u32,
    /// The instruction's number in that function.
    pub pc: u32,
}

impl Position {
    pub(crate) fn new(proto: Proto, pc: usize) -> Position {
        Position {
            source: text(&proto.short_source()),
            line: proto.line(pc).unwrap_or(0),
            function: proto.index,
            pc: pc as u32,
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", abbreviate(&self.source), self.line)
    }
}

/// What one compilation starts from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    /// The first instruction of the function or loop.
    pub position: Position,
    /// That function, or the one around the loop.
    pub function: FunctionName,
    /// Whether it is a loop, entered while it runs.
    pub is_loop: bool,
    /// Whether it is the rest of the function after a call that has yielded, and `position` is that call.
    pub is_after_yield: bool,
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_loop {
            true => write!(f, "loop in {} ({})", self.function.short(), self.position),
            false if self.is_after_yield => {
                write!(f, "{} after a yield ({})", self.function.short(), self.position)
            }
            false => self.function.fmt(f),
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

/// A function's bytecode, and its profile when it was compiled.
#[derive(Clone, Debug)]
pub struct FunctionText {
    /// The function.
    pub name: FunctionName,
    /// Its number in its chunk.
    pub index: u32,
    /// The chunk's whole name: `@` and a path, `=` and any text, or else the source itself.
    pub chunk_name: Box<[u8]>,
    /// In order of `pc`.
    pub instructions: Vec<InstructionText>,
}

/// A row of a [`FunctionText`].
#[derive(Clone, Debug)]
pub struct InstructionText {
    /// The instruction.
    pub text: String,
    /// Zero if the chunk was stripped.
    pub line: u32,
    /// What the interpreter has seen it do.
    pub profile: String,
}

impl fmt::Display for FunctionText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.name)?;
        self.instructions.iter().try_for_each(|InstructionText { text, profile, .. }| {
            writeln!(f, "{text}{}{profile}", if profile.is_empty() { "" } else { "  ; " })
        })
    }
}

/// One compilation at each step of its way.
#[derive(Clone)]
pub struct Forms {
    /// The bytecode of the function and of those inlined into it.
    pub bytecode: Vec<FunctionText>,
    /// The graph as it was lifted.
    pub lifted: Graph,
    /// The graph after each pass or round that changed it. The last is what was lowered.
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
    /// The processor time that it took.
    pub duration: Duration,
    /// Bytes of machine code.
    pub code_size: usize,
    /// What the passes did.
    pub report: Report,
    /// Indexed by a node's origin.
    pub origins: Vec<Origin>,
    /// Present with [`Detail::Forms`](crate::Detail::Forms), while the log has room.
    pub forms: Option<Forms>,
}

/// The instruction that changed something which compiled code relied on.
#[derive(Clone, Debug)]
pub struct Culprit {
    /// The instruction.
    pub position: Position,
    /// As [`FunctionText::chunk_name`], since none of that chunk need have been compiled.
    pub chunk_name: Box<[u8]>,
}

impl Culprit {
    pub(crate) fn new(proto: Proto, pc: usize) -> Culprit {
        Culprit {
            position: Position::new(proto, pc),
            chunk_name: proto.chunk.source.clone().unwrap_or_default(),
        }
    }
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
        /// What happened, with the script's own names, as a phrase.
        cause: String,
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
        /// Where it was changed, if that is known.
        culprit: Option<Culprit>,
    },
    /// Hot code stays interpreted.
    Refused {
        /// The code.
        subject: Subject,
        /// Why, as a phrase.
        cause: String,
        /// Whether that is a choice, because compiled code would be slower.
        is_quicker: bool,
    },
}

/// The events of a run, each with the time since the JIT was attached. A very long run keeps only
/// its first ones: see [`Stats::unlogged`].
pub type Log = Vec<(Duration, Event)>;
