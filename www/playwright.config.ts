import { defineConfig } from "@playwright/test";

const PORT = 8471;
/** The site must work from any sub-path, so that is where it is tested. */
const BASE = "/tools/unvirt/";

export default defineConfig({
  projects: [
    { name: "tests", testDir: "tests", testMatch: "*.spec.ts" },
    { name: "bench", testDir: "bench", testMatch: "*.bench.ts", timeout: 900_000 },
  ],
  workers: 1,
  reporter: "list",
  timeout: 180_000,
  expect: { timeout: 30_000 },
  use: {
    baseURL: `http://localhost:${PORT}${BASE}`,
    viewport: { width: 1440, height: 900 },
    actionTimeout: 30_000,
    launchOptions: { executablePath: process.env.CHROMIUM },
  },
  webServer: { command: `npx vite preview --strictPort --port ${PORT} --base ${BASE}`, port: PORT },
});
