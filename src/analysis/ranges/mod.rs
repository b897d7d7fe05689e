//! What a value can be, given the branches that lead to a place. Such a branch is a *guard*.
//!
//! A function is asked at three stages of its life, and each allows a different way to go through it:
//!
//! - While it is being explored, [`Query`] starts from one value and its path's guards.
//! - As a `Flow`, [`Known`] walks down the dominator tree, and [`phi_facts`] repeats that walk until loops settle.
//! - Once every value has a place, [`Ranges`] tabulates them all, with the signed ranges that C's rules need.
//!
//! All three read a guard as a [`Comparison`], and take the meaning of operations from `Facts`.

mod comparison;
mod guards;
mod interval;
mod known;
mod order;
mod phis;
mod placed;
mod query;

pub use comparison::Comparison;
pub use guards::Guards;
pub use interval::{Bounds, Interval};
pub use known::{Known, Place};
pub use order::decided_by_order;
pub use phis::phi_facts;
pub use placed::{Placed, Ranges, Shape, ValueId};
pub use query::{Inputs, Query};
