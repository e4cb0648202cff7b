//! `predicate`.

use expect_test::expect;
use moontide_ir::{End, Run, World, check_equivalent, evaluate};

use crate::loops::{ELEMENT, WHILE_LOOP, counted_loop};
use crate::support::{check, check_unchanged, graph, run};

const PASS: &[&str] = &["predicate"];

/// A world in which `p3` is an array of a hundred elements.
fn array_world(first: i64, last: i64) -> World {
    let mut world = World { params: [0, first, last, 0x1000, 0, 0], ..World::default() };
    world.objects.push(0x1000..0x1000 + 8 + 800);
    world.preset.insert((0x1000, moontide_ir::Alias { group: 1, id: 0 }), 100);
    world
}

/// The run after the passes, which must be allowed by the one before.
fn run_in(world: World, passes: &[&str], text: &str) -> Run {
    check_equivalent(&graph(text), &run(passes, text), &[world]).unwrap().remove(0)
}

#[test]
fn an_invariant_guard_takes_its_loads_along() {
    let body = "t = load.i64 1:0[p3 + 0]
        exists = ne t, 0
        g = guard exists, s reason=2
        shape = load.i64 3:0[t + 0], g
        known = eq shape, 4
        h = guard known, s reason=3
        x = load.i64 2:0[t + 8], h
        store.i64 2:0[t + 8], i";
    check(
        PASS,
        &counted_loop("", body),
        expect![[r#"
            graph with exit markers
            b0:
              v1 = load.i64 m0, 1:0[p3 + 0]
              v2 = ne v1, 0
              s3 = state p1, 0 site=1
              c4 = guard v2, s3 reason=0x80000002
              v5 = load.i64 m0, 3:0[v1 + 0], c4
              v6 = eq v5, 4
              c7 = guard v6, s3 reason=0x80000003
              jump b1
            b1: loop b0, b2 id=7
              v8 = phi.i64 p1, v16
              v9 = phi.i64 0, v15
              m10 = phi.mem m0, m18
              s11 = state v8, v9 site=1
              loop_state s11
              v12 = load.i64 m10, 2:0[v1 + 8], c7
              m13 = store.i64 m10, 2:0[v1 + 8], v8
              v14 = lt v8, p2
              v15 = add v9, v12
              branch v14, b2, b3 p=0.9
            b2:
              v16 = add v8, 1
              s17 = state v16, v15 site=1
              m18 = safepoint m13, s17
              jump b1
            b3:
              c19 = loop_exit b1
              m20 = exit_effect c19, m13
              v21 = exit_value c19, v15
              return v21, 0
        "#]],
    );
}

#[test]
fn a_range_check_becomes_two_tests_and_the_poll_goes() {
    let text = counted_loop("", ELEMENT);
    check(
        PASS,
        &text,
        expect![[r#"
            graph with exit markers
            b0:
              v1 = le_u p1, p2
              s2 = state p1, 0 site=1
              guard v1, s2 reason=0x80000007
              v3 = load.u32 m0, 1:0[p3 + 0]
              v4 = lt_u p2, v3
              guard v4, s2 reason=0x80000007
              jump b1
            b1: loop b0, b2 id=7
              v5 = phi.i64 p1, v10
              v6 = phi.i64 0, v11
              s7 = state v5, v6 site=1
              loop_state s7
              v8 = load.i64 m0, 2:0[p3 + v5*8 + 8], b1
              v9 = lt v5, p2
              v10 = add v5, 1
              v11 = add v6, v8
              branch v9, b2, b3 p=0.9
            b2:
              jump b1
            b3:
              c12 = loop_exit b1
              m13 = exit_effect c12, m0
              v14 = exit_value c12, v11
              return v14, 0
        "#]],
    );
    assert_eq!(run_in(array_world(0, 99), PASS, &text).end, End::Return);
    assert!(run_in(array_world(0, 100), PASS, &text).left_early());
    assert!(run_in(array_world(-1, 5), PASS, &text).left_early());
}

#[test]
fn neighbouring_indices_share_their_tests() {
    let body = format!(
        "{ELEMENT}
        before = add i, -1
        low = lt_u before, length
        guard low, s reason=3
        after = add i, 1
        high = lt_u after, length
        guard high, s reason=4"
    );
    let text = counted_loop("", &body);
    check(
        PASS,
        &text,
        expect![[r#"
            graph with exit markers
            b0:
              v1 = sub p2, p1
              v2 = lt_u v1, 2147483648
              s3 = state p1, 0 site=1
              guard v2, s3 reason=0x80000007
              v4 = add p1, -1
              v5 = add p2, 1
              v6 = le_u v4, v5
              guard v6, s3 reason=0x80000007
              v7 = load.u32 m0, 1:0[p3 + 0]
              v8 = lt_u v5, v7
              guard v8, s3 reason=0x80000007
              jump b1
            b1: loop b0, b2 id=7
              v9 = phi.i64 p1, v14
              v10 = phi.i64 0, v15
              s11 = state v9, v10 site=1
              loop_state s11
              v12 = load.i64 m0, 2:0[p3 + v9*8 + 8], b1
              v13 = lt v9, p2
              v14 = add v9, 1
              v15 = add v10, v12
              branch v13, b2, b3 p=0.9
            b2:
              jump b1
            b3:
              c16 = loop_exit b1
              m17 = exit_effect c16, m0
              v18 = exit_value c16, v15
              return v18, 0
        "#]],
    );
    assert_eq!(run_in(array_world(1, 98), PASS, &text).end, End::Return);
    assert!(run_in(array_world(0, 98), PASS, &text).left_early());
    assert!(run_in(array_world(1, 99), PASS, &text).left_early());
}

/// With a stride of 2^62 the fifth index is the first again, so both endpoints are in range.
#[test]
fn endpoints_in_range_do_not_excuse_a_wrap_between_them() {
    let body = format!(
        "scaled = mul i, p4\n{}",
        ELEMENT.replace("i, length", "scaled, length").replace("i*8", "scaled*8")
    );
    let text = counted_loop("", &body);
    check(
        PASS,
        &text,
        expect![[r#"
            graph with exit markers
            b0:
              v1 = sub p2, p1
              v2 = lt_u v1, 2147483648
              s3 = state p1, 0 site=1
              guard v2, s3 reason=0x80000007
              v4 = lt_u p4, 2147483648
              guard v4, s3 reason=0x80000007
              v5 = mul p1, p4
              v6 = mul p4, p2
              v7 = le_u v5, v6
              guard v7, s3 reason=0x80000007
              v8 = load.u32 m0, 1:0[p3 + 0]
              v9 = lt_u v6, v8
              guard v9, s3 reason=0x80000007
              jump b1
            b1: loop b0, b2 id=7
              v10 = phi.i64 p1, v18
              v11 = phi.i64 0, v17
              m12 = phi.mem m0, m20
              s13 = state v10, v11 site=1
              loop_state s13
              v14 = mul v10, p4
              v15 = load.i64 m12, 2:0[p3 + v14*8 + 8], b1
              v16 = lt v10, p2
              v17 = add v11, v15
              branch v16, b2, b3 p=0.9
            b2:
              v18 = add v10, 1
              s19 = state v18, v17 site=1
              m20 = safepoint m12, s19
              jump b1
            b3:
              c21 = loop_exit b1
              m22 = exit_effect c21, m12
              v23 = exit_value c21, v17
              return v23, 0
        "#]],
    );
    let with_stride = |stride| {
        let mut world = array_world(0, 4);
        world.params[4] = stride;
        run_in(world, PASS, &text)
    };
    assert_eq!(with_stride(24).end, End::Return);
    assert!(with_stride(25).left_early());
    assert!(with_stride(1 << 62).left_early());
}

#[test]
fn an_invariant_step_downwards_is_counted_exactly() {
    let text = format!(
        "graph with exit markers
        b0:
          jump b1
        b1: loop b0, b2 id=7
          i = phi.i64 p1, next
          s = state i site=1
          loop_state s
          {ELEMENT}
          store.i64 2:0[p3 + i*8 + 8], 0
          next = sub i, p4
          more = le p2, next
          branch more, b2, b3 p=0.9
        b2:
          jump b1
        b3:
          return x, 0"
    );
    check(
        PASS,
        &text,
        expect![[r#"
        graph with exit markers
        b0:
          v1 = le 1, p4
          s2 = state p1 site=1
          c3 = guard v1, s2 reason=0x80000007
          v4 = add p4, 0x8000000000000000
          v5 = le v4, p2
          guard v5, s2 reason=0x80000007
          v6 = sub p1, p2
          v7 = div_u v6, p4, c3
          v8 = mul p4, v7
          v9 = sub p1, v8
          v10 = le_u v9, p1
          guard v10, s2 reason=0x80000007
          v11 = load.u32 m0, 1:0[p3 + 0]
          v12 = lt_u p1, v11
          guard v12, s2 reason=0x80000007
          jump b1
        b1: loop b0, b2 id=7
          v13 = phi.i64 p1, v18
          m14 = phi.mem m0, m17
          s15 = state v13 site=1
          loop_state s15
          v16 = load.i64 m14, 2:0[p3 + v13*8 + 8], b1
          m17 = store.i64 m14, 2:0[p3 + v13*8 + 8], 0
          v18 = sub v13, p4
          v19 = le p2, v18
          branch v19, b2, b3 p=0.9
        b2:
          jump b1
        b3:
          c20 = loop_exit b1
          m21 = exit_effect c20, m17
          v22 = exit_value c20, v16
          return v22, 0
    "#]],
    );
    let down_from = |first| {
        let mut world = array_world(first, -5);
        world.params[4] = 10;
        run_in(world, PASS, &text)
    };
    // The limit is out of range, but from 94 the last index is 4.
    assert_eq!(down_from(94).end, End::Return);
    assert!(down_from(95).left_early());
}

const MERGED_EXITS: &str = "small = lt i, 1
      branch small, low, b2 p=0.001
    low:
      jump failed
    b2:
      large = lt p4, i
      branch large, high, b3 p=0.001
    high:
      jump failed
    failed: merge low, high
      END
    b3:
      x = mul i, i";

#[test]
fn exits_that_share_a_deopt_are_both_predicated() {
    check(
        PASS,
        &counted_loop("", &MERGED_EXITS.replace("END", "deopt s reason=2")),
        expect![[r#"
            graph with exit markers
            b0:
              v1 = le p1, p2
              s2 = state p1, 0 site=1
              guard v1, s2 reason=0x80000007
              v3 = le 1, p1
              guard v3, s2 reason=0x80000007
              v4 = le p2, p4
              guard v4, s2 reason=0x80000007
              jump b1
            b1: loop b0, b2 id=7
              v5 = phi.i64 p1, v12
              v6 = phi.i64 0, v11
              m7 = phi.mem m0, m14
              s8 = state v5, v6 site=1
              loop_state s8
              v9 = mul v5, v5
              v10 = lt v5, p2
              v11 = add v6, v9
              branch v10, b2, b3 p=0.9
            b2:
              v12 = add v5, 1
              s13 = state v12, v11 site=1
              m14 = safepoint m7, s13
              jump b1
            b3:
              c15 = loop_exit b1
              m16 = exit_effect c15, m7
              v17 = exit_value c15, v11
              return v17, 0
        "#]],
    );
}

#[test]
fn exits_that_return_are_left_alone() {
    check_unchanged(PASS, &counted_loop("", &MERGED_EXITS.replace("END", "return 1, 1")));
}

/// A walk along unique successors that does not notice cycles never ends here.
#[test]
fn an_exit_into_an_endless_loop_is_not_deoptimizing() {
    let spin = "jump spin\nspin: loop failed, spin\njump spin";
    check_unchanged(PASS, &counted_loop("", &MERGED_EXITS.replace("END", spin)));
}

#[test]
fn an_exit_with_a_count_of_its_own_is_compared_with_the_loops() {
    check(
        PASS,
        &counted_loop("", "other = ne i, p4\nguard other, s reason=2\nx = mul i, i"),
        expect![[r#"
            graph with exit markers
            b0:
              v1 = sub p2, p1
              v2 = sub p4, p1
              v3 = lt_u v1, v2
              s4 = state p1, 0 site=1
              guard v3, s4 reason=0x80000007
              jump b1
            b1: loop b0, b2 id=7
              v5 = phi.i64 p1, v12
              v6 = phi.i64 0, v11
              m7 = phi.mem m0, m14
              s8 = state v5, v6 site=1
              loop_state s8
              v9 = mul v5, v5
              v10 = lt v5, p2
              v11 = add v6, v9
              branch v10, b2, b3 p=0.9
            b2:
              v12 = add v5, 1
              s13 = state v12, v11 site=1
              m14 = safepoint m7, s13
              jump b1
            b3:
              c15 = loop_exit b1
              m16 = exit_effect c15, m7
              v17 = exit_value c15, v11
              return v17, 0
        "#]],
    );
}

#[test]
fn a_check_that_only_the_first_iteration_can_fail_is_made_once() {
    let text = counted_loop("", "fine = eq tag, 3\nguard fine, s reason=2\nx = mul i, tag");
    check(
        PASS,
        &text.replace("sum = phi", "tag = phi.i64 p4, 3\nsum = phi"),
        expect![[r#"
            graph with exit markers
            b0:
              v1 = eq p4, 3
              s2 = state p1, 0 site=1
              guard v1, s2 reason=0x80000002
              jump b1
            b1: loop b0, b2 id=7
              v3 = phi.i64 p1, v10
              v4 = phi.i64 0, v9
              m5 = phi.mem m0, m12
              s6 = state v3, v4 site=1
              loop_state s6
              v7 = mul v3, 3
              v8 = lt v3, p2
              v9 = add v4, v7
              branch v8, b2, b3 p=0.9
            b2:
              v10 = add v3, 1
              s11 = state v10, v9 site=1
              m12 = safepoint m5, s11
              jump b1
            b3:
              c13 = loop_exit b1
              m14 = exit_effect c13, m5
              v15 = exit_value c13, v9
              return v15, 0
        "#]],
    );
}

#[test]
fn a_length_that_the_loop_changes_is_checked_every_time() {
    check_unchanged(PASS, &counted_loop("", &format!("{ELEMENT}\nstore.u32 1:0[p4 + 0], 0")));
    check_unchanged(PASS, &counted_loop("", &format!("{ELEMENT}\ncall.runtime 64 writes=0x2")));
}

#[test]
fn a_check_that_only_some_indices_reach_stays() {
    let body = "later = lt 0, i
          branch later, b2, b3 p=0.99
        b2:
          before = add i, -1
          inside = lt_u before, p4
          guard inside, s reason=2
          jump b4
        b3:
          jump b4
        b4: merge b2, b3
          x = mul i, i";
    check_unchanged(PASS, &counted_loop("", body));
}

#[test]
fn a_loop_whose_hoisted_guard_has_failed_is_not_predicated_again() {
    check_unchanged(PASS, &counted_loop("policy=version", ELEMENT));
    check_unchanged(PASS, &counted_loop("policy=plain", ELEMENT));
}

#[test]
fn a_loop_that_rarely_repeats_keeps_its_range_check() {
    check_unchanged(PASS, &counted_loop("trips=2", ELEMENT));
}

/// The hoisted test fails although the loop would break out in time. Resuming at its start is still right.
#[test]
fn an_early_break_only_costs_a_deopt() {
    let body = format!("{ELEMENT}\nfound = eq i, 3\nbranch found, b2, b3 p=0.1\nb2:\nreturn i, 0\nb3:");
    let text = counted_loop("", &body);
    assert_eq!(evaluate(&graph(&text), &array_world(0, 500)).end, End::Return);
    assert_eq!(run_in(array_world(0, 500), PASS, &text).to_string(), "early deopt 7 @1(0, 0)");
}

#[test]
fn a_loop_of_zero_trips_fails_no_hoisted_check() {
    check_unchanged(PASS, WHILE_LOOP);
    let passes = &["rotate", "predicate"];
    check(
        passes,
        WHILE_LOOP,
        expect![[r#"
            graph with exit markers
            b0:
              v1 = lt p1, p2
              branch v1, b1, b5 p=0.9
            b1:
              v2 = ne p3, 0
              s3 = state p1 site=1
              c4 = guard v2, s3 reason=0x80000002
              v5 = add p2, -1
              v6 = le_u p1, v5
              guard v6, s3 reason=0x80000007
              v7 = load.u32 m0, 1:0[p3 + 0], c4
              v8 = lt_u v5, v7
              guard v8, s3 reason=0x80000007
              jump b2
            b2: loop b1, b3 id=7
              v9 = phi.i64 p1, v13
              m10 = phi.mem m0, m12
              s11 = state v9 site=1
              loop_state s11
              m12 = store.i64 m10, 2:0[p3 + v9*8 + 8], v9
              v13 = add v9, 1
              v14 = lt v13, p2
              branch v14, b3, b4 p=0.9
            b3:
              jump b2
            b4:
              c15 = loop_exit b2
              m16 = exit_effect c15, m12
              v17 = exit_value c15, v13
              jump b6
            b5:
              jump b6
            b6: merge b5, b4
              m18 = phi.mem m0, m16
              v19 = phi.i64 p1, v17
              return v19, 0
        "#]],
    );
    let mut no_array = array_world(500, 0);
    no_array.params[3] = 0;
    assert_eq!(run_in(no_array, passes, WHILE_LOOP).end, End::Return);
    assert_eq!(run_in(array_world(0, 100), passes, WHILE_LOOP).end, End::Return);
}
