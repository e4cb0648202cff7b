//! The threads that work in the background for the whole process.
//!
//! A `fork` waits for the tasks that are running, since they may hold locks inside other libraries,
//! and could not be finished in the child. Tasks that are still queued run in both processes.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::monitor::{Locked, Monitor};
use crate::thread::Helper;
use crate::{Listener, Notice};

const MAX_THREADS: usize = 4;
/// The stack that a task may use.
const STACK_SIZE: usize = 16 << 20;

/// Work for the pool.
pub trait Task: Send + 'static {
    /// Must neither panic nor fork.
    fn run(self: Box<Self>);

    /// Whoever waits for the result.
    fn listener(&self) -> &dyn Listener;
}

pub(crate) struct Pool {
    queue: VecDeque<Box<dyn Task>>,
    threads: usize,
    /// How many tasks and calls of [`run_here`] are in progress.
    running: usize,
    /// How many threads are waiting to fork. No work starts while there are any.
    forks: usize,
}

static POOL: Monitor<Pool> = Monitor::new(Pool { queue: VecDeque::new(), threads: 0, running: 0, forks: 0 });
static WORKER: Helper = Helper { name: c"moontide-jit", stack_size: STACK_SIZE, body: serve };

/// How many threads of this process can run at once.
pub fn cores() -> usize {
    // Not a `OnceLock`, which a fork on another thread could leave locked.
    static CORES: AtomicUsize = AtomicUsize::new(0);
    if CORES.load(Ordering::Relaxed) == 0 {
        CORES.store(std::thread::available_parallelism().map_or(1, usize::from), Ordering::Relaxed);
    }
    CORES.load(Ordering::Relaxed)
}

/// Queues `task`, or gives it back if the system refuses threads.
pub fn submit<T: Task>(task: T) -> Result<(), T> {
    let mut pool = POOL.lock();
    if !pool.start_threads() {
        return Err(task);
    }
    pool.queue.push_back(Box::new(task));
    drop(pool);
    POOL.notify_all();
    Ok(())
}

/// Does a task's kind of work on the calling thread. A `fork` on another thread waits for it too.
pub fn run_here<T>(work: impl FnOnce() -> T) -> T {
    let _running = Running::begin(POOL.wait_until(POOL.lock(), |pool| pool.forks == 0));
    work()
}

impl Pool {
    /// Starts the threads unless there are some, and returns whether there are now.
    fn start_threads(&mut self) -> bool {
        if self.threads == 0 {
            let wanted = (cores() / 2).clamp(1, MAX_THREADS);
            self.threads = (0..wanted).take_while(|_| WORKER.spawn().is_ok()).count();
        }
        self.threads != 0
    }
}

/// Counts in [`Pool::running`] while it exists.
struct Running;

impl Running {
    fn begin(mut pool: Locked<Pool>) -> Running {
        pool.running += 1;
        Running
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let mut pool = POOL.lock();
        pool.running -= 1;
        if pool.forks != 0 {
            POOL.notify_all();
        }
    }
}

fn serve() -> ! {
    loop {
        let mut pool = POOL.wait_until(POOL.lock(), |pool| pool.forks == 0 && !pool.queue.is_empty());
        let task = pool.queue.pop_front().expect("the queue is not empty");
        let _running = Running::begin(pool);
        task.run();
    }
}

/// Waits until nothing is running, and keeps it so for a fork.
pub(crate) fn pause() -> Locked<Pool> {
    let mut pool = POOL.lock();
    pool.forks += 1;
    POOL.wait_until(pool, |pool| pool.running == 0)
}

pub(crate) fn resume_in_parent(mut pool: Locked<Pool>) {
    pool.forks -= 1;
    POOL.notify_all();
}

/// # Safety
///
/// The process has no other thread.
pub(crate) unsafe fn resume_in_child(mut pool: Locked<Pool>) {
    // SAFETY: the caller's contract.
    unsafe { POOL.forget_waiters() };
    (pool.threads, pool.forks) = (0, 0);
    pool.queue.iter().for_each(|task| task.listener().notify(Notice::Forked));
}

/// If the system refuses threads, the queue waits for the next [`submit`].
pub(crate) fn restart() {
    let mut pool = POOL.lock();
    if !pool.queue.is_empty() {
        pool.start_threads();
    }
}
