//! What a new VM may do.

use moontide_stdlib::Library;

use crate::error::Result;
#[cfg(feature = "jit")]
use crate::jit;
use crate::lua::Lua;

bitflags::bitflags! {
    /// Parts of the standard library. Combine them with `|`.
    ///
    /// ```
    /// use moontide::{Lua, StdLib};
    ///
    /// let lua = Lua::builder().libraries(StdLib::BASE | StdLib::MATH).build()?;
    /// assert!(lua.load("math and not string").eval::<bool>()?);
    /// # Ok::<(), moontide::Error>(())
    /// ```
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct StdLib: u32 {
        /// The global functions, `print` and `load` among them, but for those of `LOAD_FILES`.
        const BASE = 1;
        /// `coroutine`.
        const COROUTINE = 1 << 1;
        /// `table`.
        const TABLE = 1 << 2;
        /// `string`, and the methods of strings.
        const STRING = 1 << 3;
        /// `utf8`.
        const UTF8 = 1 << 4;
        /// `math`.
        const MATH = 1 << 5;
        /// `dofile` and `loadfile`, which read files.
        const LOAD_FILES = 1 << 6;
        /// `package` and `require`, which read files.
        const PACKAGE = 1 << 7;
        /// `io`, which reads and writes files and starts processes.
        const IO = 1 << 8;
        /// `os`, which removes files, starts processes and can end this one.
        const OS = 1 << 9;
        /// `debug`, which reaches every value in the VM.
        const DEBUG = 1 << 10;
        /// All that reaches nothing outside the VM but standard output and standard error.
        const SAFE = Self::LOAD_FILES.bits() - 1;
        /// Everything.
        const ALL = (Self::DEBUG.bits() << 1) - 1;
    }
}

const LIBRARIES: [(StdLib, Library); 11] = [
    (StdLib::BASE, Library::Base),
    (StdLib::LOAD_FILES, Library::Files),
    (StdLib::COROUTINE, Library::Coroutine),
    (StdLib::DEBUG, Library::Debug),
    (StdLib::PACKAGE, Library::Package),
    (StdLib::STRING, Library::String),
    (StdLib::UTF8, Library::Utf8),
    (StdLib::TABLE, Library::Table),
    (StdLib::MATH, Library::Math),
    (StdLib::IO, Library::Io),
    (StdLib::OS, Library::Os),
];

impl StdLib {
    pub(crate) fn open(self, vm: &moontide_vm::Vm) -> moontide_vm::Result<()> {
        LIBRARIES
            .iter()
            .filter(|(flag, _)| self.contains(*flag))
            .try_for_each(|(_, library)| library.open(vm))
    }
}

/// The settings for a VM. One builder can make many, on any threads.
///
/// ```
/// use moontide::{Lua, StdLib};
///
/// let lua = Lua::builder().libraries(StdLib::SAFE | StdLib::OS).memory_limit(16 << 20).build()?;
/// assert_eq!(lua.load("type(os.time), type(io)").eval::<(String, String)>()?, ("function".into(), "nil".into()));
/// # Ok::<(), moontide::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    libraries: StdLib,
    binary_chunks: bool,
    ignores_environment: bool,
    buffers_output: bool,
    memory_limit: Option<usize>,
    seed: Option<u64>,
    #[cfg(feature = "jit")]
    jit: jit::Config,
}

impl Default for Builder {
    fn default() -> Builder {
        Builder {
            libraries: StdLib::SAFE,
            binary_chunks: false,
            ignores_environment: false,
            buffers_output: false,
            memory_limit: None,
            seed: None,
            #[cfg(feature = "jit")]
            jit: jit::Config::default(),
        }
    }
}

impl Builder {
    /// The libraries to open, in place of [`StdLib::SAFE`].
    pub fn libraries(self, libraries: StdLib) -> Builder {
        Builder { libraries, ..self }
    }

    /// Whether the host and its scripts may load what `string.dump` writes. By default they may not.
    pub fn binary_chunks(self, are_allowed: bool) -> Builder {
        Builder { binary_chunks: are_allowed, ..self }
    }

    /// Whether `package.path` disregards the `LUA_PATH` variables. By default it reads them.
    pub fn ignore_environment(self, ignores_environment: bool) -> Builder {
        Builder { ignores_environment, ..self }
    }

    /// Whether `io.write` leaves whole lines in the C library's buffer for standard output, as it
    /// does in PUC Lua. That is faster, but the host must then [flush](Lua::flush_output) before it
    /// prints. By default they are written at once. `print` always writes its line at once.
    pub fn buffer_output(self, buffers_output: bool) -> Builder {
        Builder { buffers_output, ..self }
    }

    /// The first value for [`Lua::set_memory_limit`]. By default there is no limit.
    pub fn memory_limit(self, bytes: impl Into<Option<usize>>) -> Builder {
        Builder { memory_limit: bytes.into().filter(|&bytes| bytes > 0), ..self }
    }

    /// Fixes hashing, `math.random` and the moments of automatic collections, which otherwise differ by
    /// VM. A script that knows the seed can choose keys that collide.
    pub fn seed(self, seed: impl Into<Option<u64>>) -> Builder {
        Builder { seed: seed.into(), ..self }
    }

    /// The JIT's settings. By default it compiles hot code on a pool of threads that all VMs share.
    #[cfg(feature = "jit")]
    pub fn jit(self, jit: jit::Config) -> Builder {
        Builder { jit, ..self }
    }

    /// Makes a VM.
    pub fn build(&self) -> Result<Lua> {
        let lua = Lua::empty(self.seed);
        lua.operate::<()>((), |vm, slot| {
            vm.allow_dumps(self.binary_chunks);
            if !self.buffers_output {
                moontide_stdlib::buffer_output_by_line(vm);
            }
            if self.ignores_environment {
                vm.set_named(vm.registry(), "LUA_NOENV", true)?;
            }
            self.libraries.open(vm)?;
            #[cfg(feature = "jit")]
            jit::attach(vm, self.jit.clone());
            vm.set_memory_limit(self.memory_limit);
            Ok(slot)
        })?;
        Ok(lua)
    }
}
