//! Copying and comparing bytes where most runs are short.

/// `copy_nonoverlapping`. Up to 32 bytes take two overlapping moves, where a call to `memcpy`
/// would cost more than the work.
///
/// # Safety
///
/// `to` has room for `from`, and does not overlap it.
#[inline(always)]
pub unsafe fn copy(from: &[u8], to: *mut u8) {
    let (len, from) = (from.len(), from.as_ptr());
    macro_rules! both_ends {
        ($size:literal) => {{
            to.copy_from_nonoverlapping(from, $size);
            to.add(len - $size).copy_from_nonoverlapping(from.add(len - $size), $size);
        }};
    }
    // SAFETY: the caller's contract; each case stays within `len` bytes.
    unsafe {
        match len {
            33.. => to.copy_from_nonoverlapping(from, len),
            16.. => both_ends!(16),
            8.. => both_ends!(8),
            4.. => both_ends!(4),
            2.. => both_ends!(2),
            1 => *to = *from,
            0 => {}
        }
    }
}

/// `text.extend_from_slice(bytes)`, by [`copy`].
#[inline(always)]
pub fn append(text: &mut Vec<u8>, bytes: &[u8]) {
    text.reserve(bytes.len());
    // SAFETY: the room was just reserved, and the copy initialises it.
    unsafe {
        copy(bytes, text.as_mut_ptr().add(text.len()));
        text.set_len(text.len() + bytes.len());
    }
}

/// `a == b` in a few overlapping loads, where a call to `memcmp` would cost more than the work.
#[inline(always)]
pub fn short_equals(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && match a.len() {
            0..4 => a.iter().zip(b).all(|(a, b)| a == b),
            4..8 => a.first_chunk::<4>() == b.first_chunk() && a.last_chunk::<4>() == b.last_chunk(),
            _ => {
                let mut words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
                words.all(|(a, b)| a == b) && a.last_chunk::<8>() == b.last_chunk()
            }
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_is_appended_exactly() {
        let source: Vec<u8> = (1..=70).collect();
        for len in 0..=source.len() {
            let mut text = vec![0];
            append(&mut text, &source[..len]);
            assert_eq!(text, [&[0], &source[..len]].concat());
        }
    }
}
