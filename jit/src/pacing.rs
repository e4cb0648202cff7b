//! How much of the processor compiling may take.
//!
//! Compiled code repays its cost only if the script goes on long enough, and nobody knows whether it
//! will. The best guide is the past: a VM that has run for a few milliseconds will probably stop
//! soon, and one that has run for a second will not. So compiling gets an *allowance*, a share of the
//! processor time that grows with the VM's age.
//!
//! The allowance is not a hard limit. It sets a *price*, which multiplies the thresholds of the
//! [policy](crate::policy). As the allowance runs out the price rises, so the hottest code comes
//! first. The price has a ceiling, at which interpreting some code has already cost about as much as
//! compiling it will: a hot loop is compiled even in a new VM. A program in which only a few functions
//! are warm cannot ask for much compiling, so its ceiling is lower still.
//!
//! All times are processor times of the whole process. A second core shortens the wait for code, but
//! may be wanted by others, and a thousand VMs together get no greater share than one.

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use moontide_platform::clock::process_time;

/// Most commands end about this soon, so there is no allowance before.
const YOUTH: Duration = Duration::from_millis(22);
/// After that, compiling may take this share of the time for good.
const SHARE: f64 = 0.15;
/// A program with a few hot spots needs little compiling, and needs it early. So the allowance first
/// grows by this further share, until that has added so much.
const HEAD_START_SHARE: f64 = 0.65;
const HEAD_START: Duration = Duration::from_millis(90);
/// What a compilation that has not finished is taken to cost.
const TYPICAL_COST: Duration = Duration::from_millis(1);

/// The price while the allowance lasts. Past it, the price grows with this power of the excess.
pub(crate) const LOWEST_PRICE: u32 = 8;
const STEEPNESS: i32 = 3;
/// The ceiling grows with the number of instructions, as the cost of compiling does, within these bounds.
const CEILING_PER_INSTRUCTION: usize = 4;
const CEILINGS: RangeInclusive<usize> = 48..=1024;
/// The ceiling is at most the lowest price, plus the square of the number of warm functions over this.
const CROWDING: u32 = 10;
/// The price is at least the lowest, plus the number of warm functions over this. The more there are, the
/// smaller is each one's share of the time that is still to come.
const DILUTION: u32 = 128;

/// The first compilation of a process also pages in the compiler, and makes the stubs. That is taken to cost
/// as much as compiling up to so many instructions. It counts for less while few functions are warm, since
/// the program then spends its time in just those.
const STARTUP_COSTS: RangeInclusive<u32> = 50..=400;
const STARTUP_COST_PER_WARM_FUNCTION: u32 = 40;

/// Reading the clocks takes a system call, so one price serves for this many questions.
const QUOTES_PER_READING: u32 = 32;

/// The nanoseconds that all threads have spent compiling, for any VM.
static COMPILE_TIME: AtomicU64 = AtomicU64::new(0);

/// Counts time that was spent compiling against the allowance of every VM.
pub(crate) fn charge(duration: Duration) {
    COMPILE_TIME.fetch_add(duration.as_nanos() as u64, Ordering::Relaxed);
}

/// The clocks at one moment.
#[derive(Clone, Copy)]
struct Reading {
    at: Instant,
    process: Duration,
    compiling: Duration,
}

impl Reading {
    fn now() -> Reading {
        let compiling = Duration::from_nanos(COMPILE_TIME.load(Ordering::Relaxed));
        Reading { at: Instant::now(), process: process_time(), compiling }
    }
}

/// What the process has done since a VM was made.
#[derive(Clone, Copy, Default)]
struct Usage {
    /// The most that this VM can have run: it has one thread, and a process that sleeps does not age.
    age: Duration,
    /// Processor time of all kinds, and the part of it that went into compiling.
    process: Duration,
    compiling: Duration,
}

impl Usage {
    fn add(&mut self, from: Reading, to: Reading) {
        // The child of a `fork` starts its processor clock again.
        let process = to.process.saturating_sub(from.process);
        self.age += process.min(to.at - from.at);
        self.process += process;
        self.compiling += to.compiling.saturating_sub(from.compiling);
    }

    fn allowance(&self) -> Duration {
        let grown = self.age.saturating_sub(YOUTH);
        if grown.is_zero() {
            return Duration::ZERO;
        }
        let share = self.process.mul_f64(SHARE * grown.div_duration_f64(self.age));
        share + grown.mul_f64(HEAD_START_SHARE).min(HEAD_START)
    }

