// The only place that calls the wasm module.

import init, { type InitOutput, type Lift, type Process, Program, parsePasted, simplify } from "../../wasm/unvirt";
import { announce, serve } from "./remote";
import type { Language, Notes, Options, Progress, Source } from "./types";

/** Milliseconds between reports of progress. */
const PROGRESS_INTERVAL = 80;

let primary: InitOutput | undefined;
let program: Program | undefined;
let latest: { options: string; lift: Lift } | undefined;
let running: Process | undefined;

function load(source: Source) {
  if ("link" in source) return Program.fromLink(source.link);
  const { name, bytes, raw, files = [] } = source;
  const opened = raw ? Program.raw(name, bytes, raw.base, raw.bits) : Program.open(name, bytes);
  for (const file of files) opened.addFile(file.name, file.bytes);
  return opened;
}

function loaded() {
  if (!program) throw new Error("no file is open");
  return program;
}

function started() {
  if (!running) throw new Error("the program is not running");
  return running;
}

let announced = { phase: "", time: 0 };

function onProgress(progress: Progress) {
  if (progress.phase === announced.phase && performance.now() - announced.time < PROGRESS_INTERVAL) return;
  announced = { phase: progress.phase, time: performance.now() };
  announce(progress);
}

function liftAfresh(options: Options) {
  loaded().unpack(onProgress);
  const lift = loaded().lift(options, onProgress);
  latest?.lift.free();
  latest = { options: JSON.stringify(options), lift };
  return lift;
}

/** A worker that replaced another lifts again, which gives the same result. */
const liftOf = (options: Options) => (latest?.options === JSON.stringify(options) ? latest.lift : liftAfresh(options));

const methods = {
  async start(module: WebAssembly.Module) {
    primary = await init({ module_or_path: module });
  },
  /** The second part of the module fills in the first one's table of functions. */
  async addRest(module: WebAssembly.Module) {
    await WebAssembly.instantiate(module, { primary: { ...primary } });
  },
  /** The browser compiles each function when it first runs, so one lift ahead of time speeds up the user's first. */
  warmUp(source: Source, options: Options) {
    const example = load(source);
    const lift = example.lift(options);
    example.scan();
    lift.result();
    lift.anchors();
    lift.annotate({});
    lift.free();
    example.free();
  },
  /** Says what a source is, and leaves the open program as it is. */
  inspect(source: Source) {
    const inspected = load(source);
    const info = inspected.info();
    inspected.free();
    return info;
  },
  open(source: Source) {
    const opened = load(source);
    program?.free();
    latest?.lift.free();
    [program, latest] = [opened, undefined];
    return opened.info();
  },
  functions: () => ({
    unpacking: loaded().unpack(onProgress),
    candidates: loaded().scan(),
    named: loaded().functions(),
    unnamed: loaded().unnamedFunctions(),
  }),
  resolve: (text: string) => loaded().resolve(text),
  lift(options: Options) {
    const started = performance.now();
    const lift = liftAfresh(options);
    const milliseconds = performance.now() - started;
    return { result: lift.result(), native: lift.nativeBlocks(), anchors: lift.anchors(), milliseconds };
  },
  annotate: (options: Options, notes: Notes) => liftOf(options).annotate(notes),
  emit: (options: Options, language: Language, notes: Notes) => liftOf(options).emit(language, notes),
  run: (options: Options, values: string[]) => liftOf(options).run(values),
  link: (options: Options, notes: Notes) => liftOf(options).link(notes),
  shortLink: (options: Options, notes: Notes) => loaded().shortLink(options, notes),
  projectFile: (options: Options, notes: Notes) => loaded().projectFile(options, notes),
  unpackedFile: () => loaded().unpackedFile(),
  patch: (options: Options, notes: Partial<Notes>) => loaded().patch(options, notes),
  startProgram(argv: string[]) {
    running = loaded().start(argv);
  },
  solve: (argv: string[], text: string) => loaded().solve(argv, text),
  reach: (options: Options, block: number) => loaded().reach(options, block),
  giveInput: (bytes: Uint8Array) => started().write(bytes),
  resume: (steps: number) => started().resume(steps),
  parsePasted,
  simplify,
};

export type EngineMethods = typeof methods;

serve(methods);
