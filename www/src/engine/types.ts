import type { RawCode } from "../../wasm/unvirt";

export type * from "../../wasm/unvirt";

export interface DataFile {
  name: string;
  bytes: Uint8Array<ArrayBuffer>;
}

export interface FileSource extends DataFile {
  /** What the program can open. */
  files?: DataFile[] | undefined;
  raw?: RawCode | undefined;
}

/** All that is needed to load a program again. */
export type Source = FileSource | { link: string };
