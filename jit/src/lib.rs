//! The optimizing tier of moontide: it lifts hot bytecode into the IR, has that optimized and
//! compiled, and takes running code back to the interpreter when a guess proves wrong.
//!
//! ```text
//! policy ─▶ lift ─▶ worker: ir passes, backend ─▶ jit: install
//!    ▲                                               │
//!    └── history ◀── callbacks: exit, deopt ◀── running code ──▶ runtime
//! ```

pub mod backend;
mod callbacks;
mod config;
mod deopt;
mod explain;
mod failure;
mod feedback;
mod history;
mod jit;
mod lift;
mod log;
mod policy;
mod profiler;
mod reason;
mod runtime;
mod unit;
mod worker;

pub use config::{Config, Detail, Mode, Stress};
pub use jit::{Jit, attach};
pub use log::{
    Compilation, Event, Forms, FunctionName, FunctionText, InstructionText, Log, Origin, Position, Stats,
    Subject,
};
pub use profiler::{Activity, CallSite, Callee, Profile};
pub use reason::Reason;
