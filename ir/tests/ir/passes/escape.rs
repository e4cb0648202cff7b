//! `escape`.

use expect_test::expect;

use crate::support::{check, check_unchanged};

const ESCAPE: &[&str] = &["escape"];

#[test]
fn fields_flow_through_diamonds_and_loops_into_frame_states() {
    check(
        ESCAPE,
        "graph with exit markers
         b0:
           p = alloc size=16
           store.i64 1:0[p + 0], 0
           store.i64 1:1[p + 8], p2
           s = state p
           jump b1
         b1: loop b0, b5
           x = load.i64 1:0[p + 0]
           next = add x, 1
           odd = eq x, p1
           branch odd, b2, b3
         b2:
           store.i64 1:1[p + 8], x
           barrier p, 1, x, true
           jump b4
         b3:
           jump b4
         b4: merge b2, b3
           store.i64 1:0[p + 0], next
           more = lt next, 9
           branch more, b5, b6
         b5:
           safepoint s
           jump b1
         b6:
           y = load.i64 1:1[p + 8]
           same = eq p, y
           z = bool_to_int same
           return y, z",
        expect![[r#"
            graph with exit markers
            b0:
              jump b1
            b1: loop b0, b5
              m1 = phi.mem m0, m13
              v2 = phi.i64 p2, v5
              v3 = phi.i64 0, v6
              v4 = eq p1, v3
              branch v4, b2, b3
            b2:
              jump b4
            b3:
              jump b4
            b4: merge b2, b3
              v5 = phi.i64 v3, v2
              v6 = add v3, 1
              v7 = lt v6, 9
              branch v7, b5, b6
            b5:
              s8 = state &1.0
              s9 = field.i64 v6 offset=0
              s10 = field.i64 v5 offset=8
              s11 = object s9, s10 id=1 size=16
              s12 = virtual_state s8, s11
              m13 = safepoint m1, s12
              jump b1
            b6:
              c14 = loop_exit b1
              m15 = exit_effect c14, m1
              v16 = exit_value c14, v5
              return v16, 0
        "#]],
    );
}

#[test]
fn nested_objects_and_pointers_into_objects_are_described() {
    check(
        ESCAPE,
        "graph
         b0:
           cell = alloc size=8
           store.i64 2:0[cell + 0], p1
           table = alloc size=32
           inline = add table, 16
           store.i64 1:0[table + 0], inline
           store.i64 3:0[inline + 0*8 + 0], cell
           s = state table
           call.runtime 64, s writes=0xe
           elements = load.i64 1:0[table + 0]
           first = load.i64 3:0[elements + 0*8 + 0]
           store.i64 2:0[first + 0], p2
           deopt s",
        expect![[r#"
            graph
            b0:
              s1 = state &1.0
              s2 = field.i64 &1.16 offset=0
              s3 = field.i64 &3.0 offset=16
              s4 = object s2, s3 id=1 size=32
              s5 = field.i64 p1 offset=0
              s6 = object s5 id=3 size=8
              s7 = virtual_state s1, s4, s6
              m8 = call.runtime m0, 64, s7 writes=0xe
              s9 = field.i64 p2 offset=0
              s10 = object s9 id=3 size=8
              s11 = virtual_state s1, s4, s10
              deopt s11
        "#]],
    );
}

#[test]
fn an_object_is_built_only_on_the_rare_path_where_it_escapes() {
    check(
        ESCAPE,
        "graph
         b0:
           p = alloc size=8
           store.i64 1:0[p + 0], p1
           rare = eq p2, 1
           branch rare, b1, b2 p=0.01
         b1:
           call.runtime 64, p reads=0x2 writes=0x2
           changed = load.i64 1:0[p + 0]
           return changed, 0
         b2:
           same = load.i64 1:0[p + 0]
           return same, 0",
        expect![[r#"
            graph
            b0:
              v1 = eq p2, 1
              branch v1, b1, b2 p=0.01
            b1:
              v2 = alloc size=8
              m3 = store.i64 m0, 1:0[v2 + 0], p1
              m4 = call.runtime m3, 64, v2 reads=0x2 writes=0x2
              v5 = load.i64 m4, 1:0[v2 + 0]
              return v5, 0
            b2:
              return p1, 0
        "#]],
    );
}

#[test]
fn an_object_that_a_loop_replaces_is_built_once_after_it() {
    check(
        ESCAPE,
        "graph with exit markers
         b0:
           first = alloc size=8
           store.i64 1:0[first + 0], 0
           jump b1
         b1: loop b0, b2
           p = phi.i64 first, next
           top = state p
           loop_state top
           x = load.i64 1:0[p + 0]
           more = lt x, p1
           branch more, b2, b3 p=0.9
         b2:
           sum = add x, 1
           next = alloc size=8
           store.i64 1:0[next + 0], sum
           s = state next
           safepoint s
           jump b1
         b3:
           return p, 0",
        expect![[r#"
            graph with exit markers
            b0:
              jump b1
            b1: loop b0, b2
              m1 = phi.mem m0, m13
              v2 = phi.i64 0, v9
              s3 = state &3.0
              s4 = field.i64 v2 offset=0
              s5 = object s4 id=3 size=8
              s6 = virtual_state s3, s5
              loop_state s6
              v7 = lt v2, p1
              branch v7, b2, b3 p=0.9
            b2:
              s8 = state &1.0
              v9 = add v2, 1
              s10 = field.i64 v9 offset=0
              s11 = object s10 id=1 size=8
              s12 = virtual_state s8, s11
              m13 = safepoint m1, s12
              jump b1
            b3:
              c14 = loop_exit b1
              m15 = exit_effect c14, m1
              v16 = exit_value c14, v2
              v17 = alloc size=8
              m18 = store.i64 m15, 1:0[v17 + 0], v16
              return v17, 0
        "#]],
    );
}

#[test]
fn an_object_stays_if_it_escapes_at_once_or_is_indexed_by_a_variable() {
    let object =
        "graph\nb0:\np = alloc size=16\nstore.i64 1:0[p + 0*8 + 0], 1\nstore.i64 1:0[p + 1*8 + 0], 2\n";
    check_unchanged(ESCAPE, &format!("{object}store.i64 2:0[p1 + 0], p\nreturn 0, 0"));
    check_unchanged(ESCAPE, &format!("{object}i = and p1, 1\nx = load.i64 1:0[p + i*8 + 0]\nreturn x, 0"));
}

#[test]
fn the_cells_of_a_list_stay() {
    check_unchanged(
        ESCAPE,
        "graph with exit markers
         b0:
           first = alloc size=8
           store.i64 1:0[first + 0], 0
           jump b1
         b1: loop b0, b2
           list = phi.i64 first, cell
           i = phi.i64 0, next
           next = add i, 1
           more = lt i, 3
           branch more, b2, b3
         b2:
           cell = alloc size=8
           store.i64 1:0[cell + 0], list
           jump b1
         b3:
           return list, 0",
    );
}
