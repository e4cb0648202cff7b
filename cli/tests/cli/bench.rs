//! `moontide bench`. These tests look at what it runs and reports, never at how long anything takes.

use serde_json::Value;

use crate::support::{Folder, Outcome};

fn bench(folder: &Folder, args: &[&str]) -> Outcome {
    folder.run(&[&["bench", "--json=out.json"], args].concat())
}

fn column<'a>(rows: &'a Value, key: &str) -> Vec<&'a str> {
    rows.as_array().unwrap().iter().map(|row| row[key].as_str().unwrap()).collect()
}

fn peer() -> String {
    format!("'{}' --jit=eager", env!("CARGO_BIN_EXE_moontide"))
}

#[test]
fn a_terminal_sees_progress_with_each_run() {
    let folder = Folder::with(&[("empty.lua", "")]);
    let (mut screen, device) = crate::terminal::terminal();
    let mut command = folder.moontide();
    command.args(["bench", "empty.lua", "--runs=2"]).env("TERM", "xterm");
    let mut child = command.stdout(std::process::Stdio::null()).stderr(device).spawn().unwrap();
    drop(command);
    for status in [" 0% empty.lua on jit, run 1 of 4", "75% empty.lua on interpreter, run 4 of 4"] {
        crate::terminal::read_until(&mut screen, status);
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn bundled_programs_run_from_any_folder_and_give_a_table_json_and_a_chart() {
    let folder = Folder::with(&[]);
    let args = ["heat", "collatz", "--scale=0.01", "--runs=2", "--svg=out.svg", "--against", &peer()];
    let table = bench(&folder, &args).success();
    assert!(
        ["heat", "collatz", "geometric mean", "speed-up"].iter().all(|word| table.contains(word)),
        "{table}"
    );
    let json = folder.json("out.json");
    assert_eq!(column(&json["programs"], "name"), ["heat", "collatz"]);
    let engines = &json["programs"][0]["engines"];
    assert_eq!(column(engines, "engine"), ["jit", "interpreter", "moontide --jit=eager"]);
    assert_eq!(engines[2]["runs"].as_array().unwrap().len(), 2);
    assert_eq!(column(&json["warm_up"], "engine"), column(engines, "engine"));
    let chart = folder.read("out.svg");
    assert!(chart.starts_with("<svg") && chart.contains("collatz") && chart.contains("Warm-up"));
}

#[test]
fn engines_take_turns_and_get_the_arguments_and_input() {
    let script =
        "io.open('log', 'a'):write(arg[-2] == '--jit=off' and 'off' or 'on', ' ', ..., io.read(), '\\n')";
    let folder = Folder::with(&[("s.lua", script), ("input", "b")]);
    bench(&folder, &["s.lua", "--runs=2", "--input=input", "--", "a"]).success();
    assert_eq!(folder.read("log"), "on ab\noff ab\non ab\noff ab\n");
}

#[test]
fn differing_output_is_refused_unless_allowed() {
    let folder = Folder::with(&[("s.lua", "print(arg[-2])")]);
    bench(&folder, &["s.lua"]).fails_with("s.lua, on interpreter: the output differs");
    bench(&folder, &["s.lua", "--no-check"]).success();
}

#[test]
fn failures_take_one_line_and_spare_the_other_scripts() {
    let folder = Folder::with(&[("good.lua", ""), ("bad.lua", "error'oops'")]);
    for (args, message) in [
        (&["absent.lua"][..], "cannot open absent.lua"),
        (&["good.lua", "--input=absent"], "cannot open absent"),
        (&["good.lua", "--against=./absent"], "cannot run ./absent"),
        (&["good.lua", "--against=false"], "false does not run Lua"),
        (&["good.lua", "--ablate=peal"], "unknown pass 'peal'"),
        (&["--wide", "absent"], "no workload has such a name"),
        (&["bad.lua", "good.lua"], "bad.lua:1: oops"),
    ] {
        assert_eq!(bench(&folder, args).fails_with(message).stderr.lines().count(), 1);
    }
    assert_eq!(column(&folder.json("out.json")["programs"], "name"), ["good.lua"]);
}

#[test]
fn ablation_turns_off_one_pass_at_a_time() {
    let folder = Folder::with(&[]);
    bench(&folder, &["heat", "--scale=0.01", "--runs=1", "--ablate=peel,predicate"]).success();
    assert_eq!(
        column(&folder.json("out.json")["programs"][0]["engines"], "engine"),
        ["jit", "peel", "predicate"]
    );
}

#[test]
fn every_wide_workload_gives_the_same_result_in_all_modes() {
    let folder = Folder::with(&[]);
    bench(&folder, &["--wide", "--scale=0.01", "--runs=1", "--heap=2", "--against", &peer()]).success();
    let json = folder.json("out.json");
    assert!(column(&json["programs"], "name").contains(&"patterns/gmatch"));
    assert_eq!(column(&json["programs"], "name"), column(&json["small_programs"], "name"));
    assert_eq!(column(&json["pauses"], "engine"), column(&json["start_up"]["engines"], "engine"));
}
