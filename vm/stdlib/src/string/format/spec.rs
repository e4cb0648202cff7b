//! One conversion specification of `string.format`: its syntax, and how it lays out text and integers.

const MAX_OCTAL_DIGITS: usize = u64::BITS.div_ceil(3) as usize;

/// Flags, width and precision, as in C.
#[derive(Clone, Copy, Default)]
pub(super) struct Spec {
    pub left: bool,
    pub plus: bool,
    pub space: bool,
    pub alternate: bool,
    pub zeros: bool,
    pub width: usize,
    pub precision: Option<usize>,
}

impl Spec {
    /// Reads what stands between `%` and the conversion letter. `allowed` lists the flags that the
    /// conversion takes, after a `.` if it takes a precision.
    pub(super) fn parse(mut text: &[u8], allowed: &[u8]) -> Option<Self> {
        let mut spec = Self::default();
        while let [flag @ (b'-' | b'+' | b' ' | b'#' | b'0'), rest @ ..] = text {
            allowed.iter().find(|&allowed| allowed == flag)?;
            *match flag {
                b'-' => &mut spec.left,
                b'+' => &mut spec.plus,
                b' ' => &mut spec.space,
                b'#' => &mut spec.alternate,
                _ => &mut spec.zeros,
            } = true;
            text = rest;
        }
        (spec.width, text) = two_digits(text);
        if let ([b'.', rest @ ..], [b'.', ..]) = (text, allowed) {
            let (precision, rest) = two_digits(rest);
            (spec.precision, text) = (Some(precision), rest);
        }
        text.is_empty().then_some(spec)
    }

    pub(super) fn write_text(&self, text: &[u8], out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&text[..text.len().min(self.precision.unwrap_or(usize::MAX))]);
        self.pad(start, None, out);
    }

    /// Writes one of `d i u o x X`.
    pub(super) fn write_int(&self, int: i64, conversion: u8, out: &mut Vec<u8>) {
        let start = out.len();
        let (mut decimal, mut binary) = (itoa::Buffer::new(), [0; MAX_OCTAL_DIGITS]);
        let mut digits = match conversion {
            b'd' | b'i' => {
                self.write_sign(int < 0, out);
                decimal.format(int.unsigned_abs()).as_bytes()
            }
            b'u' => decimal.format(int as u64).as_bytes(),
            b'o' => power_of_two_digits(int as u64, b"01234567", &mut binary),
            b'x' => power_of_two_digits(int as u64, b"0123456789abcdef", &mut binary),
            _ => power_of_two_digits(int as u64, b"0123456789ABCDEF", &mut binary),
        };
        let mut precision = self.precision.unwrap_or(1);
        if int == 0 {
            digits = &[];
        }
        if self.alternate && conversion == b'o' {
            precision = precision.max(digits.len() + 1);
        } else if self.alternate && int != 0 {
            out.extend_from_slice(&[b'0', conversion]);
        }
        let body = out.len();
        out.resize(body + precision.saturating_sub(digits.len()), b'0');
        out.extend_from_slice(digits);
        self.pad(start, self.precision.is_none().then_some(body), out);
    }

    pub(super) fn write_sign(&self, negative: bool, out: &mut Vec<u8>) {
        match (negative, self.plus, self.space) {
            (true, ..) => out.push(b'-'),
            (_, true, _) => out.push(b'+'),
            (.., true) => out.push(b' '),
            _ => {}
        }
    }

    /// Widens the field that begins at `start`. `digits` is where zeros may go.
    pub(super) fn pad(&self, start: usize, digits: Option<usize>, out: &mut Vec<u8>) {
        let end = out.len();
        if end - start >= self.width {
            return;
        }
        let (at, filler) = match digits {
            _ if self.left => (end, b' '),
            Some(digits) if self.zeros => (digits, b'0'),
            _ => (start, b' '),
        };
        let missing = self.width - (end - start);
        out.resize(end + missing, filler);
        out.copy_within(at..end, at + missing);
        out[at..at + missing].fill(filler);
    }
}

fn two_digits(text: &[u8]) -> (usize, &[u8]) {
    match text {
        [tens @ b'0'..=b'9', ones @ b'0'..=b'9', rest @ ..] => {
            (usize::from((tens - b'0') * 10 + (ones - b'0')), rest)
        }
        [ones @ b'0'..=b'9', rest @ ..] => (usize::from(ones - b'0'), rest),
        _ => (0, text),
    }
}

fn power_of_two_digits<'a, const BASE: usize>(
    mut value: u64,
    alphabet: &[u8; BASE],
    buffer: &'a mut [u8; MAX_OCTAL_DIGITS],
) -> &'a [u8] {
    let mut start = buffer.len();
    while value != 0 {
        start -= 1;
        buffer[start] = alphabet[value as usize % BASE];
        value /= BASE as u64;
    }
    &buffer[start..]
}