    /// The price of one more compilation, before the ceiling, while `queued` others have not finished.
    fn price(&self, queued: u32) -> u32 {
        let load = (self.compiling + TYPICAL_COST * (queued + 1)).div_duration_f64(self.allowance());
        // A long queue would make the hottest code wait.
        let backlog = 1 + queued.pow(2) / 2;
        // Without an allowance the load is infinite, and the cast saturates.
        (f64::from(LOWEST_PRICE * backlog) * load.max(1.0).powi(STEEPNESS)) as u32
    }
}

/// The highest price for code of so many instructions.
fn ceiling(size: usize) -> u32 {
    (size * CEILING_PER_INSTRUCTION).clamp(*CEILINGS.start(), *CEILINGS.end()) as u32
}

/// The price of compiling for one VM.
pub(crate) struct Pacer {
    last_reading: Cell<Reading>,
    usage: Cell<Usage>,
    price: Cell<u32>,
    quotes_left: Cell<u32>,
    warm_functions: Cell<u32>,
}

impl Pacer {
    pub(crate) fn new() -> Pacer {
        Pacer {
            last_reading: Cell::new(Reading::now()),
            usage: Cell::default(),
            price: Cell::new(0),
            quotes_left: Cell::new(0),
            warm_functions: Cell::new(0),
        }
    }

    /// How many times the least evidence it takes to compile `size` instructions now, while `queued`
    /// compilations have not finished.
    pub(crate) fn price(&self, size: usize, queued: u32) -> u32 {
        if self.quotes_left.get() == 0 {
            let (mut usage, now) = (self.usage.get(), Reading::now());
            usage.add(self.last_reading.replace(now), now);
            self.usage.set(usage);
            self.price.set(usage.price(queued));
            self.quotes_left.set(QUOTES_PER_READING);
        }
        self.quotes_left.set(self.quotes_left.get() - 1);
        let crowded = LOWEST_PRICE + self.warm_functions.get().saturating_pow(2) / CROWDING;
        let diluted = LOWEST_PRICE + self.warm_functions.get() / DILUTION;
        self.price.get().max(diluted).min(ceiling(size)).min(crowded)
    }

    /// What starting the compiler adds to the cost of a compilation, in instructions.
    pub(crate) fn startup_cost(&self, queued: u32) -> u32 {
        if queued != 0 || COMPILE_TIME.load(Ordering::Relaxed) != 0 {
            return 0;
        }
        let for_functions = self.warm_functions.get().saturating_mul(STARTUP_COST_PER_WARM_FUNCTION);
        for_functions.saturating_add(*STARTUP_COSTS.start()).min(*STARTUP_COSTS.end())
    }

    /// One more function has run often enough that it may come to be compiled.
    pub(crate) fn count_warm_function(&self) {
        self.warm_functions.set(self.warm_functions.get().saturating_add(1));
    }

    /// A compilation has started or finished, so the price is out of date.
    pub(crate) fn expire_price(&self) {
        self.quotes_left.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usage(age: u64, process: u64, compiling: u64) -> Usage {
        let [age, process, compiling] = [age, process, compiling].map(Duration::from_millis);
        Usage { age, process, compiling }
    }

    #[test]
    fn a_young_vm_pays_the_ceiling() {
        assert_eq!(usage(0, 0, 0).price(0), u32::MAX);
        assert_eq!(usage(20, 5000, 0).price(0), u32::MAX);
        assert_eq!([1, 100, 12_000].map(ceiling), [48, 400, 1024]);
    }

    #[test]
    fn the_price_rises_once_the_allowance_is_spent() {
        let prices = [0, 100, 250, 400].map(|compiling| usage(1000, 1000, compiling).price(0));
        assert_eq!(prices[..2], [LOWEST_PRICE; 2]);
        assert!(LOWEST_PRICE < prices[2] && prices[2] < prices[3], "{prices:?}");
        assert!(usage(1000, 1000, 0).price(3) > LOWEST_PRICE);
    }

    #[test]
    fn many_threads_share_one_allowance() {
        assert_eq!(usage(1000, 8000, 800).price(0), LOWEST_PRICE);
        assert!(usage(1000, 8000, 2400).price(0) > 4 * LOWEST_PRICE);
    }

    #[test]
    fn neither_sleeping_nor_a_fork_ages_a_vm() {
        let (at, second) = (Instant::now(), Duration::from_secs(1));
        let before = Reading { at, process: second, compiling: Duration::ZERO };
        let mut usage = Usage::default();
        usage.add(before, Reading { at: at + second, ..before });
        usage.add(before, Reading { at: at + second, process: Duration::ZERO, ..before });
        assert_eq!((usage.age, usage.process), (Duration::ZERO, Duration::ZERO));
    }
}
