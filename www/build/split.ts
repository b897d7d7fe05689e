// Splits the wasm module in two: the functions that opening, lifting and sharing the examples runs, and the rest.

import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import type { Plugin } from "vite";
import examples from "../examples/examples.json" with { type: "json" };
import { initSync, Program } from "../wasm/unvirt.js";

/** An instrumented module has this too. It gives the profile's size, and writes it if there is room. */
type Profiled = ReturnType<typeof initSync> & { __write_profile(address: number, room: number): number };

const inWww = (path: string) => fileURLToPath(new URL(`../${path}`, import.meta.url));
const wasmSplit = (...words: string[]) =>
  execFileSync("wasm-split", ["unvirt_bg.wasm", ...words], { cwd: inWww("wasm") });

function show(program: Program, options: Parameters<Program["lift"]>[0]) {
  const lift = program.lift(options, () => {});
  lift.result();
  lift.nativeBlocks();
  lift.anchors();
  const link = lift.link(lift.annotate({}).notes);
  lift.free();
  program.free();
  return link;
}

function useExamples() {
  for (const { id, at, signature } of examples) {
    const program = Program.open(id, readFileSync(inWww(`examples/${id}.bin`)));
    program.info();
    program.unpack(() => {});
    program.functions();
    program.unnamedFunctions();
    const options = { at: at ?? program.scan()[0]?.address ?? "", signature: signature ?? null };
    program.scan();
    program.resolve(options.at);
    const shared = Program.fromLink(show(program, options));
    show(shared, shared.info().options);
  }
}

export const splitModule = (): Plugin => ({
  name: "split-module",
  enforce: "post",
  buildStart() {
    // A new module comes in an empty folder.
    if (existsSync(inWww("wasm/rest.wasm"))) return;
    wasmSplit("--instrument", "-o", "profiled.wasm");
    const wasm = initSync({ module: readFileSync(inWww("wasm/profiled.wasm")) }) as Profiled;
    useExamples();
    const size = wasm.__write_profile(0, 0);
    const address = wasm.__wbindgen_malloc(size, 8);
    wasm.__write_profile(address, size);
    writeFileSync(inWww("wasm/profile"), new Uint8Array(wasm.memory.buffer, address, size));
    wasmSplit("--profile", "profile", "--no-placeholders", "-o1", "first.wasm", "-o2", "rest.wasm");
  },
  generateBundle(_, bundle) {
    // The bindings name the whole module, as a default that the page never uses.
    for (const name of Object.keys(bundle)) if (name.includes("unvirt_bg")) delete bundle[name];
  },
});
