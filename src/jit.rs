//! The JIT's settings, and its record of what it did. No setting changes what a script computes.
//!
//! ```
//! use moontide::Lua;
//! use moontide::jit::{Config, Mode};
//!
//! let lua = Lua::builder().jit(Config { mode: Mode::Eager, ..Config::default() }).build()?;
//! lua.load("local sum = 0 for i = 1, 1000 do sum = sum + i end").exec()?;
//! assert!(lua.jit_stats().compilations > 0);
//! # Ok::<(), moontide::Error>(())
//! ```

use std::cell::OnceCell;
use std::rc::Rc;

use moontide_jit::Jit;
use moontide_vm::Vm;

use crate::lua::Lua;

/// The hidden start of an example: `lua` has logged the `compilation` of `add`, which is on line 2 of `sum.lua`.
macro_rules! logged_run {
    () => {
        r#"# use moontide::jit::*;
# let config = Config { mode: Mode::Eager, detail: Detail::Forms, ..Config::default() };
# let lua = moontide::Lua::builder().jit(config).build()?;
# lua.load("step = 1\nfunction add(n) return n + step end").set_name("@sum.lua").exec()?;
# let add: moontide::Function = lua.globals().get("add")?;
# (0..100).try_for_each(|n| add.call::<()>(n))?;
# let compilation = lua.jit_log().into_iter().find_map(|(_, event)| match event {
#     Event::Compiled(compilation) if compilation.subject.function.short() == "add" => Some(compilation),
#     _ => None,
# }).unwrap();"#
    };
}

/// The hidden start of an example: `profile` has samples of a busy script.
macro_rules! profiled_run {
    () => {
        r#"# use moontide::jit::*;
# let lua = moontide::Lua::builder().jit(Config { profile: true, ..Config::default() }).build()?;
# let busy = lua.load("for i = 1, 1e5 do local _ = {i} end").into_function()?;
# while lua.jit_profile().samples < 3 { busy.call::<()>(())?; }
# let profile = lua.jit_profile();"#
    };
}

use {logged_run, profiled_run};

/// ```
#[doc = profiled_run!()]
/// let in_collector = profile.stacks.iter().filter(|((_, activity), _)| *activity == Activity::Collector);
/// println!("collecting took {:?}", in_collector.map(|(_, time)| time).sum::<std::time::Duration>());
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::Activity;

/// ```
#[doc = profiled_run!()]
/// for CallSite { function, line } in profile.stacks.keys().flat_map(|(calls, _)| calls) {
///     println!("line {line} of {:?}", profile.functions[*function]);
/// }
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::CallSite;

/// ```
#[doc = profiled_run!()]
/// for callee in &profile.functions {
///     if let Callee::Lua(name) = callee {
///         assert_eq!(name.short(), "main chunk");
///     }
/// }
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::Callee;

/// ```
#[doc = logged_run!()]
/// println!("{} took {:?}", compilation.subject, compilation.duration);
/// assert!(compilation.code_size > 0);
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::Compilation;

/// ```
/// let config = moontide::jit::Config { synchronous: true, ..Default::default() };
/// let lua = moontide::Lua::builder().jit(config).build()?;
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::Config;

/// ```
#[doc = logged_run!()]
/// lua.load("step = 2").set_name("@change.lua").exec()?;
/// for (_, event) in lua.jit_log() {
///     if let Event::Invalidated { culprit: Some(Culprit { position, .. }), .. } = event {
///         assert_eq!(position.to_string(), "change.lua:1");
///     }
/// }
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::Culprit;

/// ```
/// use moontide::jit::{Config, Detail};
///
/// let lua = moontide::Lua::builder().jit(Config { detail: Detail::Events, ..Config::default() }).build()?;
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::Detail;

/// ```
#[doc = logged_run!()]
/// add.call::<()>(0.5)?;
/// assert!(lua.jit_log().iter().any(|(_, event)| matches!(event, Event::Deoptimized { .. })));
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::Event;

