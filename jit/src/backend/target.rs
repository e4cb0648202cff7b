//! The architectures that code can be generated for, and Cranelift's settings for them.

use std::sync::OnceLock;

use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use target_lexicon::triple;

use super::Error;

/// What to generate code for. Only code for the host can be installed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Target {
    /// This machine, with all its instruction set extensions.
    #[default]
    Host,
    /// x86-64-v3.
    X86_64,
    /// Armv8-A.
    Aarch64,
}

const SETTINGS: &[(&str, &str)] = &[
    // Cranelift's optimizer sinks work into exits and undoes the schedule.
    ("opt_level", "none"),
    ("regalloc_algorithm", "backtracking"),
    ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
    // Tail calls need frame pointers, and profilers walk them.
    ("preserve_frame_pointers", "true"),
    ("unwind_info", "false"),
    // Code has no relative relocations, so it may lie at any distance from what it calls.
    ("use_colocated_libcalls", "false"),
    ("is_pic", "false"),
];

impl Target {
    pub(super) fn isa(self) -> Result<OwnedTargetIsa, Error> {
        static HOST: OnceLock<Result<OwnedTargetIsa, Error>> = OnceLock::new();
        match self {
            Target::Host => {
                HOST.get_or_init(|| finish(cranelift_native::builder().map_err(Error::new)?)).clone()
            }
            Target::X86_64 => {
                let mut builder = isa::lookup(triple!("x86_64-unknown-linux-gnu")).map_err(Error::new)?;
                for extension in ["x86-64-v3", "has_avx"] {
                    builder.enable(extension).map_err(Error::new)?;
                }
                finish(builder)
            }
            Target::Aarch64 => finish(isa::lookup(triple!("aarch64-unknown-linux-gnu")).map_err(Error::new)?),
        }
    }
}

fn finish(builder: isa::Builder) -> Result<OwnedTargetIsa, Error> {
    let mut flags = settings::builder();
    for (name, value) in SETTINGS {
        flags.set(name, value).map_err(Error::new)?;
    }
    builder.finish(settings::Flags::new(flags)).map_err(Error::new)
}
