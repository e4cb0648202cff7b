//! The long options, which `lua` does not have, and the text of `--help`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{CommandFactory, Parser, ValueEnum};

const HELP: &str = "\
Lua 5.4 with an optimizing JIT

Usage: moontide [options] [script [args]]
       moontide TOOL [--help]

Tools:
  bench     Compare the tiers, the passes and other Luas
  explore   Write a page that follows each compilation through every pass
  opt       Run optimizer passes on a graph in text form

Options of the lua command:
  -e CODE   Run CODE
  -l MOD    Require MOD into the global of that name; -l NAME=MOD picks another
  -i        Show a prompt after the script
  -v        Show the version
  -E        Ignore LUA_INIT, LUA_PATH and LUA_CPATH
  -W        Turn warnings on
  --        End the options
  -         Run standard input as the script

Further options:
{options}

MOONTIDE_LOG=debug shows each compilation and deoptimization as it happens.";

#[derive(Clone, Debug, Default, Parser)]
#[command(name = "moontide", no_binary_name = true, args_override_self = true)]
#[command(help_template = HELP, override_usage = "moontide [options] [script [args]]")]
pub(crate) struct Options {
    /// Compile hot code, nothing, or everything at once (for testing)
    #[arg(long, value_name = "MODE", default_value = "on")]
    pub jit: JitMode,

    /// Turn off these passes; `moontide opt --list-passes` describes them
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub jit_disable: Vec<String>,

    /// For testing: deoptimize, collect or fail to compile on a seeded schedule
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub jit_stress: Vec<Stress>,

    /// Write the JIT's counters as JSON at exit
    #[arg(long, value_name = "FILE")]
    pub jit_stats: Option<PathBuf>,

    /// Say at exit what slowed the script down, and what was compiled
    #[arg(long, value_name = "DETAIL", num_args = 0..=1, require_equals = true, default_missing_value = "brief")]
    pub jit_report: Option<Detail>,

    /// Write these forms of each compilation to files
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub jit_dump: Vec<Form>,

    /// Where --jit-dump writes
    #[arg(long, value_name = "FOLDER", default_value = "moontide-dump")]
    pub jit_dump_dir: PathBuf,

    /// Name compiled code for `perf`, in /tmp/perf-PID.map
    #[arg(long)]
    pub jit_perf_map: bool,

    /// Say at exit where the time went; FILE gets a flame graph (.svg) or collapsed stacks
    #[arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true)]
    pub profile: Option<Option<PathBuf>>,

    /// Fix hashing and math.random's first seed, so that runs repeat
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,

    /// Fail allocations beyond this size, such as 64M
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub max_memory: Option<usize>,

    /// End the script after this time, with status 124
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum JitMode {
    #[default]
    On,
    Off,
    Eager,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Stress {
    Deopt,
    Gc,
    Panic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Detail {
    Brief,
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Form {
    Bytecode,
    Ir,
    Clif,
    Asm,
}

impl Options {
    /// Ends the process for `--help`, and for a wrong option with status 1, as `lua` does.
    pub(crate) fn from_words(words: Vec<&OsString>) -> Options {
        Options::try_parse_from(words).unwrap_or_else(|error| {
            // There is nowhere to report that this failed.
            let _ = error.print();
            std::process::exit(error.use_stderr().into())
        })
    }

    /// Whether `--name`, written without `=`, has its value in the following word.
    pub(crate) fn takes_next_word(name: &[u8]) -> bool {
        !name.contains(&b'=')
            && Options::command().get_arguments().any(|option| {
                option.get_long().map(str::as_bytes) == Some(name)
                    && option.get_action().takes_values()
                    && !option.is_require_equals_set()
            })
    }
}

/// A number of bytes, with an optional binary unit: `65536`, `64k`, `64M`, `1.5GiB`.
fn parse_size(text: &str) -> Result<usize, &'static str> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let shift = match text[digits.len()..].to_lowercase().as_str() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        _ => return Err("the unit must be K, M or G"),
    };
    let amount = digits.trim().parse::<f64>().ok().filter(|&amount| amount > 0.0);
    Ok((amount.ok_or("expected a size such as 64M")? * f64::from(1 << shift)) as usize)
}

pub(crate) fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.filter(|seconds| !seconds.is_zero()).ok_or("expected a positive number of seconds")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_units() {
        assert_eq!(
            ["100", "2k", "64M", "1.5GiB"].map(parse_size),
            [Ok(100), Ok(2048), Ok(64 << 20), Ok(3 << 29)]
        );
        assert!(["", "M", "-1", "0", "3T", "1,5G", "nan"].iter().all(|text| parse_size(text).is_err()));
    }
}
