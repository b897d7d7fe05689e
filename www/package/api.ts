// The module's classes, with two additions: bytes may come in any buffer, and a trap is not the end.
//
// A trap, as when the stack or the memory runs out, leaves the module's memory unusable. The module is then started
// afresh, and each object is made again, from what it was first made of, when it is next used.

import type { Language, Notes, Options, Progress } from "./unvirt.js";
import * as wasm from "./unvirt.js";

export type * from "./unvirt.js";

type Bytes = ArrayBufferLike | ArrayBufferView;

let restarts = 0;

function guarded<T>(call: () => T): T {
  try {
    return call();
  } catch (error) {
    if (error instanceof WebAssembly.RuntimeError || error instanceof RangeError) {
      (wasm as unknown as { __wbg_reset_state(): void }).__wbg_reset_state();
      restarts++;
    }
    throw error;
  }
}

/** A copy, since the caller may change its buffer before the object has to be made again. */
function copyOf(bytes: Bytes) {
  if (ArrayBuffer.isView(bytes)) return new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength).slice();
  if (typeof bytes !== "object") throw new TypeError("expected bytes, such as a Uint8Array or an ArrayBuffer");
  return new Uint8Array(bytes).slice();
}

class Handle<T extends { free(): void }> {
  #make: () => T;
  #inner: T;
  #madeAfter = restarts;

  constructor(make: () => T) {
    this.#make = make;
    this.#inner = guarded(make);
  }

  protected use<R>(call: (inner: T) => R): R {
    if (this.#madeAfter !== restarts) [this.#inner, this.#madeAfter] = [guarded(this.#make), restarts];
    return guarded(() => call(this.#inner));
  }

  /** Releases its memory before the garbage collector would. */
  free() {
    if (this.#madeAfter === restarts) this.#inner.free();
  }

  [Symbol.dispose]() {
    this.free();
  }
}

/** A loaded binary, project file or link. */
export class Program extends Handle<wasm.Program> {
  #files: Map<string, Uint8Array>;
  #load: () => wasm.Program;

  private constructor(open: () => wasm.Program) {
    const files = new Map<string, Uint8Array>();
    const load = () => {
      const program = open();
      for (const [name, bytes] of files) program.addFile(name, bytes);
      return program;
    };
    super(load);
    [this.#files, this.#load] = [files, load];
  }

  /** Loads a PE, ELF or Mach-O file, or a project file. */
  static open(name: string, bytes: Bytes) {
    const copy = copyOf(bytes);
    return new Program(() => wasm.Program.open(name, copy));
  }

  /** Loads bare code at a hexadecimal address. `bits` is 32 or 64. */
  static raw(name: string, bytes: Bytes, base: string, bits: number) {
    const copy = copyOf(bytes);
    return new Program(() => wasm.Program.raw(name, copy, base, bits));
  }

  /** Opens a link, or its fragment. */
  static fromLink(link: string) {
    return new Program(() => wasm.Program.fromLink(link));
  }

  info = () => this.use((it) => it.info());
  functions = () => this.use((it) => it.functions());
  unnamedFunctions = () => this.use((it) => it.unnamedFunctions());
  solve = (argv: string[], text: string) => this.use((it) => it.solve(argv, text));
  reach = (options: Options, block: number) => this.use((it) => it.reach(options, block));
  scan = () => this.use((it) => it.scan());
  resolve = (text: string) => this.use((it) => it.resolve(text));
  shortLink = (options: Options, notes?: Partial<Notes>) => this.use((it) => it.shortLink(options, notes));
  projectFile = (options: Options, notes?: Partial<Notes>) => this.use((it) => it.projectFile(options, notes));

  unpack = (onProgress?: (progress: Progress) => void) => this.use((it) => it.unpack(onProgress));
  unpackedFile = () => this.use((it) => it.unpackedFile());
  patch = (options: Options, notes?: Partial<Notes>) => this.use((it) => it.patch(options, notes));

  /** Gives the program a file that it can open by this name. */
  addFile(name: string, bytes: Bytes) {
    const copy = copyOf(bytes);
    this.use((it) => it.addFile(name, copy));
    this.#files.set(name, copy);
  }

  /** Loads the program into the emulator. A process does not outlast a trap. */
  start = (argv: string[] = []) => this.use((it) => it.start(argv));

  /** Recovers a function. One that stops early is a partial result, not an exception. */
  lift(options: Options, onProgress?: ((progress: Progress) => void) | null) {
    const kept = structuredClone(options);
    let first: wasm.Lift | undefined = this.use((it) => it.lift(options, onProgress ?? undefined));
    return new Lift(() => {
      // By the time of a trap, this program may have been freed.
      const lift = first ?? this.#load().lift(kept);
      first = undefined;
      return lift;
    });
  }
}

/** A recovered function. */
export class Lift extends Handle<wasm.Lift> {
  result = () => this.use((it) => it.result());
  emit = (language: Language, notes?: Partial<Notes>) => this.use((it) => it.emit(language, notes));
  mappedC = () => this.use((it) => it.mappedC());
  nativeBlocks = () => this.use((it) => it.nativeBlocks());
  anchors = () => this.use((it) => it.anchors());
  annotate = (notes: Partial<Notes>) => this.use((it) => it.annotate(notes));
  run = (values: string[]) => this.use((it) => it.run(values));
  link = (notes?: Partial<Notes>) => this.use((it) => it.link(notes));
}

export const parsePasted = (text: string) => guarded(() => wasm.parsePasted(text));
export const simplify = (text: string, width: number) => guarded(() => wasm.simplify(text, width));
