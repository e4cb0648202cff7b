//! The loop passes on graphs lifted from Lua: each changes its program, and without it the work stays in the loop.

use moontide_ir::{LoopId, Op, Schedule, parse};

use crate::support::{Folder, Run, root};

/// What a run of a program left behind.
struct Compiled {
    output: String,
    report: String,
    stats: serde_json::Value,
    /// The operations in each innermost loop of the last compilation, apart from cold blocks.
    loops: Vec<Vec<Op>>,
}

impl Compiled {
    fn program(name: &str, disabled: &[&str]) -> Self {
        Self::script(&std::fs::read_to_string(root().join(format!("programs/{name}.lua"))).unwrap(), disabled)
    }

    fn script(source: &str, disabled: &[&str]) -> Self {
        let folder = Folder::with(&[("s.lua", source)]);
        let mut command = folder.moontide();
        command.args(["--jit=eager", "--jit-report=full", "--jit-dump=ir", "--jit-stats=stats.json"]);
        command.args(disabled.iter().map(|pass| format!("--jit-disable={pass}")));
        let outcome = command.args(["s.lua", "0.01"]).run();
        let dumps = folder.path("moontide-dump").read_dir().unwrap().map(|entry| entry.unwrap().path());
        let last = dumps.filter(|path| path.to_string_lossy().ends_with(".optimized.ir")).max().unwrap();
        let graph = parse(&std::fs::read_to_string(last).unwrap()).unwrap();
        let schedule = Schedule::new(&graph);
        let cfg = &schedule.cfg;
        let operations = |id: LoopId| {
            let hot = cfg[id].blocks.iter().filter(|&&block| !cfg[block].cold);
            hot.flat_map(|&block| schedule.nodes(block)).map(|&node| graph.op(node)).collect()
        };
        let loops = cfg.loops().filter(|&id| cfg[id].is_innermost).map(operations).collect();
        let (report, stats) = (outcome.stderr.clone(), folder.json("stats.json"));
        Self { output: outcome.success(), report, stats, loops }
    }

    /// How many such operations each innermost loop has, in ascending order.
    fn count(&self, test: impl Fn(Op) -> bool) -> Vec<usize> {
        let mut counts: Vec<usize> =
            self.loops.iter().map(|ops| ops.iter().filter(|&&op| test(op)).count()).collect();
        counts.sort_unstable();
        counts
    }

    fn changes(&self, pass: &str) -> u64 {
        self.stats["passes"][pass].as_u64().unwrap_or(0)
    }
}

/// Runs a pass's program with and without it.
fn with_and_without(pass: &str) -> (Compiled, Compiled) {
    let name = pass.replace('-', "_");
    let (with, without) = (Compiled::program(&name, &[]), Compiled::program(&name, &[pass]));
    assert_eq!(with.output, without.output);
    assert!(with.changes(pass) > 0 && without.changes(pass) == 0, "{}", with.report);
    (with, without)
}

fn is_guard(op: Op) -> bool {
    matches!(op, Op::Guard { .. })
}

fn is_load(op: Op) -> bool {
    matches!(op, Op::Load(_))
}

#[test]
fn peeling_takes_the_allocations_out_of_the_loop() {
    let (with, without) = with_and_without("peel");
    let is_allocation = |op| matches!(op, Op::Alloc { .. });
    assert_eq!((with.count(is_allocation), without.count(is_allocation)), (vec![0], vec![2]));
}

#[test]
fn splitting_leaves_only_the_load_of_the_sample() {
    let (with, without) = with_and_without("split-through-phi");
    assert_eq!(with.count(is_load), [1]);
    assert!(without.count(is_load)[0] >= 3);
}

#[test]
fn predication_leaves_no_check_in_the_loop() {
    let (with, without) = with_and_without("predicate");
    assert_eq!(with.count(is_guard).last(), Some(&0));
    assert!(without.count(is_guard)[0] >= 4, "each of the four elements has a range check");
}

#[test]
fn both_exits_to_one_error_are_predicated() {
    let source = "local function sum(first, last, size)
          local total = 0
          for i = first, last do
            if i < 1 or i > size then error('out of range') end
            total = total + i * i
          end
          return total
        end
        local total = 0
        for _ = 1, 10 do total = total + select(2, pcall(sum, 1, #arg + 40, 50)) end
        print(total, pcall(sum, 0, 5, 50))
        print(pcall(sum, 45, 51, 50))";
    let with = Compiled::script(source, &["inline"]);
    assert_eq!(with.output, "238210\tfalse\ts.lua:4: out of range\nfalse\ts.lua:4: out of range\n");
    assert!(
        with.report.contains("predicate at s.lua:3: 0 invariant and 2 range checks hoisted"),
        "{}",
        with.report
    );
}

#[test]
fn versioning_gives_a_loop_without_checks_once_predication_has_failed() {
    let (with, without) = with_and_without("version");
    assert!(matches!(with.count(is_guard)[..], [0, general] if general >= 3), "{:?}", with.count(is_guard));
    assert!(without.count(is_guard)[0] >= 3);
    // Thousands of windows reach past the end, and none of them deoptimizes the new code.
    assert!(with.stats["deopts"].as_u64() < Some(20) && without.stats["deopts"].as_u64() < Some(20));
}

#[test]
fn unrolling_leaves_the_nine_products_in_one_loop() {
    let (with, without) = with_and_without("unroll");
    assert_eq!((with.count(|op| op == Op::FMul), without.count(|op| op == Op::FMul)), (vec![9], vec![1]));
}

#[test]
fn interleaving_adds_a_loop_with_two_runs() {
    let (with, without) = with_and_without("interleave");
    assert_eq!((with.count(|op| op == Op::FMul), without.count(|op| op == Op::FMul)), (vec![2, 4], vec![2]));
}

#[test]
fn the_c2_nest_reaches_a_fixed_point_with_its_counter_in_a_register() {
    let with = Compiled::program("c2_infinite_split", &[]);
    let without = Compiled::program("c2_infinite_split", &["split-through-phi"]);
    assert_eq!((with.output.as_str(), &with.stats["split_budget_hits"]), ("440001\n", &0.into()));
    assert_eq!((with.count(is_load), without.count(is_load)), (vec![0], vec![1]));
}

#[test]
fn the_c2_nest_runs_away_without_the_progress_rule() {
    let run = Compiled::program("c2_infinite_split", &["split-progress-rule"]);
    assert_eq!(run.output, "440001\n");
    assert!(run.stats["split_budget_hits"].as_u64() > Some(1), "`run` and the loops that call it");
    let before_the_stop = run.report.split("stopped by the budget").next().unwrap();
    let rounds =
        before_the_stop.lines().rev().filter_map(|line| line.strip_suffix(" phis")?.rsplit_once(' '));
    let phis: Vec<u32> = rounds.take(40).map(|(_, count)| count.parse().unwrap()).collect();
    assert!(phis.len() == 40 && phis.is_sorted_by(|later, earlier| later > earlier), "{phis:?}");
}
