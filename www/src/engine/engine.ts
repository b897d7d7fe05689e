// The page's handle on the analysis worker.

import moduleUrl from "../../wasm/unvirt_bg.wasm?url";
import { Remote } from "./remote";
import type { Progress, Source } from "./types";
import type { EngineMethods } from "./worker";

const worker = new Remote<EngineMethods, Progress>(
  () => new Worker(new URL("./worker.ts", import.meta.url), { type: "module", name: "analysis" }),
);

let openSource: Source | undefined;

// Compiled once, so that replacing a worker costs neither a download nor a compile.
const started = fetch(moduleUrl)
  .then((response) => (response.ok ? response.arrayBuffer() : Promise.reject(new Error(`HTTP ${response.status}`))))
  .then((bytes) => WebAssembly.compile(bytes))
  .then(
    (module) => {
      worker.onStart = () => {
        // Should these fail, so does the call that follows, and that one is reported.
        worker.call("start", module).catch(() => {});
        if (openSource) worker.call("open", openSource).catch(() => {});
      };
    },
    (cause) => Promise.reject(new Error(`the WebAssembly module could not be loaded: ${cause}`)),
  );

const call: typeof worker.call = async (method, ...parameters): Promise<never> => {
  await started;
  return (await worker.call(method, ...parameters)) as never;
};

export const engine = {
  call,
  async open(source: Source) {
    const info = await call("open", source);
    openSource = source;
    return info;
  },
  /** Rejects every call under way with `Cancelled`. */
  cancel: () => worker.stop(),
  onProgress(listener: (progress: Progress) => void) {
    worker.onEvent = listener;
  },
};
