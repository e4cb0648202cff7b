//! Links the C programs of `c/` once to PUC Lua and once to moontide, and checks that they behave alike.
//!
//! The executables stay in `target/tmp/liblua`, where `./puc SUBJECT` and `./moontide SUBJECT` repeat a run.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, thread};

/// The environments in which moontide runs.
const MODES: [&[(&str, &str)]; 3] =
    [&[], &[("MOONTIDE_JIT", "eager")], &[("MOONTIDE_JIT", "eager"), ("MOONTIDE_JIT_STRESS", "gc,deopt")]];

/// Some subjects loop until a hook stops them. This ends a run in which that fails.
const PATIENCE: Duration = Duration::from_secs(300);

macro_rules! subjects {
    ($($name:ident $(($($argument:expr),*))?,)*) => {
        const SUBJECTS: &[&str] = &[$(stringify!($name)),*];
        $(
            #[test]
            fn $name() {
                compare(&[stringify!($name) $($(, $argument)*)?]);
            }
        )*
    };
}

subjects! {
    allocator,
    auxiliary,
    buffers,
    calls,
    closing,
    collector,
    continuations,
    conversions,
    debug,
    hooks,
    hot,
    libraries,
    loading,
    modules(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/modules/load.lua"), BUILD.to_str().unwrap()),
    operators,
    panic,
    parallel,
    random("1", "30"),
    stack,
    streams,
    tables,
    threads,
    turns,
    userdata,
    warnings,
}

/// The folder with the two executables and the modules, which are built on first use.
static BUILD: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("liblua");
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests");
    // A debug build of PUC Lua checks that the programs use the API correctly.
    let puc = lua_src::Build::new()
        .target(env!("TARGET"))
        .host(env!("HOST"))
        .out_dir(folder.join("lua"))
        .opt_level("0")
        .debug(true)
        .build(lua_src::Lua54);
    let compiler = cc::Build::new()
        .target(env!("TARGET"))
        .host(env!("HOST"))
        .opt_level(0)
        .debug(true)
        .cargo_metadata(false)
        .warnings(true)
        .extra_warnings(true)
        .warnings_into_errors(true)
        .include(puc.include_dir())
        .get_compiler();
    let cc = || {
        let mut command = compiler.to_command();
        command.current_dir(&folder);
        command
    };

    let names = || SUBJECTS.iter().chain(&["main", "support"]);
    succeed(cc().arg("-c").args(names().map(|name| tests.join(format!("c/{name}.c")))));
    for (executable, library) in [("puc", puc.lib_dir().join("liblua5.4.a")), ("moontide", static_library())]
    {
        // The modules find the API in the executable.
        let flags = ["-rdynamic", "-pthread", "-lm", "-ldl", "-o", executable];
        succeed(cc().args(names().map(|name| format!("{name}.o"))).arg(library).args(flags));
    }
    for module in ["sample", "dependent"] {
        let source = tests.join(format!("modules/{module}.c"));
        succeed(cc().args(["-shared", "-fPIC", "-o"]).arg(format!("{module}.so")).arg(source));
    }
    folder
});

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
}

/// moontide's archive. Its name has a hash, and other configurations leave theirs beside it, so take the newest.
fn static_library() -> PathBuf {
    let executable = env::current_exe().unwrap();
    fs::read_dir(executable.parent().unwrap())
        .unwrap()
        .map(Result::unwrap)
        .filter(|entry| {
            let name = entry.file_name();
            name.to_str().is_some_and(|name| name.starts_with("libmoontide_lua") && name.ends_with(".a"))
        })
        .max_by_key(|entry| entry.metadata().unwrap().modified().unwrap())
        .expect("Cargo puts the static library beside the test")
        .path()
}

/// How a run ended, and its standard output and error as one text.
struct Outcome {
    status: ExitStatus,
    output: String,
}

/// Runs an executable in an empty folder, without Lua's variables. In a cross build it runs under Cargo's runner.
fn run(executable: &str, arguments: &[&str], mode: &[(&str, &str)]) -> Outcome {
    let variable = format!("CARGO_TARGET_{}_RUNNER", env!("TARGET").to_uppercase().replace('-', "_"));
    let runner = env::var(variable).unwrap_or_default();
    let executable = BUILD.join(executable);
    let mut words = runner.split_whitespace().chain(executable.to_str());
    let mut command = Command::new(words.next().unwrap());
    for (name, _) in env::vars_os() {
        if ["LUA_", "MOONTIDE_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("output");
    let file = File::create(&log).unwrap();
    command.args(words).args(arguments).envs(mode.iter().copied()).current_dir(&folder);
    let mut child =
        command.stdin(Stdio::null()).stderr(file.try_clone().unwrap()).stdout(file).spawn().unwrap();
    let start = Instant::now();
    while child.try_wait().unwrap().is_none() {
        if start.elapsed() > PATIENCE {
            child.kill().unwrap();
        }
        thread::sleep(Duration::from_millis(10));
    }
    Outcome { status: child.wait().unwrap(), output: String::from_utf8_lossy(&fs::read(log).unwrap()).into() }
}

/// The first lines that differ, after a few that lead up to them.
fn first_difference(expected: &str, actual: &str) -> String {
    const CONTEXT: usize = 6;
    let same = expected.lines().zip(actual.lines()).take_while(|(left, right)| left == right).count();
    let excerpt =
        |text: &str, first, count| text.lines().skip(first).take(count).collect::<Vec<_>>().join("\n");
    format!(
        "{}\n--- from line {}, PUC Lua:\n{}\n--- moontide:\n{}",
        excerpt(expected, same.saturating_sub(CONTEXT), same.min(CONTEXT)),
        same + 1,
        excerpt(expected, same, CONTEXT),
        excerpt(actual, same, CONTEXT),
    )
}

fn compare(arguments: &[&str]) {
    let expected = run("puc", arguments, &[]);
    assert!(
        expected.status.success() && !expected.output.is_empty(),
        "{arguments:?} fails on PUC Lua ({}):\n{}",
        expected.status,
        expected.output
    );
    for mode in MODES {
        let actual = run("moontide", arguments, mode);
        assert!(
            actual.status == expected.status && actual.output == expected.output,
            "{arguments:?} differs with {mode:?} ({}):\n{}",
            actual.status,
            first_difference(&expected.output, &actual.output)
        );
    }
}
