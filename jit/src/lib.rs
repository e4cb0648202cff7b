//! The optimizing tier of moontide: it lifts hot bytecode into the IR, has that optimized and
//! compiled, and takes running code back to the interpreter when a guess proves wrong.
//!
//! ```text
//! policy ─▶ compile: lift ─▶ worker: ir passes, backend ─▶ install
//!    ▲                                                        │
//!    └──── history ◀──── callbacks: exit, deopt ◀──── running code ──▶ runtime
//! ```

// The modules that allow it are those that generated code calls, or that map, enter or read it.
#![deny(unsafe_code)]

mod backend;
#[expect(unsafe_code)]
mod callbacks;
mod compile;
mod config;
mod coroutines;
#[expect(unsafe_code)]
mod deopt;
mod explain;
mod failure;
mod feedback;
mod history;
#[expect(unsafe_code)]
mod install;
mod jit;
mod lift;
mod limits;
mod log;
mod narrowing;
mod pacing;
mod payoff;
mod policy;
mod profiler;
mod reason;
mod recorder;
#[expect(unsafe_code)]
mod runtime;
mod unit;
mod worker;

pub use backend::{Listing, Target};
pub use config::{Config, Detail, Mode, Stress};
pub use jit::{Jit, attach};
pub use log::{
    Compilation, Culprit, Event, Forms, FunctionName, FunctionText, InstructionText, Log, Origin, Position,
    Stats, Subject,
};
pub use profiler::{Activity, CallSite, Callee, Profile};
pub use reason::Reason;
