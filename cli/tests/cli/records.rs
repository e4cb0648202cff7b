//! What the JIT's options write: counters, the report, dumps and the log.

use crate::support::{Folder, Run, moontide, run};

/// Its function gets hot on integers, and then meets a float.
const SCRIPT: &str = "local function double(x)
  return x * 2
end
for i = 1, 1000 do pcall(double, i) end
double(0.5)
";

fn eagerly(options: &[&str], ending: &str) -> (Folder, String) {
    let folder = Folder::with(&[("s.lua", &format!("{SCRIPT}{ending}"))]);
    let stderr = folder.moontide().arg("--jit=eager").args(options).arg("s.lua").run().stderr;
    (folder, stderr)
}

#[test]
fn counters_are_written_on_every_way_out() {
    for ending in ["", "error'x'", "os.exit(3)", "os.exit(0, true)", "while true do end"] {
        let timeout = if ending.starts_with("while") { "--timeout=3" } else { "--timeout=60" };
        let stats = eagerly(&["--jit-stats=stats.json", timeout], ending).0.json("stats.json");
        assert!(stats["compilations"].as_u64() > Some(0) && stats["deopts"].as_u64() > Some(0), "{stats}");
        assert!(stats["declined"] == 0 && stats["split_budget_hits"] == 0, "{stats}");
        assert!(stats["compile_ms"].is_f64() && stats["passes"].is_object(), "{stats}");
    }
}

#[test]
fn the_interpreter_alone_compiles_nothing() {
    let (folder, _) = eagerly(&["--jit=off", "--jit-stats", "stats.json"], "");
    assert_eq!(folder.json("stats.json")["compilations"], 0);
}

#[test]
fn wrong_names_and_paths_are_refused_before_the_script_runs() {
    for (option, message) in [
        ("--jit-disable=peel,peal", "unknown pass 'peal' (known: "),
        ("--jit-stats=absent/stats.json", "cannot write absent/stats.json"),
    ] {
        assert_eq!(run(&[option, "-e", "print(1)"]).fails_with(message).stdout, "");
    }
}

#[test]
fn the_report_names_the_line_that_deoptimized() {
    let (_, report) = eagerly(&["--jit-report"], "error'x'");
    assert!(report.lines().any(|line| line.contains(" s.lua:2: ") && line.contains("a float")), "{report}");
    assert!(!report.contains("eliminate-exits"));
    assert!(eagerly(&["--jit-report=full"], "").1.contains("eliminate-exits"));
}

#[test]
fn opt_reads_the_dumped_graphs() {
    let (folder, _) = eagerly(&["--jit-dump=bytecode,ir,clif,asm"], "");
    let paths: Vec<_> =
        folder.path("moontide-dump").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    for ending in [".bytecode", ".lifted.ir", ".optimized.ir", ".clif", ".asm"] {
        let path = paths.iter().find(|path| path.to_string_lossy().ends_with(ending)).unwrap();
        assert!(path.metadata().unwrap().len() > 0);
        if ending.ends_with(".ir") {
            assert!(moontide().arg("opt").arg(path).run().success().starts_with("graph"));
        }
    }
}

#[test]
fn the_log_shows_compilations_and_deopts() {
    let log = moontide().env("MOONTIDE_LOG", "moontide_jit=debug").arg("--jit=eager").run_on(SCRIPT).stderr;
    assert!(log.contains("compiled") && log.contains("deoptimized"), "{log}");
}
