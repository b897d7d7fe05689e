// The page's handles on the workers that run the wasm module. Stopping one leaves the others at work.

import { fetchRest, first, rest } from "./parts";
import { Cancelled, Crashed, Remote } from "./remote";
import type { Progress, Source } from "./types";
import type { EngineMethods } from "./worker";

type Method = keyof EngineMethods;
type Answer<Name extends Method> = Promise<Awaited<ReturnType<EngineMethods[Name]>>>;

export class Engine {
  #worker: Remote<EngineMethods, Progress>;
  #source: Source | undefined;
  #cancels = 0;
  /** Whether the worker began with the whole module, and whether it has been sent all of it by now. */
  #beganWhole = false;
  #isWhole = false;

  constructor(spawn: () => Worker) {
    this.#worker = new Remote(spawn);
  }

  get source() {
    return this.#source;
  }

  async call<Name extends Method>(method: Name, ...parameters: Parameters<EngineMethods[Name]>): Answer<Name> {
    const cancels = this.#cancels;
    const module = await first;
    if (cancels !== this.#cancels) throw new Cancelled();
    this.#worker.onStart = () => {
      [this.#beganWhole, this.#isWhole] = [rest !== undefined, false];
      // Should these fail, so does the call that follows, and that one is reported.
      this.#worker.call("start", module).catch(() => {});
      this.#sendRest();
      if (this.#source) this.#worker.call("open", this.#source).catch(() => {});
    };
    this.#worker.start();
    this.#sendRest();
    const beganWhole = this.#beganWhole;
    try {
      return await this.#worker.call(method, ...parameters);
    } catch (error) {
      if (beganWhole || !(error instanceof Crashed)) throw error;
    }
    await fetchRest();
    if (cancels !== this.#cancels) throw new Cancelled();
    return this.call(method, ...parameters);
  }

  #sendRest() {
    if (!rest || this.#isWhole) return;
    this.#isWhole = true;
    this.#worker.call("addRest", rest).catch(() => {});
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
