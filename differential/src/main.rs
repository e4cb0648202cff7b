//! Differential testing: generates Lua programs that get hot and then change, and checks that every
//! mode of moontide prints what PUC Lua prints. `docs/testing.md` shows how to use it.

mod case;
mod generate;
mod grammar;
mod isolate;
mod puc;
mod shrink;
mod transcript;
mod variant;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser};

use crate::case::Case;
use crate::generate::generate;
use crate::variant::Variant;

/// Compares moontide with PUC Lua on random programs.
#[derive(Parser)]
enum Command {
    /// Check the programs of many seeds, and report what they made the JIT do
    Run {
        /// The first seed
        #[arg(long, default_value_t = 0)]
        from: u64,
        /// How many programs
        #[arg(long, default_value_t = 1000)]
        count: u64,
        /// Stop after this many failures
        #[arg(long, default_value_t = 10)]
        max_failures: u64,
        #[command(flatten)]
        variants: Variants,
    },
    /// Print the program of a seed
    Show { seed: u64 },
    /// Print the smallest program found that fails as that of a seed does
    Shrink {
        seed: u64,
        /// Start from this program instead
        #[arg(long)]
        file: Option<PathBuf>,
        #[command(flatten)]
        variants: Variants,
    },
}

#[derive(Args)]
struct Variants {
    /// Run each program in every variant. By default it runs in off, on, eager and one other
    #[arg(long)]
    all_variants: bool,
    /// Run it in these, such as on, eager+deopt or on+no-peel
    #[arg(long, value_delimiter = ',', conflicts_with = "all_variants")]
    variants: Vec<Variant>,
}

impl Variants {
    fn for_seed(&self, seed: u64) -> Vec<Variant> {
        match &*self.variants {
            _ if self.all_variants => Variant::all(),
            [] => Variant::sample(seed),
            chosen => chosen.into(),
        }
    }
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run { from, count, max_failures, variants } => {
            run(from..from.saturating_add(count), max_failures, &variants)
        }
        Command::Show { seed } => Ok(generate(seed)),
        Command::Shrink { seed, file, variants } => shrink(seed, file, &variants),
    };
    outcome.map_or_else(
        |message| {
            eprintln!("{message}");
            ExitCode::FAILURE
        },
        |text| {
            print!("{text}");
            ExitCode::SUCCESS
        },
    )
}

fn run(seeds: std::ops::Range<u64>, max_failures: u64, variants: &Variants) -> Result<String, String> {
    const PROGRESS_INTERVAL: u64 = 1000;
    let (mut passed, mut failed, mut shares) = (0, 0, BTreeMap::<String, u64>::new());
    for seed in seeds {
        let case = Case { program: &generate(seed), seed };
        match case.check(&variants.for_seed(seed)) {
            Ok(events) => {
                passed += 1;
                events.into_iter().for_each(|event| *shares.entry(event).or_default() += 1);
            }
            Err(failure) if case.is_too_slow_to_judge(&failure) => {
                println!("seed {seed} is not counted: PUC Lua does not end in time");
                continue;
            }
            Err(failure) => {
                failed += 1;
                println!("seed {seed}, {failure}");
            }
        }
        if failed >= max_failures {
            break;
        }
        if (passed + failed) % PROGRESS_INTERVAL == 0 {
            eprintln!("{passed} passed and {failed} failed up to seed {seed}");
        }
    }
    for (event, count) in shares {
        println!("{:5.1}% {event}", count as f64 * 100.0 / passed as f64);
    }
    let summary = format!("{passed} passed, {failed} failed");
    if failed == 0 { Ok(summary + "\n") } else { Err(summary) }
}

fn shrink(seed: u64, file: Option<PathBuf>, variants: &Variants) -> Result<String, String> {
    let read = |file: PathBuf| {
        std::fs::read_to_string(&file).map_err(|error| format!("{}: {error}", file.display()))
    };
    let case = Case { program: &file.map_or_else(|| Ok(generate(seed)), read)?, seed };
    let failure = case.check(&variants.for_seed(seed)).err().ok_or("the program does not fail")?;
    let variant = failure.variant.ok_or_else(|| failure.to_string())?;
    let program = case.shrink(variant, &failure.symptom);
    let failure = Case { program: &program, seed }.check(&[variant]).err().unwrap_or(failure);
    Ok(format!("{program}--[[ seed {seed}, {failure} ]]\n"))
}
