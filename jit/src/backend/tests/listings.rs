//! What a compilation reports besides its code, and how much code it makes.

use moontide_ir::Op;

use super::*;

/// Guards whose states hold ever more values.
fn growing_states(guards: u32) -> Graph {
    graph(|b, p| {
        let mut values = vec![p[1]];
        for reason in 0..guards {
            let last = values[values.len() - 1];
            values.push(b.mul(last, p[2]));
            let (state, passes) = (b.frame_state(reason, &values, None), b.lt(last, p[3]));
            b.guard(passes, reason, state);
        }
        [p[1]; 2]
    })
}

#[test]
fn exits_share_the_stores_of_common_values() {
    let listing = Machine::new().listing(&growing_states(50), Target::X86_64).listing.unwrap();
    // One for each value and each site, and two for the header.
    assert!(listing.clif.matches("store").count() <= 51 + 50 + 2, "{}", listing.clif);
}

#[test]
fn listings_are_for_the_requested_target() {
    let (machine, g) = (Machine::new(), growing_states(2));
    for (target, multiply) in [(Target::X86_64, "imulq"), (Target::Aarch64, "madd")] {
        let compiled = machine.listing(&g, target);
        assert!(compiled.listing.unwrap().assembly.contains(multiply));
        assert!(compiled.source_map.iter().any(|&(_, node)| g.op(node) == Op::Mul));
        assert!(Code::install(&compiled.code, "test").is_err());
    }
}

#[test]
fn the_perf_map_has_a_line_per_function() {
    let path = std::env::temp_dir().join(format!("moontide-perf-map-test-{}", std::process::id()));
    let map = PerfMap::open(&path).unwrap();
    map.record(0x1000..0x1040, "main.lua:3").unwrap();
    map.record(0x2000..0x2008, "two\nlines").unwrap();
    let text = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    assert_eq!(text, "1000 40 main.lua:3\n2000 8 two lines\n");
}
