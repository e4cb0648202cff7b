//! Tests of the IR, written in its text form. `UPDATE_EXPECT=1 cargo test` rewrites the snapshots.

mod builder;
mod generator;
mod peepholes;
mod properties;
mod schedule;
mod support;
mod text;
