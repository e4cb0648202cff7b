//! The xoshiro256** generator of Blackman and Vigna, seeded and projected so that it gives the
//! sequences of PUC Lua 5.4.

#[derive(Clone, Copy)]
pub struct Generator {
    state: [u64; 4],
}

impl Default for Generator {
    fn default() -> Self {
        Self::new(0, 0)
    }
}

impl Generator {
    pub fn new(first: u64, second: u64) -> Self {
        // The constant keeps the state from being zero, and the discarded draws spread the seed.
        let mut generator = Self { state: [first, 0xff, second, 0] };
        for _ in 0..16 {
            generator.bits();
        }
        generator
    }

    #[inline]
    pub fn bits(&mut self) -> u64 {
        let [a, b, c, d] = self.state;
        let (c, d) = (c ^ a, d ^ b);
        self.state = [a ^ d, b ^ c, c ^ b << 17, d.rotate_left(45)];
        b.wrapping_mul(5).rotate_left(7).wrapping_mul(9)
    }

    /// A float in `0.0..1.0`.
    #[inline]
    pub fn float(&mut self) -> f64 {
        (self.bits() >> 11) as i64 as f64 / (1u64 << 53) as f64
    }

    /// An integer in `0..=max`, without bias.
    #[inline]
    pub fn up_to(&mut self, max: u64) -> u64 {
        let mask = u64::MAX.unbounded_shr(max.leading_zeros());
        loop {
            let candidate = self.bits() & mask;
            if candidate <= max {
                return candidate;
            }
        }
    }
}
