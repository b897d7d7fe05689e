import catalogue from "../examples/examples.json";
import type { FileSource } from "./engine/types";

const urls = import.meta.glob<string>("../examples/*.bin", { query: "?url", import: "default", eager: true });

export const examples = catalogue.map(({ id, title, description, at, signature }) => ({
  id,
  title,
  description,
  /** One with no function named opens as a dropped file does. */
  options: { at: at ?? "", signature: signature ?? null },
  async source(): Promise<FileSource> {
    const response = await fetch(urls[`../examples/${id}.bin`] ?? "");
    if (!response.ok) throw new Error(`the example could not be loaded (HTTP ${response.status})`);
    return { name: `${id}.bin`, bytes: new Uint8Array(await response.arrayBuffer()) };
  },
}));

export type Example = (typeof examples)[number];
