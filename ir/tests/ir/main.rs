//! Tests of the IR, written in its text form. `UPDATE_EXPECT=1 cargo test` rewrites the snapshots.

mod builder;
mod cloning;
mod conditions;
mod escape;
mod generator;
mod memory;
mod peepholes;
mod predicate;
mod properties;
mod schedule;
mod selects;
mod split;
mod support;
mod text;
mod vectors;
