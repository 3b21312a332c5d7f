//! The product's own `decide`, driven through a model of all that surrounds it: an API server, leaders with stale
//! caches, pods, a state backend, Git and a clock. Nothing here does I/O, so a seed gives the same history every time.
//!
//! `make simulate` runs it optimised, through main.rs.

// The model.
mod api;
mod cluster;
mod effects;
mod engine;
mod errands;
mod fleet;
mod git;
mod leader;
mod people;
mod platform;
mod runner;
mod scheduler;

// What must hold.
mod day_two;
mod ending;
mod isolation;
mod witness;

// The tests.
#[cfg(test)]
mod day_two_stories;
mod events;
pub mod histories;
mod random;
#[cfg(test)]
mod stories;
#[cfg(test)]
mod succession_stories;
