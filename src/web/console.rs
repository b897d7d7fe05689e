//! Running a whole program from JavaScript, a stretch at a time.

use super::{Program, Result, to_js};
use crate::{Channel, Ending, Goal, Invocation, Options, Running};
use serde_json::json;
use wasm_bindgen::prelude::*;

/// A program in the emulator.
#[wasm_bindgen]
pub struct Process {
    running: Running,
}

#[wasm_bindgen]
impl Program {
    /// Gives the program a file that it can open by this name.
    #[wasm_bindgen(js_name = addFile)]
    pub fn add_file(&mut self, name: String, bytes: Vec<u8>) {
        self.files.insert(name, bytes);
    }

    /// Loads the program into the emulator, at a terminal, with these arguments after its name.
    pub fn start(&self, argv: Vec<String>) -> Result<Process> {
        let mut running = Running::start(self.whole_image()?, &self.invocation(argv))?;
        running.keep_input_open();
        running.attach_terminal();
        Ok(Process { running })
    }

    /// Searches for standard input, or an argument given as `?`, on which the program prints `text`.
    #[wasm_bindgen(unchecked_return_type = "Solved")]
    pub fn solve(&self, argv: Vec<String>, text: String) -> Result<JsValue> {
        let file_name = Some(self.project.file.name.clone());
        let options = Options { argv, file_name, files: self.files.clone(), ..Options::default() };
        let goal = Goal { prints: Some(text.into_bytes()), ..Goal::default() };
        self.search(&options, &goal)
    }

    /// Searches for an input on which the whole program, lifted under `options`, enters the block with this number.
    #[wasm_bindgen(unchecked_return_type = "Solved")]
    pub fn reach(
        &self,
        #[wasm_bindgen(unchecked_param_type = "Options")] options: JsValue,
        block: usize,
    ) -> Result<JsValue> {
        let options = Options { program: true, ..self.with_files(self.with(options, JsValue::UNDEFINED)?).options };
        self.search(&options, &Goal { enters: Some(block), ..Goal::default() })
    }

    fn search(&self, options: &Options, goal: &Goal) -> Result<JsValue> {
        let solved = crate::solve(self.whole_image()?, options, goal, &mut |_| {})?;
        to_js(json!({ "answers": solved.answers, "causes": solved.causes, "texts": solved.texts }))
    }

    fn invocation(&self, argv: Vec<String>) -> Invocation {
        let argv = argv.into_iter().map(String::into_bytes).collect();
        Invocation { name: self.project.file.name.clone(), argv, files: self.files.clone(), stdin: Vec::new() }
    }
}

#[wasm_bindgen]
impl Process {
    /// Adds to standard input. No bytes end it.
    pub fn write(&mut self, bytes: &[u8]) {
        self.running.give_input(bytes);
    }

    /// Runs about `steps` more instructions at most, and gives what the program wrote meanwhile.
    #[wasm_bindgen(unchecked_return_type = "Stretch")]
    pub fn resume(&mut self, steps: u32) -> Result<JsValue> {
        let running = &mut self.running;
        let ending = running.resume(running.steps() + u64::from(steps));
        if ending != Ending::OutOfSteps {
            running.flush();
        }
        let state = match ending {
            Ending::OutOfSteps => json!({ "kind": "running" }),
            Ending::WantsInput => json!({ "kind": "wantsInput" }),
            Ending::Exited(status) => json!({ "kind": "exited", "status": status }),
            Ending::Killed { signal, cause } => json!({ "kind": "killed", "signal": signal, "cause": cause }),
            Ending::Failed(cause) => json!({ "kind": "failed", "cause": cause }),
        };
        let piece = |(channel, bytes)| json!({ "isError": matches!(channel, Channel::Error), "bytes": bytes });
        let output: Vec<_> = running.take_output().into_iter().map(piece).collect();
        to_js(
            json!({ "state": state, "output": output, "missingFiles": running.missing_files(), "steps": running.steps() }),
        )
    }
}
