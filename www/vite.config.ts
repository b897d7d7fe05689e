import { defineConfig } from "vite";
import { offlineFiles } from "./build/offline.ts";
import { splitModule } from "./build/split.ts";

export default defineConfig({
  root: "..",
  // Relative addresses, so that the site works from any sub-path.
  base: "./",
  plugins: [splitModule(), offlineFiles()],
  publicDir: false,
  cacheDir: "www/node_modules/.vite",
  // The Content-Security-Policy allows nothing inline.
  build: {
    assetsInlineLimit: 0,
    modulePreload: false,
    target: "es2022",
    chunkSizeWarningLimit: 600,
    rolldownOptions: { checks: { pluginTimings: false } },
  },
  worker: { format: "es" },
});
