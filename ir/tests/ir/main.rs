//! Tests of the IR, written in its text form. `UPDATE_EXPECT=1 cargo test` rewrites the snapshots.

mod budget;
mod builder;
mod kernels;
mod loops;
mod options;
mod passes;
mod peepholes;
mod properties;
mod random_graphs;
mod random_kernels;
mod schedule;
mod support;
mod text;
