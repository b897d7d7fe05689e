//! Names and comments across the JavaScript boundary.

use super::{Lift, Result, from_js, to_js};
use crate::notes::Listing;
use crate::{Notes, Unplaced};
use serde::Serialize;
use std::collections::BTreeMap;
use wasm_bindgen::prelude::*;

#[derive(Serialize)]
struct Annotated<'a> {
    notes: &'a Notes,
    places: &'a BTreeMap<String, String>,
    unplaced: &'a [Unplaced],
    c: Listing,
    ir: Listing,
    llvm: Listing,
}

#[wasm_bindgen]
impl Lift {
    /// For each key of the result, what lets a note on it be found again in another lift.
    #[wasm_bindgen(unchecked_return_type = "Record<string, Anchor>")]
    pub fn anchors(&self) -> Result<JsValue> {
        to_js(self.lifted.anchors())
    }

    /// Where each note goes, and the C, IR and LLVM with the notes in them, line by line.
    #[wasm_bindgen(unchecked_return_type = "Annotated")]
    pub fn annotate(&self, #[wasm_bindgen(unchecked_param_type = "Partial<Notes>")] notes: JsValue) -> Result<JsValue> {
        let annotated = self.lifted.annotate(&from_js(notes)?);
        to_js(Annotated {
            notes: annotated.notes(),
            places: &annotated.places,
            unplaced: annotated.unplaced(),
            c: with_columns(annotated.c_listing()),
            ir: annotated.ir_listing(),
            llvm: annotated.llvm_listing(false),
        })
    }
}

/// JavaScript counts UTF-16 units where Rust counts bytes.
fn with_columns(mut listing: Listing) -> Listing {
    for line in listing.lines.iter_mut().filter(|line| !line.text.is_ascii()) {
        for at in line.marks.iter_mut().flat_map(|mark| [&mut mark.from, &mut mark.to]) {
            *at = line.text[..*at].encode_utf16().count();
        }
    }
    listing
}
