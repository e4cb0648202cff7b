//! Sorting by comparisons that may fail, lie, or change the sequence under way.
//!
//! Quicksort with the median of three as its pivot, which leaves equal elements in the order that
//! programs see on PUC Lua. Heapsort takes over when partitions stay lopsided.

/// Something to sort. Elements are named by index and never held, so the collector can run at any step.
pub(super) trait Sequence {
    type Error;

    fn less(&mut self, a: usize, b: usize) -> Result<bool, Self::Error>;
    fn swap(&mut self, a: usize, b: usize) -> Result<(), Self::Error>;
    /// The error for comparisons that contradict each other.
    fn invalid_order(&mut self) -> Self::Error;
}

pub(super) fn sort<S: Sequence>(sequence: &mut S, length: usize) -> Result<(), S::Error> {
    match length {
        0 | 1 => Ok(()),
        // Ordinary inputs stay well within three times the depth of even splits.
        _ => quicksort(sequence, 0, length - 1, 3 * length.ilog2() + 8),
    }
}

/// Sorts `first..=last`. `levels` bounds both the recursion and the work before heapsort.
fn quicksort<S: Sequence>(
    sequence: &mut S,
    mut first: usize,
    mut last: usize,
    mut levels: u32,
) -> Result<(), S::Error> {
    while first < last {
        if levels == 0 {
            return heapsort(sequence, first, last + 1 - first);
        }
        levels -= 1;
        order(sequence, first, last)?;
        let middle = first.midpoint(last);
        if middle != first && !order(sequence, first, middle)? {
            order(sequence, middle, last)?;
        }
        if last - first < 3 {
            break;
        }
        let pivot = partition(sequence, first, middle, last)?;
        if pivot - first < last - pivot {
            quicksort(sequence, first, pivot - 1, levels)?;
            first = pivot + 1;
        } else {
            quicksort(sequence, pivot + 1, last, levels)?;
            last = pivot - 1;
        }
    }
    Ok(())
}

/// Puts two elements in order, and says whether they moved.
fn order<S: Sequence>(sequence: &mut S, low: usize, high: usize) -> Result<bool, S::Error> {
    let reversed = sequence.less(high, low)?;
    if reversed {
        sequence.swap(low, high)?;
    }
    Ok(reversed)
}

/// Partitions around the element at `middle`, and returns where it ends up.
///
/// The pivot and the first element stop the two scans under any true order, so running into them
/// proves the order false.
fn partition<S: Sequence>(
    sequence: &mut S,
    first: usize,
    middle: usize,
    last: usize,
) -> Result<usize, S::Error> {
    let pivot = last - 1;
    sequence.swap(middle, pivot)?;
    let (mut up, mut down) = (first + 1, pivot - 1);
    loop {
        while sequence.less(up, pivot)? {
            if up == pivot {
                return Err(sequence.invalid_order());
            }
            up += 1;
        }
        while sequence.less(pivot, down)? {
            if down < up {
                return Err(sequence.invalid_order());
            }
            down -= 1;
        }
        if down < up {
            sequence.swap(pivot, up)?;
            return Ok(up);
        }
        sequence.swap(up, down)?;
        (up, down) = (up + 1, down - 1);
    }
}

#[cold]
fn heapsort<S: Sequence>(sequence: &mut S, base: usize, length: usize) -> Result<(), S::Error> {
    for root in (0..length / 2).rev() {
        sift_down(sequence, base, root, length)?;
    }
    for end in (1..length).rev() {
        sequence.swap(base, base + end)?;
        sift_down(sequence, base, 0, end)?;
    }
    Ok(())
}

fn sift_down<S: Sequence>(
    sequence: &mut S,
    base: usize,
    mut node: usize,
    length: usize,
) -> Result<(), S::Error> {
    loop {
        let mut child = 2 * node + 1;
        if child + 1 < length && sequence.less(base + child, base + child + 1)? {
            child += 1;
        }
        if child >= length || !order(sequence, base + child, base + node)? {
            return Ok(());
        }
        node = child;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use moontide_bytecode::number::Generator;

    struct Items<F>(Vec<usize>, F);

    impl<F: FnMut(usize, usize) -> bool> Sequence for Items<F> {
        type Error = ();

        fn less(&mut self, a: usize, b: usize) -> Result<bool, ()> {
            Ok((self.1)(self.0[a], self.0[b]))
        }

        fn swap(&mut self, a: usize, b: usize) -> Result<(), ()> {
            self.0.swap(a, b);
            Ok(())
        }

        fn invalid_order(&mut self) {}
    }

    #[test]
    fn both_algorithms_sort() {
        let mut generator = Generator::new(3, 0);
        for length in 0..200 {
            let items: Vec<_> = (0..length).map(|_| generator.up_to(50) as usize).collect();
            let (mut quick, mut heap) = (Items(items.clone(), |a, b| a < b), Items(items, |a, b| a < b));
            sort(&mut quick, length).unwrap();
            heapsort(&mut heap, 0, length).unwrap();
            assert!(quick.0.is_sorted());
            assert_eq!(quick.0, heap.0);
        }
    }

    #[test]
    fn random_answers_lose_no_element() {
        let mut generator = Generator::new(4, 0);
        for length in 0..200 {
            let mut items = Items((0..length).collect(), |_, _| generator.bits() & 1 == 0);
            let _ = sort(&mut items, length);
            items.0.sort_unstable();
            assert!(items.0.into_iter().eq(0..length));
        }
    }

    /// McIlroy's adversary decides values as late as it can, to make every pivot a bad one.
    #[test]
    fn an_adversary_cannot_make_it_quadratic() {
        const LENGTH: usize = 4096;
        let (mut values, mut decided, mut candidate, mut comparisons) = ([usize::MAX; LENGTH], 0, 0, 0);
        let less = |a: usize, b: usize| {
            comparisons += 1;
            if values[a] == usize::MAX && values[b] == usize::MAX {
                values[if a == candidate { a } else { b }] = decided;
                decided += 1;
            }
            candidate = [a, b].into_iter().find(|&item| values[item] == usize::MAX).unwrap_or(candidate);
            values[a] < values[b]
        };
        sort(&mut Items((0..LENGTH).collect(), less), LENGTH).unwrap();
        assert!(comparisons < 6 * LENGTH * 12, "{comparisons}");
    }
}
