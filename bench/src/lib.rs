//! Measuring and reporting.
