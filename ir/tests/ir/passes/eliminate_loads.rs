//! `eliminate-loads`.

use expect_test::expect;

use crate::support::{check, check_unchanged};

const LOADS: &[&str] = &["eliminate-loads"];

fn across(between: &str) -> String {
    format!(
        "graph
         b0:
           store.i64 1:0[p1 + p2*8 + 8], p3
           c = lt p3, 5
           branch c, b1, b2
         b1:
           {between}
           jump b3
         b2:
           jump b3
         b3: merge b1, b2
           x = load.f64 1:0[p1 + p2*8 + 8]
           y = float_to_bits x
           return y, 0"
    )
}

#[test]
fn a_stored_value_passes_what_cannot_change_it() {
    let harmless = "store.i64 1:1[p4 + 8], 1
        store.i64 1:0[p1 + p2*8 + 16], 2
        store.i64 1:0[p4 + p5*8 + 0], p3
        fresh = alloc size=16
        store.i64 1:0[fresh + 0*8 + 0], 3
        call.runtime 64, fresh reads=0x2 writes=0x4";
    check(
        LOADS,
        &across(harmless),
        expect![[r#"
        graph
        b0:
          m1 = store.i64 m0, 1:0[p1 + p2*8 + 8], p3
          v2 = lt p3, 5
          branch v2, b1, b2
        b1:
          m3 = store.i64 m1, 1:1[p4 + 8], 1
          m4 = store.i64 m3, 1:0[p1 + p2*8 + 16], 2
          m5 = store.i64 m4, 1:0[p4 + p5*8 + 0], p3
          v6 = alloc size=16
          m7 = store.i64 m5, 1:0[v6 + 0*8 + 0], 3
          m8 = call.runtime m7, 64, v6 reads=0x2 writes=0x4
          jump b3
        b2:
          jump b3
        b3: merge b1, b2
          m9 = phi.mem m8, m1
          return p3, 0
    "#]],
    );
}

#[test]
fn a_stored_value_stops_at_what_may_change_it() {
    check_unchanged(LOADS, &across("store.i64 1:0[p1 + p4*8 + 16], 2"));
    check_unchanged(LOADS, &across("store.i64 1:0[p4 + p2*8 + 16], 2"));
    check_unchanged(LOADS, &across("call.runtime 64 writes=0x2"));
}

#[test]
fn a_chain_of_loads_is_reused_and_a_checked_tag_is_not_stored_again() {
    check(
        LOADS,
        "graph
         b0:
           s = state
           a = load.i64 0:0[p1 + 0]
           tag = load.u8 2:0[a + 0]
           is_float = eq tag, 3
           g = guard is_float, s
           call.runtime 64 writes=0x3
           b = load.i64 0:0[p1 + 0], g
           store.u8 2:0[b + 0], 3
           again = load.u8 2:0[b + 0]
           return again, 0",
        expect![[r#"
            graph
            b0:
              v1 = load.i64 m0, 0:0[p1 + 0]
              v2 = load.u8 m0, 2:0[v1 + 0]
              v3 = eq v2, 3
              s4 = state
              guard v3, s4
              m5 = call.runtime m0, 64 writes=0x3
              return v2, 0
        "#]],
    );
}

#[test]
fn a_load_leaves_a_loop_unless_an_earlier_iteration_may_write_it() {
    check(
        LOADS,
        "graph with exit markers
         b0:
           jump b1
         b1: loop b0, b2
           i = phi.i64 0, next
           invariant = load.i64 1:0[p1 + 0]
           previous = load.i64 2:0[p2 + i*8 + 0]
           sum = add invariant, previous
           store.i64 2:0[p2 + i*8 + 8], sum
           next = add i, 1
           more = lt next, 4
           branch more, b2, b3 p=0.75
         b2:
           jump b1
         b3:
           return 0, 0",
        expect![[r#"
            graph with exit markers
            b0:
              v1 = load.i64 m0, 1:0[p1 + 0]
              jump b1
            b1: loop b0, b2
              v2 = phi.i64 0, v7
              m3 = phi.mem m0, m6
              v4 = load.i64 m3, 2:0[p2 + v2*8 + 0]
              v5 = add v1, v4
              m6 = store.i64 m3, 2:0[p2 + v2*8 + 8], v5
              v7 = add v2, 1
              v8 = lt v7, 4
              branch v8, b2, b3 p=0.75
            b2:
              jump b1
            b3:
              c9 = loop_exit b1
              m10 = exit_effect c9, m6
              return 0, 0
        "#]],
    );
}

#[test]
fn what_reads_through_a_replaced_pointer_stays_below_its_check() {
    let checked = "s = state\nis_object = eq p2, 5\ng = guard is_object, s";
    check(
        LOADS,
        &format!(
            "graph
             b0:
               store.i64 1:0[p1 + 0], p3
               {checked}
               pointer = load.i64 1:0[p1 + 0], g
               x = load.i64 2:0[pointer + 0]
               return x, 0"
        ),
        expect![[r#"
            graph
            b0:
              s1 = state
              m2 = store.i64 m0, 1:0[p1 + 0], p3
              v3 = eq p2, 5
              c4 = guard v3, s1
              v5 = load.i64 m2, 2:0[p3 + 0], c4
              return v5, 0
        "#]],
    );
    check(
        &[],
        &format!(
            "graph
             b0:
               branch true, b1, b2
             b1:
               {checked}
               jump b3
             b2:
               jump b3
             b3: merge b1, b2
               pointer = phi.i64 p3, p4
               x = load.i64 2:0[pointer + 0]
               return x, 0"
        ),
        expect![[r#"
            graph
            b0:
              v1 = eq p2, 5
              s2 = state
              guard v1, s2
              c3 = anchor
              v4 = load.i64 m0, 2:0[p3 + 0], c3
              return v4, 0
        "#]],
    );
}
