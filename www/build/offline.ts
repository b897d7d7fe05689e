// Adds the service worker to the site, and the list of the files that the page keeps for it.

import { fileURLToPath } from "node:url";
import type { Plugin } from "vite";

export const offlineFiles = (): Plugin => ({
  name: "offline-files",
  apply: "build",
  enforce: "post",
  buildStart() {
    // A service worker answers only for what lies in its own folder.
    const id = fileURLToPath(new URL("../src/offline/worker.ts", import.meta.url));
    this.emitFile({ type: "chunk", id, fileName: "offline.js" });
  },
  generateBundle(_, bundle) {
    const assets = Object.keys(bundle).filter((name) => name.startsWith("assets/"));
    this.emitFile({ type: "asset", fileName: "assets.json", source: JSON.stringify(assets) });
  },
});
