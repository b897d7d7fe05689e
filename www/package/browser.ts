import init from "./unvirt.js";

export * from "./api.js";

await init();
