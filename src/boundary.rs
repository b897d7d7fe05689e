//! Where the code to be lifted meets the world: how it is entered, what it is given, and what it gives back.

use crate::ir::{Parameter, Scalar};
use crate::types::{Place, Signature};

pub struct Boundary {
    pub name: String,
    /// The first instruction.
    pub address: u64,
    pub inputs: Vec<Input>,
    pub result: Option<Scalar>,
    /// The result and the one after it, if two registers are given back.
    pub pair: Option<[Scalar; 2]>,
    /// With none, the inputs are only the places where arguments could be.
    pub declared: Option<Signature>,
    /// It ends where it goes back into its parent's code, and not with a return.
    pub region: Option<Region>,
}

pub struct Region {
    /// Where the parent's code is.
    pub native: std::ops::Range<u64>,
    /// The only exit, if the user gave one.
    pub until: Option<u64>,
}

/// What a region has changed at one of its exits.
#[derive(Clone, Default)]
pub struct Leaving {
    /// How far the stack pointer is above where it started, and whether paths disagree on that.
    pub risen: i64,
    pub is_uneven: bool,
    /// By their numbers.
    pub registers: std::collections::BTreeSet<u8>,
    /// Of the stack, by their offsets from where the stack pointer started.
    pub words: std::collections::BTreeSet<i64>,
}

pub struct Input {
    pub parameter: Parameter,
    pub place: Place,
    /// The value that the user gave it.
    pub fixed: Option<u64>,
}

impl Boundary {
    /// A function with this signature, and no argument fixed.
    pub fn declared(signature: Signature, address: u64) -> Boundary {
        let places = signature.parameters().into_iter().zip(signature.places());
        let inputs = places.map(|(parameter, place)| Input { parameter, place, fixed: None }).collect();
        Boundary {
            name: signature.name.clone(),
            address,
            inputs,
            result: signature.result(),
            pair: signature.pair,
            declared: Some(signature),
            region: None,
        }
    }
}