/// ```
#[doc = logged_run!()]
/// let forms: Forms = compilation.forms.expect("`Detail::Forms` keeps them");
/// assert!(!forms.code.is_empty() && !forms.stages.is_empty());
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::Forms;

/// ```
#[doc = logged_run!()]
/// assert_eq!(compilation.subject.function.to_string(), "add (sum.lua:2)");
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::FunctionName;

/// ```
#[doc = logged_run!()]
/// let text: &FunctionText = &compilation.forms.as_ref().unwrap().bytecode[0];
/// assert_eq!(text.name.short(), "add");
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::FunctionText;

/// ```
#[doc = logged_run!()]
/// for InstructionText { text, line, profile } in &compilation.forms.unwrap().bytecode[0].instructions {
///     println!("{line}: {text} ; {profile}");
/// }
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::InstructionText;

/// ```
#[doc = logged_run!()]
/// let Listing { clif, assembly } = compilation.forms.unwrap().listing;
/// println!("{clif}\n{assembly}");
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::Listing;

/// ```
#[doc = logged_run!()]
/// let log: Log = lua.jit_log();
/// assert!(log.is_sorted_by_key(|(time, _)| *time));
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::Log;

/// ```
/// use moontide::jit::{Config, Mode};
///
/// let lua = moontide::Lua::builder().jit(Config { mode: Mode::Off, ..Config::default() }).build()?;
/// lua.load("for i = 1, 1e5 do end").exec()?;
/// assert_eq!(lua.jit_stats().compilations, 0);
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::Mode;

/// ```
#[doc = logged_run!()]
/// assert!(compilation.origins.iter().any(|origin: &Origin| origin.position.line == 2));
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::Origin;

/// ```
#[doc = logged_run!()]
/// assert_eq!(compilation.subject.position.to_string(), "sum.lua:2");
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::Position;

/// ```
#[doc = profiled_run!()]
/// println!("{} samples in {} functions", profile.samples, profile.functions.len());
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::Profile;

/// ```
/// assert_eq!(moontide::jit::Reason::Bounds.to_string(), "an index was outside its array");
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::Reason;

/// ```
#[doc = logged_run!()]
/// let stats: Stats = lua.jit_stats();
/// assert!(stats.compilations > 0 && stats.invalidations == 0);
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::Stats;

/// ```
/// use moontide::jit::{Config, Stress};
///
/// let stress = Stress { gc: true, ..Stress::default() };
/// let lua = moontide::Lua::builder().seed(1).jit(Config { stress, ..Config::default() }).build()?;
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::Stress;

/// ```
#[doc = logged_run!()]
/// assert!(!compilation.subject.is_loop);
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::Subject;

/// ```
/// use moontide::jit::{Config, Detail, Target};
///
/// let config = Config { detail: Detail::Forms, shown_target: Target::Aarch64, ..Config::default() };
/// let lua = moontide::Lua::builder().jit(config).build()?;
/// # Ok::<(), moontide::Error>(())
/// ```
pub use moontide_jit::Target;

type Attached = OnceCell<Rc<Jit>>;

pub(crate) fn attach(vm: &mut Vm, config: Config) {
    let jit = moontide_jit::attach(vm, config);
    vm.state::<Attached>().get_or_init(|| jit);
}

impl Lua {
    /// The result is `Send`, so it shares no reference count with the VM.
    fn read_jit<T: Send>(&self, read: impl FnOnce(&Jit) -> T) -> T {
        self.expect_vm(|vm| {
            let jit = vm.state::<Attached>().get().cloned().expect("the builder attaches one");
            jit.catch_up(vm);
            read(&jit)
        })
    }

    /// The JIT's counters so far.
    pub fn jit_stats(&self) -> Stats {
        self.read_jit(Jit::stats)
    }

    /// Where the time has gone so far, if [`Config::profile`] is set.
    pub fn jit_profile(&self) -> Profile {
        self.read_jit(Jit::profile)
    }

    /// A copy of the JIT's events so far, as far as [`Config::detail`] keeps them.
    pub fn jit_log(&self) -> Log {
        self.read_jit(|jit| jit.log().clone())
    }
}
