//! Loads, stores, allocation and the write barrier.

use moontide_ir::{Op, Width};

use super::*;

fn pointer<T>(data: &mut [T]) -> u64 {
    data.as_mut_ptr().expose_provenance() as u64
}

#[test]
fn indexed_accesses_scale_by_their_width() {
    for width in [Width::U8, Width::U16, Width::U32, Width::I64, Width::F64] {
        let mut machine = Machine::new();
        let code = machine.install(&graph(|b, p| {
            let one = b.int(1);
            let (value, next) = (b.load(FIELD, width, 8, p[1], Some(p[2]), &[]), b.add(p[2], one));
            b.store(FIELD, width, 16, p[1], Some(next), value);
            [if width == Width::F64 { b.pure(Op::FloatToBits, &[value]) } else { value }, one]
        }));
        let mut bytes: Vec<u8> = (128..192).collect();
        let (mut expected, mut word, size) = (bytes.clone(), [0; 8], width.bytes() as usize);
        word[..size].copy_from_slice(&bytes[8 + 2 * size..][..size]);
        expected[16 + 3 * size..][..size].copy_from_slice(&word[..size]);
        assert_eq!(machine.run(&code, &[0, pointer(&mut bytes), 2]).0, u64::from_le_bytes(word));
        assert_eq!(bytes, expected);
    }
}

#[test]
fn constant_stores_merge_without_touching_gaps_or_passing_loads() {
    let stores = [
        (0, Width::U8, 1),
        (4, Width::U32, 0xffee_ddcc),
        (2, Width::U16, 0x0302),
        (1, Width::U8, 9),
        (9, Width::U8, 7),
    ];
    let g = graph(|b, p| {
        for (offset, width, value) in stores {
            let value = b.int(value);
            b.store(Alias { group: 1, id: offset as u32 }, width, offset, p[1], None, value);
        }
        [b.load(Alias { group: 1, id: 2 }, Width::U16, 2, p[2], None, &[]), p[0]]
    });
    let mut machine = Machine::new();
    let code = machine.install(&g);
    let mut bytes = [0x55u8; 11];
    let object = pointer(&mut bytes);
    assert_eq!(machine.run(&code, &[0, object, object]).0, 0x0302);
    assert_eq!(bytes, [1, 9, 2, 3, 0xcc, 0xdd, 0xee, 0xff, 0x55, 7, 0x55]);
    assert_eq!(machine.listing(&g, Target::X86_64).listing.unwrap().clif.matches("store").count(), 2);
}

#[test]
fn allocation_bumps_a_cursor_and_refills_when_it_runs_out() {
    for (size, refills) in [(24, 3), (CELL, 3), (CELL + 8, 7)] {
        let mut machine = Machine::new();
        let code = machine.install(&graph(|b, p| {
            let list = repeat(b, p[1], p[0], |b, i, rest| {
                let cell = b.alloc(size);
                b.store(FIELD, Width::I64, 0, cell, None, rest);
                b.store(FIELD, Width::I64, 8, cell, None, i);
                cell
            });
            [list, p[1]]
        }));
        let (mut cell, mut contents) = (machine.run(&code, &[0, 7]).0, Vec::new());
        while cell != 0 {
            // SAFETY: the cells lie in the mock's chunks.
            let [rest, i] = unsafe { *std::ptr::with_exposed_provenance::<[u64; 2]>(cell as usize) };
            contents.push(i);
            cell = rest;
        }
        assert_eq!(contents, [6, 5, 4, 3, 2, 1, 0]);
        assert_eq!(machine.mock.chunks.borrow().len(), refills);
    }
}

#[test]
fn the_barrier_fires_only_from_scanned_objects_to_those_that_are_not_exempt() {
    let mut machine = Machine::new();
    let code = machine.install(&graph(|b, p| {
        let first_reference_tag = b.int(5);
        let is_reference = b.pure(Op::Le, &[first_reference_tag, p[2]]);
        b.barrier(p[1], p[2], p[3], is_reference);
        [p[1], p[3]]
    }));
    for (bits, exempt) in (0..=255u8).flat_map(|bits| [(bits, OLD), (bits, 0)]) {
        machine.mock.exempt_flag.set(exempt);
        let mut headers = [bits & 15 | 0x30, bits >> 4 | 0x50];
        let fires = headers[0] & SCANNED != 0 && headers[1] & exempt == 0;
        let (object, value) = (pointer(&mut headers), pointer(&mut headers) + 1);
        assert_eq!(machine.run(&code, &[0, object, 6, value]), Pair(object, value));
        assert_eq!(machine.mock.barriers.take(), if fires { vec![[object, 6, value]] } else { vec![] });
    }
    // The payload of a number must not be read as a pointer.
    assert_eq!(machine.run(&code, &[0, pointer(&mut [SCANNED]), 4, 1]).1, 1);
    assert!(machine.mock.barriers.take().is_empty());
}
