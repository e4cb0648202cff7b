//! `split-through-phi`, and its runaway without the progress rule.

use expect_test::expect;
use moontide_ir::{Graph, Op, Options, Report, check_equivalent, run_passes};

use crate::loops::counted_loop;
use crate::support::{check, check_unchanged, graph, worlds};

const PASS: &[&str] = &["split-through-phi", "eliminate-exits"];

fn check_not_split(text: &str) {
    check_unchanged(&PASS[..1], text);
}

/// A diamond on `p1` whose arms end in `then` and `otherwise`.
fn diamond(then: &str, otherwise: &str, rest: &str) -> String {
    format!(
        "graph with exit markers
        b0:
          c = lt p1, 4
          branch c, b1, b2 p=0.8
        b1:
          {then}
          jump b3
        b2:
          {otherwise}
          jump b3
        b3: merge b1, b2
          {rest}
          return x, 0"
    )
}

#[test]
fn arithmetic_folds_on_the_likely_edge() {
    check(
        PASS,
        &diamond("", "", "a = phi.i64 6, p2\nx = mul a, 7"),
        expect![[r#"
        graph
        b0:
          v1 = lt p1, 4
          branch v1, b1, b2 p=0.8
        b1:
          jump b3
        b2:
          v2 = mul p2, 7
          jump b3
        b3: merge b1, b2
          v3 = phi.i64 42, v2
          return v3, 0
    "#]],
    );
}

#[test]
fn a_win_on_the_unlikely_edge_is_not_enough() {
    check_not_split(&diamond("", "", "a = phi.i64 p2, 6\nx = mul a, 7"));
}

#[test]
fn a_division_stays_below_its_zero_check() {
    let rest = "a = phi.i64 6, p2\nsafe = ne a, 0\ns = state site=1\ng = guard safe, s reason=1\nx = floor_div 42, a, g";
    // The guard is split first, and the surviving division follows its clone.
    check(
        PASS,
        &diamond("", "", rest),
        expect![[r#"
        graph
        b0:
          v1 = lt p1, 4
          s2 = state site=1
          branch v1, b1, b2 p=0.8
        b1:
          jump b3
        b2:
          v3 = ne p2, 0
          guard v3, s2 reason=1
          c4 = anchor
          v5 = floor_div 42, p2, c4
          jump b3
        b3: merge b1, b2
          v6 = phi.i64 7, v5
          return v6, 0
    "#]],
    );
    // After a store the guard cannot move, so neither does the division.
    check_not_split(&diamond("", "", &rest.replace("safe =", "store.i64 1:0[p3 + 0], 1\nsafe =")));
}

#[test]
fn a_check_remains_only_on_the_edge_that_needs_it() {
    let rest = "tag = phi.i64 3, p2
        x = phi.i64 p3, p4
        t = state tag, x site=2
        is_integer = eq tag, 3
        guard is_integer, t reason=1";
    check(
        PASS,
        &diamond("", "", rest),
        expect![[r#"
        graph
        b0:
          v1 = lt p1, 4
          branch v1, b1, b2 p=0.8
        b1:
          jump b3
        b2:
          v2 = eq p2, 3
          s3 = state p2, p4 site=2
          guard v2, s3 reason=1
          jump b3
        b3: merge b1, b2
          v4 = phi.i64 p3, p4
          return v4, 0
    "#]],
    );
}

#[test]
fn a_check_does_not_move_above_an_effect() {
    let rest = "x = phi.i64 3, p2
        store.i64 1:0[p3 + 0], 1
        is_integer = eq x, 3
        s = state site=1
        guard is_integer, s reason=1";
    check_not_split(&diamond("", "", rest));
}

#[test]
fn a_load_remains_only_after_the_rare_call() {
    check(
        PASS,
        &diamond("store.i64 1:0[p2 + 0], 5", "call.runtime 64 writes=0x2", "x = load.i64 1:0[p2 + 0]"),
        expect![[r#"
        graph
        b0:
          v1 = lt p1, 4
          branch v1, b1, b2 p=0.8
        b1:
          m2 = store.i64 m0, 1:0[p2 + 0], 5
          jump b3
        b2:
          m3 = call.runtime m0, 64 writes=0x2
          v4 = load.i64 m3, 1:0[p2 + 0]
          jump b3
        b3: merge b1, b2
          m5 = phi.mem m2, m3
          v6 = phi.i64 5, v4
          return v6, 0
    "#]],
    );
}

const INCREMENT: &str = "x = load.i64 1:0[p3 + 0]\nmore_x = add x, 2\nstore.i64 1:0[p3 + 0], more_x";

#[test]
fn a_field_becomes_a_register() {
    check(
        PASS,
        &counted_loop("", INCREMENT),
        expect![[r#"
            graph
            b0:
              v1 = load.i64 m0, 1:0[p3 + 0]
              jump b1
            b1: loop b0, b2 id=7
              v2 = phi.i64 p1, v10
              v3 = phi.i64 0, v9
              m4 = phi.mem m0, m12
              v5 = phi.i64 v1, v6
              v6 = add v5, 2
              m7 = store.i64 m4, 1:0[p3 + 0], v6
              v8 = lt v2, p2
              v9 = add v3, v5
              branch v8, b2, b3 p=0.9
            b2:
              v10 = add v2, 1
              s11 = state v10, v9 site=1
              m12 = safepoint m7, s11
              jump b1
            b3:
              return v9, 0
        "#]],
    );
}

#[test]
fn a_field_that_another_store_may_change_stays_in_memory() {
    check_not_split(&counted_loop("", &format!("{INCREMENT}\nstore.i64 1:0[p4 + 0], i")));
}

#[test]
fn a_load_stays_below_a_guard_in_the_loop() {
    let guarded = INCREMENT.replacen("+ 0]", "+ 0], g", 1);
    check_not_split(&counted_loop("", &format!("safe = ne i, p4\ng = guard safe, s reason=1\n{guarded}")));
}

#[test]
fn the_previous_element_is_the_last_value_stored() {
    let body = "x = load.i64 2:0[p3 + i*8 + 24]\ny = mul x, 3\nstore.i64 2:0[p3 + i*8 + 32], y";
    check(
        PASS,
        &counted_loop("", body),
        expect![[r#"
            graph
            b0:
              v1 = load.i64 m0, 2:0[p3 + p1*8 + 24]
              jump b1
            b1: loop b0, b2 id=7
              v2 = phi.i64 p1, v10
              v3 = phi.i64 0, v9
              m4 = phi.mem m0, m12
              v5 = phi.i64 v1, v6
              v6 = mul v5, 3
              m7 = store.i64 m4, 2:0[p3 + v2*8 + 32], v6
              v8 = lt v2, p2
              v9 = add v3, v5
              branch v8, b2, b3 p=0.9
            b2:
              v10 = add v2, 1
              s11 = state v10, v9 site=1
              m12 = safepoint m7, s11
              jump b1
            b3:
              return v9, 0
        "#]],
    );
    check_not_split(&counted_loop("", &body.replace("24", "16")));
}

/// The nest of JDK-8287284: `do { j = cnt; for (k...) cnt += 2 } while (++j < 10)`.
fn nest(inner: &str) -> String {
    format!(
        "graph with exit markers
        b0:
          jump outer
        outer: loop b0, again
          j = load.i64 1:0[p1 + 0]
          jump inner
        inner: loop outer, latch
          k = phi.i64 0, next
          more = lt k, 5
          branch more, body, after p=0.9
        body:
          {inner}
          next = add k, 1
          jump inner
        after:
          repeat = lt j, 9
          branch repeat, again, done p=0.9
        again:
          jump outer
        done:
          return j, 0"
    )
}

fn plain_nest() -> String {
    nest("cnt = load.i64 1:0[p1 + 0]\nsum = add cnt, 2\nstore.i64 1:0[p1 + 0], sum")
        .replace("outer, latch", "outer, body")
}

/// Here the circle of memory phis lies within the inner loop, so refusing to move a load into an inner loop would
/// not end the splitting.
fn conditional_nest() -> String {
    nest(
        "cnt = load.i64 1:0[p1 + 0]
          odd = lt k, 3
          branch odd, yes, no
        yes:
          sum = add cnt, 2
          store.i64 1:0[p1 + 0], sum
          jump latch
        no:
          jump latch
        latch: merge yes, no",
    )
}

#[test]
fn circular_memory_phis_close_on_the_recorded_phi() {
    check(
        PASS,
        &plain_nest(),
        expect![[r#"
        graph
        b0:
          v1 = load.i64 m0, 1:0[p1 + 0]
          jump b1
        b1: loop b0, b5
          m2 = phi.mem m0, m5
          v3 = phi.i64 v1, v6
          jump b2
        b2: loop b1, b3
          v4 = phi.i64 0, v10
          m5 = phi.mem m2, m9
          v6 = phi.i64 v3, v8
          v7 = lt v4, 5
          branch v7, b3, b4 p=0.9
        b3:
          v8 = add v6, 2
          m9 = store.i64 m5, 1:0[p1 + 0], v8
          v10 = add v4, 1
          jump b2
        b4:
          v11 = lt v3, 9
          branch v11, b5, b6 p=0.9
        b5:
          jump b1
        b6:
          return v3, 0
    "#]],
    );
}

#[test]
fn a_conditional_store_is_promoted_too() {
    check(
        PASS,
        &conditional_nest(),
        expect![[r#"
        graph
        b0:
          v1 = load.i64 m0, 1:0[p1 + 0]
          jump b1
        b1: loop b0, b8
          m2 = phi.mem m0, m5
          v3 = phi.i64 v1, v6
          jump b2
        b2: loop b1, b6
          v4 = phi.i64 0, v13
          m5 = phi.mem m2, m11
          v6 = phi.i64 v3, v12
          v7 = lt v4, 5
          branch v7, b3, b7 p=0.9
        b3:
          v8 = lt v4, 3
          branch v8, b4, b5
        b4:
          v9 = add v6, 2
          m10 = store.i64 m5, 1:0[p1 + 0], v9
          jump b6
        b5:
          jump b6
        b6: merge b4, b5
          m11 = phi.mem m10, m5
          v12 = phi.i64 v9, v6
          v13 = add v4, 1
          jump b2
        b7:
          v14 = lt v3, 9
          branch v14, b8, b9 p=0.9
        b8:
          jump b1
        b9:
          return v3, 0
    "#]],
    );
}

fn split_without_the_rule(text: &str, budget: usize) -> (Graph, Report) {
    let mut options = Options::default();
    (options.split_budget, options.remarks) = (budget, true);
    options.disable("split-progress-rule").unwrap();
    let (original, mut result) = (graph(text), graph(text));
    let report = run_passes(&mut result, PASS, &options, None).unwrap();
    assert!(!check_equivalent(&original, &result, &worlds(&original)).unwrap().is_empty());
    (result, report)
}

#[test]
fn without_the_rule_only_the_budget_stops_the_phis() {
    let (_, report) = split_without_the_rule(&plain_nest(), 5);
    let remarks: String = report.remarks.iter().map(|remark| format!("{}\n", remark.text)).collect();
    expect![[r#"
        round 1: 5 phis
        round 2: 6 phis
        round 3: 7 phis
        round 4: 8 phis
        round 5: 9 phis
        stopped by the budget of 5 rounds
    "#]]
    .assert_eq(&remarks);
    for text in [plain_nest(), conditional_nest()] {
        let phis = |budget| {
            let (result, report) = split_without_the_rule(&text, budget);
            assert_eq!(report.split_budget_hits, 1);
            result.nodes_where(|op| matches!(op, Op::Phi(_))).len()
        };
        assert!(phis(20) >= phis(10) + 10);
    }
}
