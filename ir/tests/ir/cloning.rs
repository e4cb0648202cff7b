//! The passes that copy loops or parts of them: `peel`, `version`, `unroll` and `rotate`.

use expect_test::expect;
use moontide_ir::{Cfg, Op, World, evaluate};

use crate::predicate::{ELEMENT, WHILE_LOOP, counted_loop};
use crate::support::{check, check_unchanged, graph, run};

#[test]
fn peeling_gives_a_variable_one_type() {
    let text = "graph with exit markers
        b0:
          jump b1
        b1: loop b0, b2
          i = phi.i64 0, next
          tag = phi.i64 3, 4
          bits = phi.i64 0, sum_bits
          is_integer = eq tag, 3
          converted = int_to_float bits
          float = bits_to_float bits
          old = select is_integer, converted, float
          sum = fadd old, 0.5
          sum_bits = float_to_bits sum
          more = lt i, p1
          branch more, b2, b3 p=0.9
        b2:
          next = add i, 1
          jump b1
        b3:
          return sum_bits, 0";
    check(
        &["peel", "eliminate-exits"],
        text,
        expect![[r#"
            graph
            b0:
              v1 = lt 0, p1
              branch v1, b1, b5 p=0.9
            b1:
              jump b2
            b2: loop b1, b3 marks=1
              v2 = phi.i64 1, v8
              v3 = phi.i64 0x3fe0000000000000, v6
              v4 = bits_to_float v3
              v5 = fadd v4, 0.5
              v6 = float_to_bits v5
              v7 = lt v2, p1
              v8 = add v2, 1
              branch v7, b3, b4 p=0.9
            b3:
              jump b2
            b4:
              jump b6
            b5:
              jump b6
            b6: merge b4, b5
              v9 = phi.i64 v6, 0x3fe0000000000000
              return v9, 0
        "#]],
    );
}

/// Two back edges, a `break`, an exit from both loops, and a value that only a frame state uses outside.
#[test]
fn peeling_joins_every_exit_with_its_copy() {
    let text = "graph with exit markers
        b0:
          flag = lt p3, 4
          jump outer
        outer: loop b0, again
          j = phi.i64 0, j2
          jump inner
        inner: loop outer, latch
          i = phi.i64 j, next
          first = phi.bool flag, false
          square = mul i, i
          branch first, skip, b1
        skip:
          one = add i, 1
          jump latch
        b1:
          out = eq i, p1
          branch out, failed, b2 p=0.1
        failed:
          s = state square site=1
          deopt s reason=1
        b2:
          more = lt i, p2
          branch more, b3, broke p=0.9
        b3:
          two = add i, 2
          jump latch
        latch: merge skip, b3
          next = phi.i64 one, two
          jump inner
        broke:
          j2 = add j, 1
          repeat = lt j2, 3
          branch repeat, again, done p=0.7
        again:
          jump outer
        done:
          return i, 0";
    check(
        &["peel"],
        text,
        expect![[r#"
            graph with exit markers
            b0:
              v1 = lt p3, 4
              jump b1
            b1: loop b0, b16
              v2 = phi.i64 0, v4
              m3 = phi.mem m0, m29
              v4 = add v2, 1
              branch v1, b2, b3
            b2:
              jump b7
            b3:
              v5 = eq v2, p1
              branch v5, b4, b5 p=0.1
            b4:
              c6 = loop_exit b1
              m7 = exit_effect c6, m3
              v8 = exit_value c6, v2
              jump b10
            b5:
              v9 = lt v2, p2
              branch v9, b6, b14 p=0.9
            b6:
              v10 = add v2, 2
              jump b7
            b7: merge b2, b6
              v11 = phi.i64 v4, v10
              jump b8
            b8: loop b7, b12 marks=1
              v12 = phi.i64 v11, v25
              v13 = eq v12, p1
              branch v13, b9, b11 p=0.1
            b9:
              c14 = loop_exit b8
              m15 = exit_effect c14, m3
              v16 = exit_value c14, v12
              c17 = loop_exit b1
              m18 = exit_effect c17, m15
              v19 = exit_value c17, v16
              jump b10
            b10: merge b9, b4
              m20 = phi.mem m18, m7
              v21 = phi.i64 v19, v8
              v22 = mul v21, v21
              s23 = state v22 site=1
              deopt s23 reason=1
            b11:
              v24 = lt v12, p2
              v25 = add v12, 2
              branch v24, b12, b13 p=0.9
            b12:
              jump b8
            b13:
              c26 = loop_exit b8
              m27 = exit_effect c26, m3
              v28 = exit_value c26, v12
              jump b15
            b14:
              jump b15
            b15: merge b13, b14
              m29 = phi.mem m27, m3
              v30 = phi.i64 v28, v2
              v31 = lt v4, 3
              branch v31, b16, b17 p=0.7
            b16:
              jump b1
            b17:
              c32 = loop_exit b1
              m33 = exit_effect c32, m29
              v34 = exit_value c32, v30
              return v34, 0
        "#]],
    );
}

#[test]
fn an_invariant_check_is_peeled_only_if_it_was_not_predicated() {
    let body = "fine = ne p4, 0\nguard fine, s reason=2\nx = mul i, i";
    let guards = |passes: &[&str], policy| {
        run(passes, &counted_loop(policy, body)).nodes_where(|op| matches!(op, Op::Guard { .. })).len()
    };
    assert_eq!(guards(&["predicate", "peel"], "policy=plain"), 2);
    assert_eq!(guards(&["predicate", "peel"], ""), 1);
}

#[test]
fn a_loop_that_gains_nothing_is_not_peeled() {
    check_unchanged(&["peel"], &counted_loop("", ELEMENT));
}

#[test]
fn a_loop_is_peeled_once_and_only_within_the_budget() {
    let body = |guards: usize| {
        let guard = |n| format!("c{n} = ne p4, {n}\nguard c{n}, s reason=2\n");
        counted_loop("", &((0..guards).map(guard).collect::<String>() + "x = mul i, i"))
    };
    assert_eq!(run(&["peel", "peel"], &body(1)).to_string(), run(&["peel"], &body(1)).to_string());
    check_unchanged(&["peel"], &body(200));
}

/// The phis below the exit have a constant, a value from before the loop, and two uses of one value.
#[test]
fn each_version_has_exits_of_its_own() {
    let body = format!("{ELEMENT}\nfound = eq x, 5\nbranch found, b2, b3 p=0.1\nb2:\njump end\nb3:");
    let tail = "jump end
        end: merge b2, done
          a = phi.i64 7, total
          b = phi.i64 p4, total
          return a, b";
    check(
        &["version"],
        &counted_loop("policy=version", &body).replace("return total, 0", tail),
        expect![[r#"
            graph with exit markers
            b0:
              v1 = le_u p1, p2
              branch v1, b1, b9 p=0.95
            b1:
              v2 = load.u32 m0, 1:0[p3 + 0]
              v3 = lt_u p2, v2
              branch v3, b2, b8 p=0.95
            b2:
              jump b3
            b3: loop b2, b6 id=7 marks=2 policy=version
              v4 = phi.i64 p1, v12
              v5 = phi.i64 0, v13
              s6 = state v4, v5 site=1
              loop_state s6
              v7 = load.i64 m0, 2:0[p3 + v4*8 + 8], b3
              v8 = eq v7, 5
              branch v8, b4, b5 p=0.1
            b4:
              c9 = loop_exit b3
              m10 = exit_effect c9, m0
              jump b13
            b5:
              v11 = lt v4, p2
              v12 = add v4, 1
              v13 = add v5, v7
              branch v11, b6, b7 p=0.9
            b6:
              jump b3
            b7:
              c14 = loop_exit b3
              m15 = exit_effect c14, m0
              v16 = exit_value c14, v13
              jump b17
            b8:
              jump b10
            b9:
              jump b10
            b10: merge b9, b8
              jump b11
            b11: loop b10, b15 id=7 marks=3 policy=version
              v17 = phi.i64 p1, v31
              v18 = phi.i64 0, v30
              m19 = phi.mem m0, m33
              s20 = state v17, v18 site=1
              loop_state s20
              v21 = load.u32 m19, 1:0[p3 + 0]
              v22 = lt_u v17, v21
              c23 = guard v22, s20 reason=2
              v24 = load.i64 m19, 2:0[p3 + v17*8 + 8], c23
              v25 = eq v24, 5
              branch v25, b12, b14 p=0.1
            b12:
              c26 = loop_exit b11
              m27 = exit_effect c26, m19
              jump b13
            b13: merge b4, b12
              m28 = phi.mem m10, m27
              jump b18
            b14:
              v29 = lt v17, p2
              v30 = add v18, v24
              branch v29, b15, b16 p=0.9
            b15:
              v31 = add v17, 1
              s32 = state v31, v30 site=1
              m33 = safepoint m19, s32
              jump b11
            b16:
              c34 = loop_exit b11
              m35 = exit_effect c34, m19
              v36 = exit_value c34, v30
              jump b17
            b17: merge b7, b16
              m37 = phi.mem m15, m35
              v38 = phi.i64 v16, v36
              jump b18
            b18: merge b13, b17
              v39 = phi.i64 7, v38
              v40 = phi.i64 p4, v38
              m41 = phi.mem m28, m37
              return v39, v40
        "#]],
    );
}

/// If the copies shared an exit, they would not be canonical and the next pass could not take them.
#[test]
fn both_versions_can_be_copied_again() {
    let body = format!(
        "{ELEMENT}\nflag = eq p4, 0\nbranch flag, b2, b3\nb2:\nstore.i64 3:0[p5 + 0], i\njump b4\nb3:\njump b4\nb4: merge b2, b3"
    );
    let versioned = run(&["version"], &counted_loop("", &body)).to_string();
    let text = versioned.replace("marks=2", "policy=version");
    assert_eq!(Cfg::new(&run(&["version"], &text)).loops().len(), 4);
}

#[test]
fn an_invariant_branch_chooses_between_two_loops() {
    let body = "flag = eq p4, 0
          branch flag, b2, b3
        b2:
          square = mul i, i
          jump b4
        b3:
          jump b4
        b4: merge b2, b3
          x = phi.i64 square, i";
    check(
        &["version", "eliminate-exits"],
        &counted_loop("", body),
        expect![[r#"
            graph
            b0:
              v1 = eq p4, 0
              branch v1, b1, b5 p=0.95
            b1:
              jump b2
            b2: loop b1, b3 id=7 marks=2
              v2 = phi.i64 p1, v8
              v3 = phi.i64 0, v7
              m4 = phi.mem m0, m10
              v5 = mul v2, v2
              v6 = lt v2, p2
              v7 = add v3, v5
              branch v6, b3, b4 p=0.9
            b3:
              v8 = add v2, 1
              s9 = state v8, v7 site=1
              m10 = safepoint m4, s9
              jump b2
            b4:
              jump b9
            b5:
              jump b6
            b6: loop b5, b7 id=7 marks=2
              v11 = phi.i64 p1, v16
              v12 = phi.i64 0, v15
              m13 = phi.mem m0, m18
              v14 = lt v11, p2
              v15 = add v11, v12
              branch v14, b7, b8 p=0.9
            b7:
              v16 = add v11, 1
              s17 = state v16, v15 site=1
              m18 = safepoint m13, s17
              jump b6
            b8:
              jump b9
            b9: merge b4, b8
              m19 = phi.mem m4, m13
              v20 = phi.i64 v7, v15
              return v20, 0
        "#]],
    );
    check_unchanged(&["version"], &counted_loop("", &body.replace("eq p4", "eq i")));
}

#[test]
fn a_loop_that_can_be_predicated_is_not_versioned() {
    check_unchanged(&["version"], &counted_loop("", ELEMENT));
    check_unchanged(&["version"], &counted_loop("policy=plain", ELEMENT));
}

fn constant_loop(last: &str) -> String {
    counted_loop("", "x = load.i64 2:0[p3 + i*8 + 0]").replace("p1", "1").replace("p2", last)
}

#[test]
fn a_short_constant_loop_is_unrolled() {
    check(
        &["unroll", "eliminate-exits"],
        &constant_loop("3"),
        expect![[r#"
        graph
        b0:
          v1 = load.i64 m0, 2:0[p3 + 3*8 + 0]
          v2 = load.i64 m0, 2:0[p3 + 1*8 + 0]
          v3 = load.i64 m0, 2:0[p3 + 2*8 + 0]
          v4 = add v2, v3
          v5 = add v1, v4
          return v5, 0
    "#]],
    );
}

#[test]
fn other_loops_are_not_unrolled() {
    check_unchanged(&["unroll"], &constant_loop("9"));
    check_unchanged(&["unroll"], &constant_loop("p2"));
}

#[test]
fn rotation_keeps_what_the_test_loaded() {
    let text = "graph with exit markers
        b0:
          jump b1
        b1: loop b0, b2
          i = phi.i64 0, next
          s = state i site=1
          exists = ne p1, 0
          g = guard exists, s reason=1
          x = load.i64 2:0[p1 + i*8 + 0], g
          more = ne x, 0
          branch more, b2, b3 p=0.9
        b2:
          next = add i, x
          jump b1
        b3:
          return i, 0";
    check(
        &["rotate", "eliminate-exits"],
        text,
        expect![[r#"
            graph
            b0:
              v1 = ne p1, 0
              jump b1
            b1: loop b0, b2
              v2 = phi.i64 0, v7
              s3 = state v2 site=1
              c4 = guard v1, s3 reason=1
              v5 = load.i64 m0, 2:0[p1 + v2*8 + 0], c4
              v6 = ne v5, 0
              v7 = add v2, v5
              branch v6, b2, b3 p=0.9
            b2:
              jump b1
            b3:
              return v2, 0
        "#]],
    );
}

#[test]
fn a_test_after_an_effect_or_at_the_bottom_is_not_rotated() {
    check_unchanged(&["rotate"], &WHILE_LOOP.replace("more = lt", "store.i64 3:0[p4 + 0], i\nmore = lt"));
    check_unchanged(&["rotate"], &counted_loop("", ELEMENT));
}

const FORMULA: &str = "jump inner
    inner: loop b1, b2
      z = phi.i64 i, z2
      square = mul z, z
      cube = mul square, z
      sum2 = add cube, i
      z2 = and sum2, 15
      small = lt z2, 9
      branch small, b2, b3 p=0.9
    b2:
      jump inner
    b3:
      x = add z2, 1";

#[test]
fn two_runs_of_a_formula_are_interleaved() {
    check(
        &["interleave", "eliminate-exits"],
        &counted_loop("", FORMULA),
        expect![[r#"
            graph
            b0:
              jump b1
            b1: loop b0, b14 id=7
              v1 = phi.i64 p1, v6
              v2 = phi.i64 0, v38
              m3 = phi.mem m0, m40
              v4 = phi.bool false, v28
              v5 = phi.i64 undef.i64, v29
              v6 = add v1, 1
              branch v4, b2, b3
            b2:
              jump b10
            b3:
              v7 = mul v1, v1
              v8 = mul v1, v7
              v9 = add v1, v8
              v10 = and v9, 15
              v11 = mul v6, v6
              v12 = mul v6, v11
              v13 = add v6, v12
              v14 = and v13, 15
              jump b4
            b4: loop b3, b6 marks=4
              v15 = phi.i64 v10, v25
              v16 = phi.i64 v14, v26
              v17 = lt v15, 9
              branch v17, b5, b8 p=0.9
            b5:
              v18 = mul v15, v15
              v19 = mul v15, v18
              v20 = add v1, v19
              v21 = mul v16, v16
              v22 = mul v16, v21
              v23 = add v6, v22
              v24 = lt v16, 9
              branch v24, b6, b7 p=0.9
            b6:
              v25 = and v20, 15
              v26 = and v23, 15
              jump b4
            b7:
              jump b9
            b8:
              jump b9
            b9: merge b8, b7
              jump b10
            b10: merge b2, b9
              v27 = phi.i64 v5, v15
              v28 = phi.bool false, true
              v29 = phi.i64 undef.i64, v16
              jump b11
            b11: loop b10, b12 marks=4
              v30 = phi.i64 v27, v35
              v31 = mul v30, v30
              v32 = mul v30, v31
              v33 = add v1, v32
              v34 = lt v30, 9
              branch v34, b12, b13 p=0.9
            b12:
              v35 = and v33, 15
              jump b11
            b13:
              v36 = add v30, 1
              v37 = lt v1, p2
              v38 = add v2, v36
              branch v37, b14, b15 p=0.9
            b14:
              s39 = state v6, v38 site=1
              m40 = safepoint m3, s39
              jump b1
            b15:
              return v38, 0
        "#]],
    );
}

#[test]
fn a_run_that_cannot_start_early_or_does_not_wait_is_not_interleaved() {
    let changed = |from, to| counted_loop("", &FORMULA.replace(from, to));
    check_unchanged(&["interleave"], &changed("add cube, i", "add cube, sum"));
    check_unchanged(&["interleave"], &changed("small =", "store.i64 1:0[p3 + 0], z\nsmall ="));
    check_unchanged(&["interleave"], &changed("mul ", "or "));
}

#[test]
fn a_multiple_of_the_counter_becomes_a_counter() {
    let body = "row = mul i, p4\nindex = add row, p5\nx = load.i64 2:0[p3 + index*8 + 0]";
    check(
        &["reduce-strength", "eliminate-exits"],
        &counted_loop("", body),
        expect![[r#"
            graph
            b0:
              v1 = mul p1, p4
              v2 = add p5, v1
              v3 = le p1, p2
              v4 = select v3, p2, p1
              v5 = add v4, 1
              jump b1
            b1: loop b0, b2 id=7
              v6 = phi.i64 p1, v11
              v7 = phi.i64 0, v12
              m8 = phi.mem m0, m16
              v9 = phi.i64 v2, v13
              v10 = load.i64 m8, 2:0[p3 + v9*8 + 0]
              v11 = add v6, 1
              v12 = add v7, v10
              v13 = add p4, v9
              v14 = ne v11, v5
              branch v14, b2, b3 p=0.9
            b2:
              s15 = state v11, v12 site=1
              m16 = safepoint m8, s15
              jump b1
            b3:
              return v12, 0
        "#]],
    );
}

#[test]
fn a_square_of_the_counter_is_not_reduced() {
    let reduced = run(&["reduce-strength"], &counted_loop("", "x = mul i, i"));
    assert_eq!(reduced.nodes_where(|op| op == Op::Mul).len(), 1);
}

#[test]
fn a_long_loop_polls_once_per_strip() {
    let (passes, text) =
        (&["reduce-strength", "thin-polls", "eliminate-exits"], counted_loop("", "x = mul i, i"));
    check(
        passes,
        &text,
        expect![[r#"
            graph
            b0:
              v1 = add p1, 1
              v2 = le p1, p2
              v3 = select v2, p2, p1
              v4 = add v3, 1
              v5 = sub v4, v1
              v6 = and v5, 1023
              v7 = add v1, v6
              jump b1
            b1: loop b0, b5 id=7
              v8 = phi.i64 p1, v13
              v9 = phi.i64 0, v14
              m10 = phi.mem m0, m20
              v11 = phi.i64 v7, v21
              v12 = mul v8, v8
              v13 = add v8, 1
              v14 = add v9, v12
              v15 = ne v13, v11
              branch v15, b2, b3 p=0.9
            b2:
              jump b5
            b3:
              v16 = ne v13, v4
              branch v16, b4, b6 p=0.001
            b4:
              s17 = state v13, v14 site=1
              m18 = safepoint m10, s17
              v19 = add v11, 1024
              jump b5
            b5: merge b2, b4
              m20 = phi.mem m10, m18
              v21 = phi.i64 v11, v19
              jump b1
            b6:
              return v14, 0
        "#]],
    );
    for (first, last) in [(0, 1022), (0, 1023), (0, 1024), (-7, 5000), (i64::MAX - 2048, i64::MAX), (9, 3)] {
        let world = World { params: [0, first, last, 0, 0, 0], ..World::default() };
        assert_eq!(evaluate(&run(passes, &text), &world), evaluate(&graph(&text), &world));
    }
}

#[test]
fn a_loop_that_calls_keeps_polling() {
    let text = counted_loop("", "call.runtime 64\nx = mul i, i").replace("lt i,", "ne i,");
    check_unchanged(&["thin-polls"], &text);
}
