//! The sea-of-nodes IR and optimizer of moontide. It knows neither Lua nor the code generator.
//!
//! A [`Builder`] makes a [`Graph`] of [`Op`]s, [`optimize`] rewrites it, and a [`Schedule`] orders it for a back end.
//! For tools and tests there are a text form ([`parse`]), a verifier ([`verify()`]) and an evaluator ([`evaluate`]).
//!
//! The passes are in `passes`, one to a file or folder. They build on `peephole`, `facts`, `loops` and `markers`.

#![forbid(unsafe_code)]

mod budget;
mod builder;
mod cfg;
mod eval;
mod facts;
mod fold;
mod graph;
mod loops;
mod markers;
mod memory;
mod op;
mod passes;
mod peephole;
mod schedule;
mod state;
mod text;
mod vector;
mod verify;

pub use budget::{Budget, Stop};
pub use builder::{Builder, Label};
pub use cfg::{Block, BlockId, Cfg, Loop, LoopId};
pub use eval::{End, Random, Run, Snapshot, Value, World, check_equivalent, evaluate};
pub use fold::fold;
pub use graph::{Graph, NodeId, NodeMap, Nodes, Use};
pub use memory::{Access, Address, Alias, Groups, Width};
pub use op::{CallInfo, CallKind, Edge, Effects, HOISTED, LoopInfo, LoopPolicy, Op, Probability, Type};
pub use passes::{
    Observer, Options, Pass, Remark, Report, Stage, UnknownName, optimize, optimize_quickly, passes,
    run_passes,
};
pub use schedule::Schedule;
pub use state::{FrameView, ObjectView, StateView};
pub use text::{Line, Naming, ParseError, listing, parse};
pub use vector::Lanewise;
pub use verify::{VerifyError, verify};

// What most passes need besides.
use markers::{close_loops, thread_memory};
use memory::{Overlap, Place};
use peephole::{simplified, simplify};
use schedule::{Anchors, earliest, floating_postorder, needed_after};
