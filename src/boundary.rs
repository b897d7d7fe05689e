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
        }
    }
}
