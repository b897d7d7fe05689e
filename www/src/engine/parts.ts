// The two parts of the wasm module. Each is compiled once, so that a new worker costs neither a download nor a compile.

import firstUrl from "../../wasm/first.wasm?url";
import restUrl from "../../wasm/rest.wasm?url";

const compile = (url: string) =>
  fetch(url)
    .then((response) => (response.ok ? response.arrayBuffer() : Promise.reject(new Error(`HTTP ${response.status}`))))
    .then((bytes) => WebAssembly.compile(bytes))
    .catch((cause) => Promise.reject(new Error(`the WebAssembly module could not be loaded: ${cause}`)));

/** Enough for the examples and their links. It traps where it needs the rest. */
export const first = compile(firstUrl);

export let rest: WebAssembly.Module | undefined;
let coming: Promise<void> | undefined;

/** After a failure, the next call tries again. */
export function fetchRest() {
  coming ??= compile(restUrl).then(
    (module) => {
      rest = module;
    },
    (error) => {
      coming = undefined;
      throw error;
    },
  );
  return coming;
}
