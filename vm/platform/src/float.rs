//! The C library's functions on floats that `std` lacks.

// SAFETY: these are C's signatures, and a reference is a valid pointer.
unsafe extern "C" {
    /// `x * 2^exponent`, rounded once.
    pub safe fn ldexp(x: f64, exponent: i32) -> f64;
    /// The fraction of `x`, in `0.5..1.0`; stores its exponent.
    pub safe fn frexp(x: f64, exponent: &mut i32) -> f64;
}
