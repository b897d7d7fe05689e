import { defineConfig } from "vite";

export default defineConfig({
  root: "..",
  // Relative addresses, so that the site works from any sub-path.
  base: "./",
  publicDir: false,
  cacheDir: "www/node_modules/.vite",
  // The Content-Security-Policy allows nothing inline.
  build: { assetsInlineLimit: 0, modulePreload: false, target: "es2022", chunkSizeWarningLimit: 600 },
  worker: { format: "es" },
});
