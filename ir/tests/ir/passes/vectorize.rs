//! `vectorize`.

use expect_test::expect;
use moontide_ir::{World, check_equivalent};

use crate::kernels::{VECTORIZE, check, kernel, remarks, transform, without_sum};
use crate::support::graph;

#[test]
fn a_map_is_vectorized_behind_a_test_of_its_arrays() {
    let body = "x = load.f64 1:0[p2 + i*8 + 0], b1\ny = fmul x, 2.5\nstore.f64 1:0[p1 + i*8 + 0], y";
    check(
        VECTORIZE,
        &without_sum(body),
        expect![[r#"
        graph with exit markers
        b0:
          v1 = lt p4, p5
          branch v1, b1, b9 p=0.95
        b1:
          v2 = sub p5, p4
          v3 = add v2, -4
          v4 = lt_u v3, 268435456
          branch v4, b2, b8 p=0.95
        b2:
          v5 = sub p1, p2
          v6 = add v5, -1
          v7 = le_u 31, v6
          branch v7, b3, b7 p=0.95
        b3:
          v8 = shl p4, 3
          v9 = add p2, v8
          v10 = add p1, v8
          v11 = pack 2.5, 2.5
          jump b4
        b4: loop b3, b5 marks=8 policy=plain
          v12 = phi.i64 0, v20
          m13 = phi.mem m0, m19
          v14 = vector_load.f64 1:0[v9 + v12*8 + 0]
          v15 = vector_load.f64 1:0[v9 + v12*8 + 16]
          v16 = vector.fmul v14, v11
          m17 = vector_store.f64 m13, 1:0[v10 + v12*8 + 0], v16
          v18 = vector.fmul v15, v11
          m19 = vector_store.f64 m17, 1:0[v10 + v12*8 + 16], v18
          v20 = add v12, 4
          v21 = le v20, v3
          branch v21, b5, b6 p=0.96
        b5:
          jump b4
        b6:
          c22 = loop_exit b4
          m23 = exit_effect c22, m19
          v24 = exit_value c22, v20
          v25 = add p4, v24
          jump b10
        b7:
          jump b10
        b8:
          jump b10
        b9:
          jump b10
        b10: merge b9, b8, b7, b6
          m26 = phi.mem m0, m0, m0, m23
          v27 = phi.i64 p4, p4, p4, v25
          jump b11
        b11: loop b10, b12 trips=3 marks=8
          v28 = phi.i64 v27, v34
          m29 = phi.mem m26, m32
          v30 = load.f64 m29, 1:0[p2 + v28*8 + 0], b11
          v31 = fmul v30, 2.5
          m32 = store.f64 m29, 1:0[p1 + v28*8 + 0], v31
          v33 = lt v28, p5
          v34 = add v28, 1
          branch v33, b12, b13 p=0.6667
        b12:
          jump b11
        b13:
          c35 = loop_exit b11
          m36 = exit_effect c35, m32
          return 0, 0
    "#]],
    );
}

#[test]
fn an_integer_sum_keeps_a_total_in_each_lane() {
    check(
        VECTORIZE,
        &kernel("i64", "x = load.i64 1:0[p1 + i*8 + 0], b1\ntotal = add sum, x"),
        expect![[r#"
        graph with exit markers
        b0:
          v1 = lt p4, p5
          branch v1, b1, b7 p=0.95
        b1:
          v2 = sub p5, p4
          v3 = add v2, -4
          v4 = lt_u v3, 268435456
          branch v4, b2, b6 p=0.95
        b2:
          v5 = pack 0, 0
          v6 = shl p4, 3
          v7 = add p1, v6
          jump b3
        b3: loop b2, b4 marks=8 policy=plain
          v8 = phi.i64 0, v15
          v9 = phi.v128 v5, v13
          v10 = phi.v128 v5, v14
          v11 = vector_load.i64 1:0[v7 + v8*8 + 0]
          v12 = vector_load.i64 1:0[v7 + v8*8 + 16]
          v13 = vector.add v9, v11
          v14 = vector.add v10, v12
          v15 = add v8, 4
          v16 = le v15, v3
          branch v16, b4, b5 p=0.96
        b4:
          jump b3
        b5:
          c17 = loop_exit b3
          m18 = exit_effect c17, m0
          v19 = exit_value c17, v13
          v20 = exit_value c17, v14
          v21 = exit_value c17, v15
          v22 = lane.0 v19
          v23 = add v22, 3
          v24 = lane.1 v19
          v25 = add v23, v24
          v26 = lane.0 v20
          v27 = add v25, v26
          v28 = lane.1 v20
          v29 = add v27, v28
          v30 = add p4, v21
          jump b8
        b6:
          jump b8
        b7:
          jump b8
        b8: merge b7, b6, b5
          v31 = phi.i64 3, 3, v29
          v32 = phi.i64 p4, p4, v30
          m33 = phi.mem m0, m0, m18
          jump b9
        b9: loop b8, b10 trips=3 marks=8
          v34 = phi.i64 v32, v38
          v35 = phi.i64 v31, v39
          v36 = load.i64 m0, 1:0[p1 + v34*8 + 0], b9
          v37 = lt v34, p5
          v38 = add v34, 1
          v39 = add v35, v36
          branch v37, b10, b11 p=0.6667
        b10:
          jump b9
        b11:
          c40 = loop_exit b9
          m41 = exit_effect c40, m33
          v42 = exit_value c40, v39
          return v42, 0
    "#]],
    );
}

#[test]
fn a_float_sum_keeps_its_order() {
    let body = "x = load.f64 1:0[p1 + i*8 + 0], b1\nq = fdiv 1.0, x\ntotal = fadd sum, q";
    check(
        VECTORIZE,
        &kernel("f64", body),
        expect![[r#"
        graph with exit markers
        b0:
          v1 = lt p4, p5
          branch v1, b1, b7 p=0.95
        b1:
          v2 = sub p5, p4
          v3 = add v2, -4
          v4 = lt_u v3, 268435456
          branch v4, b2, b6 p=0.95
        b2:
          v5 = pack 1.0, 1.0
          v6 = shl p4, 3
          v7 = add p1, v6
          jump b3
        b3: loop b2, b4 marks=8 policy=plain
          v8 = phi.i64 0, v22
          v9 = phi.f64 0.5, v21
          v10 = vector_load.f64 1:0[v7 + v8*8 + 0]
          v11 = vector_load.f64 1:0[v7 + v8*8 + 16]
          v12 = vector.fdiv v5, v10
          v13 = flane.0 v12
          v14 = fadd v9, v13
          v15 = flane.1 v12
          v16 = fadd v14, v15
          v17 = vector.fdiv v5, v11
          v18 = flane.0 v17
          v19 = fadd v16, v18
          v20 = flane.1 v17
          v21 = fadd v19, v20
          v22 = add v8, 4
          v23 = le v22, v3
          branch v23, b4, b5 p=0.96
        b4:
          jump b3
        b5:
          c24 = loop_exit b3
          m25 = exit_effect c24, m0
          v26 = exit_value c24, v21
          v27 = exit_value c24, v22
          v28 = add p4, v27
          jump b8
        b6:
          jump b8
        b7:
          jump b8
        b8: merge b7, b6, b5
          v29 = phi.f64 0.5, 0.5, v26
          v30 = phi.i64 p4, p4, v28
          m31 = phi.mem m0, m0, m25
          jump b9
        b9: loop b8, b10 trips=3 marks=8
          v32 = phi.i64 v30, v38
          v33 = phi.f64 v29, v36
          v34 = load.f64 m0, 1:0[p1 + v32*8 + 0], b9
          v35 = fdiv 1.0, v34
          v36 = fadd v33, v35
          v37 = lt v32, p5
          v38 = add v32, 1
          branch v37, b10, b11 p=0.6667
        b10:
          jump b9
        b11:
          c39 = loop_exit b9
          m40 = exit_effect c39, m31
          v41 = exit_value c39, v36
          v42 = float_to_bits v41
          return v42, 0
    "#]],
    );
}

#[test]
fn bytes_are_filled_and_copied_sixteen_at_a_time() {
    for body in
        ["store.u8 1:0[p1 + i*1 + 0], 2", "x = load.u8 1:0[p2 + i*1 + 0], b1\nstore.u8 1:0[p1 + i*1 + 0], x"]
    {
        assert_eq!(remarks(VECTORIZE, &without_sum(body)), "vectorized, 16 iterations at a time");
    }
}

#[test]
fn a_predictable_diamond_is_flattened_for_a_maximum() {
    let body = "x = load.i64 1:0[p1 + i*8 + 0], b1
          larger = lt sum, x
          branch larger, b4, b5 p=0.001
        b4:
          jump b6
        b5:
          jump b6
        b6: merge b4, b5
          total = phi.i64 x, sum";
    assert_eq!(remarks(VECTORIZE, &kernel("i64", body)), "vectorized, 4 iterations at a time");
}

#[test]
fn a_store_may_follow_a_load_but_not_closely_lead_it() {
    let shifted = |offset| {
        without_sum(&format!("x = load.i64 1:0[p1 + i*8 + 0], b1\nstore.i64 1:0[p1 + i*8 + {offset}], x"))
    };
    for offset in [-8, 32] {
        assert_eq!(remarks(VECTORIZE, &shifted(offset)), "vectorized, 4 iterations at a time");
    }
    for offset in [8, 24] {
        assert_eq!(
            remarks(VECTORIZE, &shifted(offset)),
            "not vectorized: neighbouring iterations use the same element"
        );
    }
}

#[test]
fn remarks_name_the_obstacle() {
    let load = "x = load.i64 1:0[p1 + i*8 + 0], b1";
    let cases = [
        ("call.runtime 0x100, i\ntotal = add sum, x", "it makes a call"),
        ("s = state i\nfits = lt x, 99\nguard fits, s\ntotal = add sum, x", "a check remains in it"),
        ("y = load.i64 1:0[p2 + x*8 + 0], b1\ntotal = add sum, y", "an address does not advance steadily"),
        (
            "j = mul i, 2\nstore.i64 2:0[p2 + j*8 + 0], x\ntotal = add 0, 0",
            "it stores to elements that are not consecutive, or not in one direction",
        ),
        (
            "total = add sum, x\nstore.i64 2:0[p2 + i*8 + 0], total",
            "it stores a value that depends on the iteration before",
        ),
        ("y = mul sum, 31\ntotal = add y, x", "vectors would not be faster"),
    ];
    for (body, obstacle) in cases {
        assert_eq!(
            remarks(VECTORIZE, &kernel("i64", &format!("{load}\n{body}"))),
            format!("not vectorized: {obstacle}")
        );
    }
}

#[test]
fn a_loop_that_starts_far_past_its_limit_runs_once() {
    let text = kernel("i64", "y = int_to_float i\nq = fdiv 1.0, y\nz = float_to_bits q\ntotal = xor sum, z");
    let (result, remarks) = transform(VECTORIZE, &text, 0);
    assert_eq!(remarks, "vectorized, 4 iterations at a time");
    let world = World { params: [0, 0, 0, 0, i64::MAX - 9, i64::MIN + 9], ..World::default() };
    assert_eq!(check_equivalent(&graph(&text), &result, &[world]).unwrap().len(), 1);
}

#[test]
fn a_loop_may_count_down_unless_it_reads_what_it_has_just_stored() {
    let copy = |offset: i32| {
        let body = format!(
            "j = sub 60, i\nx = load.i64 1:0[p1 + j*8 + 0], b1\ny = add x, 1\nstore.i64 1:0[p1 + j*8 + {offset}], y"
        );
        remarks(VECTORIZE, &without_sum(&body))
    };
    assert_eq!(copy(8), "vectorized, 4 iterations at a time");
    assert_eq!(copy(-8), "not vectorized: neighbouring iterations use the same element");
}

#[test]
fn a_store_becomes_unconditional_only_if_its_test_cannot_be_what_makes_it_safe() {
    let store_if = |test: &str, array: &str| {
        let body = format!(
            "x = load.i64 1:0[p1 + i*8 + 0], b1
             test = {test}
             branch test, then, else p=0.5
             then:
             y = xor x, 5
             store.i64 1:0[{array} + i*8 + 0], y
             jump join
             else:
             jump join
             join: merge then, else"
        );
        remarks(VECTORIZE, &without_sum(&body))
    };
    assert_eq!(store_if("lt 0, x", "p2"), "vectorized, 4 iterations at a time");
    assert_eq!(store_if("lt x, p0", "p1"), "vectorized, 4 iterations at a time");
    for test in ["lt i, 20", "lt i, x"] {
        assert_eq!(store_if(test, "p2"), "not vectorized: it has a branch or a second exit");
    }
}
