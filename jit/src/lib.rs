//! The optimizing tier.

pub mod backend;
