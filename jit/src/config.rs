//! How the JIT is set up.

use moontide_ir::Options;

use crate::backend::Target;

/// When code is compiled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Never.
    Off,
    /// When it is hot, on a background thread.
    #[default]
    On,
    /// After its first few executions, on the VM's own thread, so that runs repeat exactly.
    Eager,
}

/// Ways to disturb a run on a schedule that follows from the VM's seed. None changes its result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stress {
    /// Leave compiled code at guards and calls.
    pub deopt: bool,
    /// Collect garbage very often, and verify the heap each time.
    pub gc: bool,
    /// Make the compiler panic now and then, which leaves that code interpreted.
    pub panic: bool,
}

/// What the [`Log`](crate::Log) keeps. Counters are always kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// Nothing.
    #[default]
    Nothing,
    /// Compilations, exits and invalidations.
    Events,
    /// Also each compilation's [`Forms`](crate::Forms).
    Forms,
}

/// The JIT's settings.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// When code is compiled.
    pub mode: Mode,
    /// Which passes run, and whether they leave remarks.
    pub passes: Options,
    /// Compile on the VM's own thread in every mode, so that runs repeat exactly.
    pub synchronous: bool,
    /// For testing.
    pub stress: Stress,
    /// What is logged.
    pub detail: Detail,
    /// The architecture of the machine code in [`Forms`](crate::Forms). What runs is always the host's.
    pub shown_target: Target,
    /// Name compiled code in `/tmp/perf-PID.map`, for `perf`.
    pub perf_map: bool,
    /// Sample the run for a [`Profile`](crate::Profile), in any mode. This takes over `SIGPROF`, and
    /// works for one VM on each thread.
    pub profile: bool,
}

impl Config {
    pub(crate) fn is_synchronous(&self) -> bool {
        self.synchronous || self.mode == Mode::Eager
    }
}
