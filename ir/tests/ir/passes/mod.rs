//! One file for each pass. Each rewrite stands beside its nearest case that must not change.

mod choose_registers;
mod distribute;
mod eliminate_conditions;
mod eliminate_loads;
mod eliminate_stores;
mod escape;
mod form_selects;
mod interleave;
mod lower_selects;
mod merge_guards;
mod peel;
mod predicate;
mod reduce_division;
mod reduce_strength;
mod rotate;
mod sink_copies;
mod split_through_phi;
mod thin_polls;
mod thread_branches;
mod unroll;
mod vectorize;
mod version;
