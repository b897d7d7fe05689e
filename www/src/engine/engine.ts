// The page's handles on the workers that run the wasm module. Stopping one leaves the others at work.

import moduleUrl from "../../wasm/unvirt_bg.wasm?url";
import { Cancelled, Remote } from "./remote";
import type { Progress, Source } from "./types";
import type { EngineMethods } from "./worker";

// Compiled once, so that a new worker costs neither a download nor a compile.
const compiled = fetch(moduleUrl)
  .then((response) => (response.ok ? response.arrayBuffer() : Promise.reject(new Error(`HTTP ${response.status}`))))
  .then((bytes) => WebAssembly.compile(bytes))
  .catch((cause) => Promise.reject(new Error(`the WebAssembly module could not be loaded: ${cause}`)));

export class Engine {
  #worker: Remote<EngineMethods, Progress>;
  #source: Source | undefined;
  #cancels = 0;

  constructor(spawn: () => Worker) {
    this.#worker = new Remote(spawn);
  }

  get source() {
    return this.#source;
  }

  async call<Name extends keyof EngineMethods>(method: Name, ...parameters: Parameters<EngineMethods[Name]>) {
    const cancels = this.#cancels;
    const module = await compiled;
    if (cancels !== this.#cancels) throw new Cancelled();
    this.#worker.onStart = () => {
      // Should these fail, so does the call that follows, and that one is reported.
      this.#worker.call("start", module).catch(() => {});
      if (this.#source) this.#worker.call("open", this.#source).catch(() => {});
    };
    return this.#worker.call(method, ...parameters);
  }

  async open(source: Source) {
    const info = await this.call("open", source);
    this.#source = source;
    return info;
  }

  /** Rejects every call under way with `Cancelled`. */
  cancel() {
    this.#cancels++;
    this.#worker.stop();
  }

  /** Cancels, and has later calls work on this source. */
  reset(source: Source | undefined) {
    this.cancel();
    this.#source = source;
  }

  onProgress(listener: (progress: Progress) => void) {
    this.#worker.onEvent = listener;
  }
}

/** Lifts the open program. */
export const engine = new Engine(
  () => new Worker(new URL("./worker.ts", import.meta.url), { type: "module", name: "analysis" }),
);

/** Each of these is started when it is first needed. */
export const sideEngine = () =>
  new Engine(() => new Worker(new URL("./worker.ts", import.meta.url), { type: "module", name: "tool" }));
