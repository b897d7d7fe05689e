import type { RawCode } from "../../wasm/unvirt";

export type * from "../../wasm/unvirt";

export interface FileSource {
  name: string;
  bytes: Uint8Array<ArrayBuffer>;
  raw?: RawCode | undefined;
}

/** All that is needed to load a program again. */
export type Source = FileSource | { link: string };
