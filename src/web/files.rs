//! Files made from the open one: unpacked, and patched.

use super::{OnProgress, Program, Result, from_js, options_from_js, to_js};
use crate::{Image, LOADER_STEPS, Unpacked};
use serde_json::json;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
impl Program {
    /// Runs the loader of a file that looks packed. Scans and lifts then see what it left. They do this themselves
    /// if need be, but with no word of its progress.
    #[wasm_bindgen(unchecked_return_type = "Unpacking | null")]
    pub fn unpack(&self, on_progress: Option<OnProgress>) -> Result<JsValue> {
        let protector = crate::protector(self.shipped_image()?);
        to_js(self.unpacked(on_progress.as_ref()).map(|Unpacked { stop, imports, steps, was_packed, .. }| {
            json!({ "protector": protector, "wasPacked": was_packed, "stop": stop, "imports": imports, "steps": steps })
        }))
    }

    /// The file as its loader left it.
    #[wasm_bindgen(js_name = unpackedFile)]
    pub fn unpacked_file(&self) -> Result<Vec<u8>> {
        Ok(self.unpacked(None).ok_or_else(|| JsError::new("the file is not packed"))?.file.clone())
    }

    /// The file with one function replaced by its recovered code, named as the notes have it. A function that is
    /// partial or fails its check is an error.
    pub fn patch(
        &self,
        #[wasm_bindgen(unchecked_param_type = "Options")] options: JsValue,
        #[wasm_bindgen(unchecked_optional_param_type = "Partial<Notes>")] notes: JsValue,
    ) -> Result<Vec<u8>> {
        let patcher = crate::Patcher::new(self.whole_image()?)?;
        let mut replacement = patcher.prepare(&options_from_js(options)?, &mut |_| {})?;
        replacement.rename(&from_js(notes)?);
        let patched = patcher.finish(vec![replacement])?;
        match patched.functions.iter().find_map(|function| function.left_because.as_ref()) {
            Some(cause) => Err(JsError::new(&format!("the function cannot be patched: {cause}"))),
            None => Ok(patched.file),
        }
    }

    fn unpacked(&self, on_progress: Option<&OnProgress>) -> Option<&Unpacked> {
        let mut tell = |steps| OnProgress::tell(on_progress, json!({ "phase": "unpack", "steps": steps, "blocks": 0 }));
        let packed = || self.image.as_ref().ok().filter(|image| crate::is_packed(image));
        self.unpacked.get_or_init(|| crate::unpack(packed()?, LOADER_STEPS, &mut tell).ok()).as_ref()
    }

    /// The image to scan and lift.
    pub(super) fn image(&self) -> Result<&Image> {
        self.unpacked(None).map_or_else(|| self.shipped_image(), |unpacked| Ok(&unpacked.image))
    }
}
