//! The sea-of-nodes IR and optimizer of moontide. It knows neither Lua nor the code generator.
//!
//! A [`Builder`] makes a [`Graph`] of [`Op`]s, passes rewrite it, and a [`Schedule`] orders it for a back end.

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

pub use builder::{Builder, Label};
pub use cfg::{Block, BlockId, Cfg, Loop, LoopId};
pub use eval::{End, Random, Run, Snapshot, Value, World, check_equivalent, evaluate};
pub use fold::fold;
pub use graph::{Graph, NodeId, NodeMap, Nodes, Use};
pub use markers::{close_loops, thread_memory};
pub use memory::{Access, Address, Alias, Groups, Overlap, Place, Width};
pub use op::{CallInfo, CallKind, Edge, Effects, HOISTED, LoopInfo, LoopPolicy, Op, Probability, Type};
pub use passes::{
    Context, Observer, Options, Pass, Remark, Report, Stage, UnknownName, optimize, passes, run_passes,
};
pub use peephole::{simplified, simplify};
pub use schedule::Schedule;
pub(crate) use schedule::{Anchors, earliest, floating_postorder, needed_after};
pub use state::{FrameView, ObjectView, StateView};
pub use text::{Line, Naming, ParseError, listing, parse};
pub use vector::Lanewise;
pub use verify::{VerifyError, verify};
