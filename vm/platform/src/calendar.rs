//! Dates, by the C library's rules and in its time zone.

use std::mem;

/// A date in its parts. Its zone's name is null, or was set by the C library, which keeps it alive.
pub struct Date(libc::tm);

impl Date {
    fn zeroed() -> Self {
        // SAFETY: `tm` holds integers and a pointer that may be null.
        Self(unsafe { mem::zeroed() })
    }

    pub fn parts(&self) -> &libc::tm {
        &self.0
    }

    /// `None` if the year does not fit.
    pub fn at(time: i64, utc: bool) -> Option<Self> {
        let mut date = Self::zeroed();
        let split = if utc { libc::gmtime_r } else { libc::localtime_r };
        // SAFETY: both pointers are valid for the call, which keeps neither.
        let result = unsafe { split(&time, &mut date.0) };
        (!result.is_null()).then_some(date)
    }

    /// Reads the parts from the year down to the second, counted as in C, as local time. Gives the
    /// date with each part brought into its range, and its time if it has one.
    pub fn normalize(parts: [i32; 6], is_summer: Option<bool>) -> (Self, Option<i64>) {
        let Self(mut tm) = Self::zeroed();
        [tm.tm_year, tm.tm_mon, tm.tm_mday, tm.tm_hour, tm.tm_min, tm.tm_sec] = parts;
        tm.tm_isdst = is_summer.map_or(-1, i32::from);
        // SAFETY: the pointer is valid for the call, and any values of the parts are allowed.
        let time = unsafe { libc::mktime(&mut tm) };
        (Self(tm), (time != -1).then_some(time))
    }

    /// Writes one conversion into `text`, and gives what it wrote.
    pub fn format<'a>(&self, Conversion(format): Conversion, text: &'a mut [u8; 128]) -> &'a [u8] {
        // SAFETY: `format` is a conversion that C defines and ends in a zero, the length given is
        // that of `text`, and the zone's name is valid by this type's invariant.
        let length =
            unsafe { libc::strftime(text.as_mut_ptr().cast(), text.len(), format.as_ptr().cast(), &self.0) };
        &text[..length]
    }
}

/// One of the conversions that C99 defines for `strftime`, as a C string.
pub struct Conversion([u8; 4]);

impl Conversion {
    /// The conversion that `text` starts with, after a `%`, and the rest.
    pub fn split(text: &[u8]) -> Option<(Self, &[u8])> {
        match *text {
            [b'E', letter, ref rest @ ..] if b"CXYcxy".contains(&letter) => {
                Some((Self([b'%', b'E', letter, 0]), rest))
            }
            [b'O', letter, ref rest @ ..] if b"HIMSUVWdemuwy".contains(&letter) => {
                Some((Self([b'%', b'O', letter, 0]), rest))
            }
            [letter, ref rest @ ..] if b"%ABCDFGHIMRSTUVWXYZabcdeghjmnprtuwxyz".contains(&letter) => {
                Some((Self([b'%', letter, 0, 0]), rest))
            }
            _ => None,
        }
    }
}
