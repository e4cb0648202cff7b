//! What the collector needs from the system.

pub(crate) use moontide_platform::allocator::trim as trim_allocator;
