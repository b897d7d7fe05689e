import { readFileSync } from "node:fs";
import { initSync } from "./unvirt.js";

export * from "./api.js";

initSync({ module: readFileSync(new URL("unvirt_bg.wasm", import.meta.url)) });
