//! Loops over arrays in text form, and worlds in which those arrays overlap, for `vectorize` and `distribute`.

use expect_test::Expect;
use moontide_ir::{Graph, Options, Random, World, check_equivalent, run_passes};

use crate::support::graph;

pub(crate) const VECTORIZE: &[&str] = &["form-selects", "vectorize"];
pub(crate) const DISTRIBUTE_AND_VECTORIZE: &[&str] = &["form-selects", "distribute", "vectorize"];

/// `for i = p4, p5 do <body> end` over the arrays `p1`, `p2` and `p3`. It returns `sum`, which is `total` after the
/// first iteration and has the type `ty`.
pub(crate) fn kernel(ty: &str, body: &str) -> String {
    let (start, result) = if ty == "f64" { ("0.5", "float_to_bits total") } else { ("3", "add total, 0") };
    format!(
        "graph with exit markers
         b0:
           jump b1
         b1: loop b0, b2
           i = phi.i64 p4, next
           sum = phi.{ty} {start}, total
           {body}
           more = lt i, p5
           branch more, b2, b3 p=0.99
         b2:
           next = add i, 1
           jump b1
         b3:
           result = {result}
           return result, 0"
    )
}

pub(crate) fn without_sum(body: &str) -> String {
    kernel("i64", &format!("{body}\ntotal = add 0, 0"))
}

/// Three arrays that are apart, equal or a few elements from each other, and loops of any length up to 50.
fn worlds(seed: u64) -> Vec<World> {
    let world = |index| {
        let mut random = Random::from_words(&[seed, index]);
        let mut world = World { seed: index, ..World::default() };
        world.objects.push(0x1000..0x9000);
        for array in 1..4 {
            let place = if index % 2 == 0 { array } else { random.pick(&[1, 1, 2]) };
            world.params[array as usize] = 0x2000 * place + 8 * random.pick(&[0, 0, 0, 1, 2, 3, 4, 5]);
        }
        world.params[4] = random.below(5) as i64;
        world.params[5] = random.below(50) as i64 - 1;
        world
    };
    (0..16).map(world).collect()
}

/// Returns the new graph and the remarks, once it has run like the old in every world.
pub(crate) fn transform(passes: &[&str], text: &str, seed: u64) -> (Graph, String) {
    let (original, mut result, mut options) = (graph(text), graph(text), Options::default());
    (options.verify, options.remarks) = (true, true);
    let report = run_passes(&mut result, passes, &options, None).unwrap();
    let worlds = worlds(seed);
    let runs = check_equivalent(&original, &result, &worlds)
        .unwrap_or_else(|error| panic!("{error}\n{text}\n{result}"));
    assert_eq!(runs.len(), worlds.len(), "{text}");
    assert_eq!(graph(&result.to_string()).to_string(), result.to_string());
    (result, report.remarks.iter().map(|remark| &remark.text[..]).collect::<Vec<_>>().join("; "))
}

pub(crate) fn check(passes: &[&str], text: &str, expected: Expect) {
    expected.assert_eq(&transform(passes, text, 0).0.to_string());
}

pub(crate) fn remarks(passes: &[&str], text: &str) -> String {
    transform(passes, text, 0).1
}
