//! The JavaScript boundary: plain data in and out, over the calls that the command makes. Types are in `web.d.ts`.

mod console;
mod files;
mod notes;

use crate::hex::Hex;
use crate::ir::Printer;
use crate::share::{Contents, Raw, typed};
use crate::{Argument, Image, Lifted, Options, Project};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::cell::OnceCell;
use std::collections::BTreeMap;
use wasm_bindgen::prelude::*;

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = include_str!("web.d.ts");

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "(progress: Progress) => void")]
    pub type OnProgress;

    #[wasm_bindgen(method, js_name = call)]
    fn call(callback: &OnProgress, this: JsValue, progress: JsValue);
}

impl OnProgress {
    fn tell(callback: Option<&OnProgress>, progress: impl Serialize) {
        if let (Some(callback), Ok(progress)) = (callback, to_js(progress)) {
            callback.call(JsValue::NULL, progress);
        }
    }
}

type Result<T> = std::result::Result<T, JsError>;

fn to_js(value: impl Serialize) -> Result<JsValue> {
    Ok(value.serialize(&serde_wasm_bindgen::Serializer::json_compatible())?)
}

fn from_js<T: DeserializeOwned + Default>(value: JsValue) -> Result<T> {
    Ok(serde_wasm_bindgen::from_value::<Option<T>>(value)?.unwrap_or_default())
}

/// Stored options may have fields of a later build, but in a call an unknown field is a slip.
fn options_from_js(value: JsValue) -> Result<Options> {
    fn unknown<'a>(given: &'a Value, known: &Value) -> Option<&'a String> {
        // Options that are unset may be left out of `known`.
        let is_unset =
            |field: &Value| field.is_null() || *field == json!(false) || *field == json!([]) || *field == json!({});
        let mut fields = given.as_object()?.iter().filter(|(_, field)| !is_unset(field));
        fields.find_map(|(name, field)| known.get(name).map_or(Some(name), |known| unknown(field, known)))
    }
    let (options, given): (Options, Value) = (from_js(value.clone())?, from_js(value)?);
    unknown(&given, &json!(options)).map_or(Ok(options), |name| Err(JsError::new(&format!("unknown option {name:?}"))))
}

/// A loaded binary, project file or link.
#[wasm_bindgen]
pub struct Program {
    project: Project,
    /// A short link has none.
    image: std::result::Result<Image, crate::Error>,
    /// Set when it is first needed.
    unpacked: OnceCell<Option<crate::Unpacked>>,
    /// What the program can open.
    files: BTreeMap<String, Vec<u8>>,
}

#[wasm_bindgen]
impl Program {
    /// Loads a PE, ELF or Mach-O file, or a project file.
    pub fn open(name: &str, bytes: Vec<u8>) -> Result<Program> {
        Program::load(Project::parse(&bytes).unwrap_or_else(|| Ok(Project::new(name, bytes, Default::default())))?)
    }

    /// Loads bare code at a hexadecimal address. `bits` is 32 or 64.
    pub fn raw(name: &str, bytes: Vec<u8>, base: String, bits: u8) -> Result<Program> {
        let mut project = Project::new(name, bytes, Default::default());
        project.file.raw = Some(Raw { base, bits });
        Program::load(project)
    }

    /// Opens a link, or its fragment.
    #[wasm_bindgen(js_name = fromLink)]
    pub fn from_link(link: &str) -> Result<Program> {
        Program::load(Project::from_link(link)?)
    }

    fn load(project: Project) -> Result<Program> {
        match project.image() {
            Err(error) if project.contents != Contents::Absent => Err(error.into()),
            image => Ok(Program { image, unpacked: OnceCell::new(), files: project.options.files.clone(), project }),
        }
    }

    fn shipped_image(&self) -> Result<&Image> {
        Ok(self.image.as_ref()?)
    }

    fn whole_image(&self) -> Result<&Image> {
        match self.project.contents {
            Contents::Excerpt(_) => Err(JsError::new("the link holds only part of the file: open the original file")),
            _ => self.shipped_image(),
        }
    }

    /// What was loaded, with the options and notes of a link or project file.
    #[wasm_bindgen(unchecked_return_type = "ProgramInfo")]
    pub fn info(&self) -> Result<JsValue> {
        let Project { file, options, notes, contents } = &self.project;
        let holds = match contents {
            Contents::Absent => "nothing",
            Contents::Excerpt(_) => "excerpt",
            Contents::Whole(_) => "file",
        };
        let image = self.image.as_ref().ok().map(|image| {
            json!({ "format": image.format().to_string(), "bits": image.bits(), "entry": image.entry().map(Hex) })
        });
        to_js(json!({ "file": file, "holds": holds, "image": image, "options": options, "notes": notes }))
    }

