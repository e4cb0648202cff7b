//! Sets of bytes: what one position of a pattern accepts.

/// One bit per byte value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ByteSet([u64; 4]);

impl ByteSet {
    pub(super) const EMPTY: Self = Self([0; 4]);
    pub(super) const ALL: Self = Self([u64::MAX; 4]);

    /// The bytes of inclusive ranges, each given as two bytes.
    pub(super) const fn ranges(ranges: &[u8]) -> Self {
        let mut words = [0; 4];
        let mut index = 0;
        while index < ranges.len() {
            let mut byte = ranges[index] as usize;
            while byte <= ranges[index + 1] as usize {
                words[byte / 64] |= 1 << (byte % 64);
                byte += 1;
            }
            index += 2;
        }
        Self(words)
    }

    pub(super) const fn single(byte: u8) -> Self {
        let (word, bit) = (byte / 64, 1 << (byte % 64));
        Self([
            (word == 0) as u64 * bit,
            (word == 1) as u64 * bit,
            (word == 2) as u64 * bit,
            (word == 3) as u64 * bit,
        ])
    }

    /// What `%` followed by `letter` accepts, in the C locale.
    pub(super) fn escape(letter: u8) -> Self {
        let class = match letter.to_ascii_lowercase() {
            b'a' => const { Self::ranges(b"azAZ") },
            b'c' => const { Self::ranges(b"\0\x1f\x7f\x7f") },
            b'd' => const { Self::ranges(b"09") },
            b'g' => const { Self::ranges(b"!~") },
            b'l' => const { Self::ranges(b"az") },
            b'p' => const { Self::ranges(b"!/:@[`{~") },
            b's' => const { Self::ranges(b"\t\r  ") },
            b'u' => const { Self::ranges(b"AZ") },
            b'w' => const { Self::ranges(b"azAZ09") },
            b'x' => const { Self::ranges(b"afAF09") },
            // Gone from the manual since 5.2, but old libraries use it and PUC Lua keeps it.
            b'z' => const { Self::single(0) },
            _ => return Self::single(letter),
        };
        if letter.is_ascii_uppercase() { class.complement() } else { class }
    }

    #[inline(always)]
    pub(super) fn contains(&self, byte: u8) -> bool {
        self.0[usize::from(byte / 64)] >> (byte % 64) & 1 != 0
    }

    pub(super) fn complement(self) -> Self {
        Self(self.0.map(|word| !word))
    }

    pub(super) fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] | other.0[index]))
    }

    pub(super) fn intersection(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] & other.0[index]))
    }

    /// The member of a set of one.
    pub(super) fn only_member(&self) -> Option<u8> {
        let (index, word) = self.0.iter().enumerate().find(|&(_, &word)| word != 0)?;
        let is_alone = word.is_power_of_two() && self.0[index + 1..].iter().all(|&word| word == 0);
        is_alone.then(|| (index * 64) as u8 + word.trailing_zeros() as u8)
    }
}

/// A set, with the quickest way to find the end of a run of its members.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    set: ByteSet,
    scan: Scan,
}

#[derive(Clone, Copy, Debug)]
enum Scan {
    ToEnd,
    Until(u8),
    EachByte,
}

impl Run {
    pub(super) fn new(set: ByteSet) -> Self {
        let scan = match set.complement().only_member() {
            Some(byte) => Scan::Until(byte),
            None if set == ByteSet::ALL => Scan::ToEnd,
            None => Scan::EachByte,
        };
        Self { set, scan }
    }

    /// The first position from `start` on that holds no member, or the end of `subject`.
    #[inline(always)]
    pub(super) fn end(&self, subject: &[u8], start: usize) -> usize {
        let rest = &subject[start..];
        let length = match self.scan {
            Scan::ToEnd => None,
            Scan::Until(byte) => memchr::memchr(byte, rest),
            Scan::EachByte => rest.iter().position(|&byte| !self.set.contains(byte)),
        };
        start + length.unwrap_or(rest.len())
    }
}
