//! From a lifted graph to executable code, on the calling thread or on a pool that all VMs share.

use std::cell::RefCell;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use moontide_heap::{Signal, Signals};
use moontide_ir::{Budget, Graph, Observer, Report, Schedule, Stage, optimize, optimize_quickly};
use moontide_platform::Listener;
use moontide_platform::clock::thread_time;
use moontide_platform::pool::{self, Task};

use crate::backend::{self, Backend, Code, Compiled, Request, Runtime, SiteTable, Stubs, Target};
use crate::config::{Config, Detail};
use crate::failure::{contain_failure, stage_failure};
use crate::limits::Refusal;
use crate::log::{Forms, FunctionText};
use crate::pacing;

/// What a VM shares with the threads that compile for it.
pub(crate) struct Shared {
    pub config: Config,
    pub runtime: OnceLock<Runtime>,
    stubs: OnceLock<Result<Stubs, backend::Error>>,
    /// The two ends of a channel. The pool takes no lock to deliver, so it cannot wait for one that
    /// a `fork` has left locked.
    deliveries: Sender<Finished>,
    finished: Mutex<Receiver<Finished>>,
    signals: Arc<Signals>,
}

pub(crate) struct Job {
    pub owner: u32,
    pub symbol: String,
    pub graph: Graph,
    /// Whether the graph gets only the quick pipeline.
    pub is_quick: bool,
    /// Processor time spent on it so far.
    pub duration: Duration,
    pub bytecode: Vec<FunctionText>,
    /// Whether the stress schedule has it panic.
    pub is_doomed: bool,
}

pub(crate) struct Product {
    pub code: Code,
    pub sites: SiteTable,
    pub origins: Vec<(u32, u32)>,
    pub report: Report,
    pub forms: Option<Forms>,
}

pub(crate) struct Finished {
    pub owner: u32,
    pub duration: Duration,
    pub outcome: Result<Product, Refusal>,
}

impl Shared {
    pub(crate) fn new(config: Config, signals: Arc<Signals>) -> Shared {
        let (deliveries, finished) = channel();
        Shared {
            config,
            runtime: OnceLock::new(),
            stubs: OnceLock::new(),
            deliveries,
            finished: Mutex::new(finished),
            signals,
        }
    }

    pub(crate) fn stubs(&self) -> Result<&Stubs, backend::Error> {
        let runtime = || self.runtime.get().expect("it is set before the first job").clone();
        self.stubs.get_or_init(|| Stubs::new(runtime())).as_ref().map_err(Clone::clone)
    }

    pub(crate) fn take_finished(&self) -> Vec<Finished> {
        self.finished.lock().unwrap_or_else(PoisonError::into_inner).try_iter().collect()
    }

    /// The next job that the pool finishes, unless that takes more than a moment.
    pub(crate) fn wait_briefly(&self) -> Option<Finished> {
        const MOMENT: Duration = Duration::from_millis(2);
        self.finished.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(MOMENT).ok()
    }

    /// Does `job` on the calling thread.
    pub(crate) fn run(&self, job: Job) -> Finished {
        pool::run_here(|| self.finish(job))
    }

    fn finish(&self, job: Job) -> Finished {
        let (started, owner, duration) = (thread_time(), job.owner, job.duration);
        let outcome = contain_failure(|| self.compile(job));
        let duration = duration + (thread_time() - started);
        pacing::charge(duration);
        Finished { owner, duration, outcome }
    }

    fn compile(
        &self,
        Job { owner, symbol, mut graph, is_quick, bytecode, is_doomed, .. }: Job,
    ) -> Result<Product, Refusal> {
        thread_local!(static HOST: RefCell<Option<Backend>> = const { RefCell::new(None) });
        let lifted = (self.config.detail == Detail::Forms).then(|| graph.clone());
        let mut stages = Vec::new();
        let mut keep =
            |stage: Stage, graph: &Graph| stages.extend(stage.changed.then(|| (stage, graph.clone())));
        let pipeline = if is_quick { optimize_quickly } else { optimize };
        let report =
            pipeline(&mut graph, &self.config.passes, lifted.is_some().then_some(&mut keep as Observer<'_>));
        graph.budget.check()?;
        let (schedule, stubs) = (Schedule::new(&graph), self.stubs()?);
        // It is taken out while in use, so that a failure does not leave a half-built function in it.
        let mut backend = HOST.take().map_or_else(|| Backend::new(Target::Host), Ok)?;
        if is_doomed {
            stage_failure();
        }
        let request = Request { owner, source_map: self.config.profile, ..Request::default() };
        let compiled = backend.compile(&graph, &schedule, stubs, request)?;
        let origins =
            compiled.source_map.iter().map(|(range, node)| (range.start, graph.origin(*node))).collect();
        HOST.set(Some(backend));
        let mut forms = None;
        if let Some(lifted) = lifted {
            // Showing the code must not change whether it is used.
            graph.budget = Budget::default();
            let request = Request { owner, listing: true, ..Request::default() };
            let Compiled { code, source_map, listing, .. } =
                Backend::new(self.config.shown_target)?.compile(&graph, &schedule, stubs, request)?;
            forms = listing.map(|listing| Forms {
                bytecode,
                lifted,
                stages,
                listing,
                code: code.bytes().to_vec(),
                source_map,
            });
        }
        Ok(Product {
            code: Code::install(&compiled.code, &symbol)?,
            sites: compiled.sites,
            origins,
            report,
            forms,
        })
    }

    /// Has the pool run `job`, and raise [`Signal::Tier`] when it is done. Gives the job back if
    /// the system refuses threads.
    pub(crate) fn submit(self: &Arc<Self>, job: Job) -> Option<Job> {
        pool::submit(Submitted { shared: Arc::clone(self), job }).err().map(|refused| refused.job)
    }
}

struct Submitted {
    shared: Arc<Shared>,
    job: Job,
}

impl Task for Submitted {
    fn run(self: Box<Self>) {
        let Submitted { shared, job } = *self;
        shared.deliveries.send(shared.finish(job)).expect("`shared` holds the receiver");
        shared.signals.raise(Signal::Tier);
    }

    fn listener(&self) -> &dyn Listener {
        &*self.shared.signals
    }
}