    /// The functions that the file names, by address.
    #[wasm_bindgen(unchecked_return_type = "NamedFunction[]")]
    pub fn functions(&self) -> Result<JsValue> {
        let functions = self.image()?.functions().map(|it| json!({ "name": it.name, "address": Hex(it.address) }));
        to_js(functions.collect::<Vec<_>>())
    }

    /// Where the functions start that the file does not name.
    #[wasm_bindgen(js_name = unnamedFunctions, unchecked_return_type = "Hex[]")]
    pub fn unnamed_functions(&self) -> Result<JsValue> {
        to_js(self.image()?.unnamed_functions().into_iter().map(Hex).collect::<Vec<_>>())
    }

    /// The likely protected functions, most likely first.
    #[wasm_bindgen(unchecked_return_type = "Candidate[]")]
    pub fn scan(&self) -> Result<JsValue> {
        to_js(crate::scan(self.image()?))
    }

    /// The address that a symbol or a hexadecimal number stands for.
    pub fn resolve(&self, text: &str) -> Result<String> {
        Ok(format!("{:#x}", self.image()?.resolve(text)?))
    }

    /// Recovers a function. One that stops early is a partial result, not an exception.
    pub fn lift(
        &self,
        #[wasm_bindgen(unchecked_param_type = "Options")] options: JsValue,
        on_progress: Option<OnProgress>,
    ) -> Result<Lift> {
        let project = self.with_files(self.with(options, JsValue::UNDEFINED)?);
        let image = match &project.options {
            Options { program: true, .. } => self.whole_image()?,
            Options { no_startup: true, .. } => self.shipped_image()?,
            _ => self.image()?,
        };
        let mut tell = |progress| OnProgress::tell(on_progress.as_ref(), progress);
        let lifted = crate::lift_with_progress(image, &project.options, &mut tell)?;
        Ok(Lift { lifted, project, linked: OnceCell::new() })
    }

    /// The fragment of a link that names the file by its hash and holds none of it.
    #[wasm_bindgen(js_name = shortLink)]
    pub fn short_link(
        &self,
        #[wasm_bindgen(unchecked_param_type = "Options")] options: JsValue,
        #[wasm_bindgen(unchecked_optional_param_type = "Partial<Notes>")] notes: JsValue,
    ) -> Result<String> {
        let mut project = Project { contents: Contents::Absent, ..self.with(options, notes)? };
        project.options.files.clear();
        Ok(project.to_link()?)
    }

    /// The text of a project file, which holds every byte that this program has.
    #[wasm_bindgen(js_name = projectFile)]
    pub fn project_file(
        &self,
        #[wasm_bindgen(unchecked_param_type = "Options")] options: JsValue,
        #[wasm_bindgen(unchecked_optional_param_type = "Partial<Notes>")] notes: JsValue,
    ) -> Result<String> {
        Ok(self.with_files(self.with(options, notes)?).to_file())
    }

    fn with_files(&self, mut project: Project) -> Project {
        project.options.files.extend(self.files.clone());
        project.options.file_name = Some(project.file.name.clone());
        project
    }

    fn with(&self, options: JsValue, notes: JsValue) -> Result<Project> {
        Ok(Project { options: options_from_js(options)?, notes: from_js(notes)?, ..self.project.clone() })
    }
}

/// A recovered function.
#[wasm_bindgen]
pub struct Lift {
    lifted: Lifted,
    project: Project,
    /// The bytes that a link needs. Finding them takes another lift, so it is done once, when asked.
    linked: OnceCell<Contents>,
}

#[wasm_bindgen]
impl Lift {
    /// The function and its report, as `--emit json` gives them.
    #[wasm_bindgen(unchecked_return_type = "LiftResult")]
    pub fn result(&self) -> Result<JsValue> {
        to_js(self.lifted.document())
    }

    /// The text that the command prints for the same `--emit`, with the notes in it.
    pub fn emit(
        &self,
        #[wasm_bindgen(unchecked_param_type = "Language")] language: &str,
        #[wasm_bindgen(unchecked_optional_param_type = "Partial<Notes>")] notes: JsValue,
    ) -> Result<String> {
        let annotated = self.lifted.annotate(&from_js(notes)?);
        Ok(match language {
            "ir" => annotated.to_ir(),
            "c" => annotated.to_c(),
            "llvm" => annotated.to_llvm(false),
            "dot" => annotated.to_dot(),
            "json" => annotated.to_json(),
            _ => return Err(JsError::new(&format!("cannot emit {language:?}: expected ir, c, llvm, dot or json"))),
        })
    }

