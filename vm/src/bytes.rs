//! Copying bytes where most copies are short.

/// `copy_nonoverlapping`. Up to 32 bytes take two overlapping moves, where a call to `memcpy`
/// would cost more than the work.
///
/// # Safety
///
/// `to` has room for `from`, and does not overlap it.
#[inline(always)]
pub(crate) unsafe fn copy(from: &[u8], to: *mut u8) {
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
pub(crate) fn append(text: &mut Vec<u8>, bytes: &[u8]) {
    text.reserve(bytes.len());
    // SAFETY: the room was just reserved, and the copy initialises it.
    unsafe {
        copy(bytes, text.as_mut_ptr().add(text.len()));
        text.set_len(text.len() + bytes.len());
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