    /// The C, with the parts of it that stand for each value and block of the IR.
    #[wasm_bindgen(js_name = mappedC, unchecked_return_type = "MappedText")]
    pub fn mapped_c(&self) -> Result<JsValue> {
        let (c, printer) = (self.lifted.c_with_spans(), Printer::new(self.lifted.function()));
        let is_in_first = |range: &std::ops::Range<usize>| c.functions[0].contains(&range.start);
        let values = c.values.iter().filter(|(range, _)| is_in_first(range));
        let values = values.map(|(range, value)| (range.start, range.end, printer.operand(*value)));
        let blocks = c.blocks.iter().filter(|(range, _)| is_in_first(range));
        let blocks = blocks.map(|(range, block)| (range.start, range.end, format!("b{}", block.0)));
        to_js(json!({ "text": c.text, "values": values.collect::<Vec<_>>(), "blocks": blocks.collect::<Vec<_>>() }))
    }

    /// The x86 code that lifting went through, the entry's block first.
    #[wasm_bindgen(js_name = nativeBlocks, unchecked_return_type = "NativeBlock[]")]
    pub fn native_blocks(&self) -> Result<JsValue> {
        to_js(self.lifted.native_blocks())
    }

    /// Runs the original and the recovered function. Each value is a number, `"text"`, or bytes such as `[01 ff]`.
    #[wasm_bindgen(unchecked_return_type = "Runs")]
    pub fn run(&self, values: Vec<String>) -> Result<JsValue> {
        let arguments = typed::arguments(&self.lifted, &values)?;
        let mut runs = json!(self.lifted.run(&arguments)?);
        let buffers = (0..arguments.len()).filter(|&index| matches!(arguments[index], Argument::Buffer(_)));
        runs["bufferParameters"] = buffers.collect();
        to_js(runs)
    }

    /// The fragment of a link that holds the bytes that were read, so that its receiver needs no file.
    pub fn link(
        &self,
        #[wasm_bindgen(unchecked_optional_param_type = "Partial<Notes>")] notes: JsValue,
    ) -> Result<String> {
        let contents = match (self.linked.get(), &self.project.contents) {
            // A whole program is run from its start, which takes all of it.
            (None, Contents::Whole(_)) if !self.project.options.program => {
                Contents::Excerpt(self.lifted.excerpt(&self.project.options)?.into())
            }
            (linked, own) => linked.unwrap_or(own).clone(),
        };
        let contents = self.linked.get_or_init(|| contents).clone();
        let mut project = Project { notes: self.lifted.anchor(from_js(notes)?), contents, ..self.project.clone() };
        if !project.options.program {
            project.options.files.clear();
        }
        Ok(project.to_link()?)
    }
}

/// Reads hex, `\x` escapes, an array, `db` lines, a hex dump, a disassembler's listing, or base64.
#[wasm_bindgen(js_name = parsePasted, unchecked_return_type = "Pasted")]
pub fn parse_pasted(text: &str) -> Result<JsValue> {
    /// Crosses as a `Uint8Array`.
    struct Bytes(Vec<u8>);
    impl Serialize for Bytes {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
            serializer.serialize_bytes(&self.0)
        }
    }
    #[derive(Serialize)]
    struct Pasted {
        bytes: Bytes,
        address: Option<Hex>,
        bits: Option<u8>,
        notation: &'static str,
    }
    let crate::Pasted { bytes, address, bits, notation } = crate::parse_pasted(text)?;
    let pasted = Pasted { bytes: Bytes(bytes), address: address.map(Hex), bits, notation };
    Ok(pasted.serialize(&serde_wasm_bindgen::Serializer::json_compatible().serialize_bytes_as_arrays(false))?)
}

/// Simplifies C-style expressions, one a line, at a width of 1 to 64 bits.
#[wasm_bindgen(unchecked_return_type = "Simplified[]")]
pub fn simplify(text: &str, width: u8) -> Result<JsValue> {
    let lines = crate::simplify_lines(text, width).map(|line| match line {
        Ok(expression) => json!({ "expression": expression }),
        Err(error) => json!({ "error": error.to_string() }),
    });
    to_js(lines.collect::<Vec<_>>())
}
