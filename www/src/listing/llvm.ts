// The LLVM pane. The emitter names `%3` of the IR `%v3`, and keeps the names of blocks, parameters and globals.

import type { Subject } from "../state/analysis";
import { type Annotations, type Line, type Listing, shownName } from "./listing";
import { SSA_NAMES } from "./tokens";

const TERMINATOR = /^\s+(br|switch|ret|unreachable)\b/;
const EFFECT = /^\s+(?:store|call)\b.*; (0x[0-9a-f]+)$/;

export function llvmListing(llvm: string, known: ReadonlyMap<string, Subject>, notes: Annotations): Listing {
  const keyOf = (name: string) => {
    const key = name.replace(/^%v(?=\d+$)/, "%").replace(/^%(?=b\d+$)/, "");
    return known.has(key) ? key : undefined;
  };
  const keys = new Map<string, string>();
  const shown = (name: string) => {
    const key = keyOf(name);
    if (key === undefined) return name;
    const renamed = notes.names[key] === undefined ? name : (/^%b\d+$/.test(name) ? "%" : "") + shownName(key, notes);
    keys.set(renamed, key);
    return renamed;
  };
  // A store or a call with no result has no name, so it is known by its block and its x86 address.
  const effects = Map.groupBy(
    [...known].filter(([key, { kind }]) => kind === "effect" && key.startsWith("%")),
    ([, { block, origin }]) => `${block} ${origin}`,
  );
  let block: string | undefined;
  const lines = llvm
    .trimEnd()
    .split("\n")
    .map((original): Line => {
      if (original === "" || original === "}") return { text: original };
      const label = /^(b\d+):/.exec(original)?.[1];
      block = label ?? (original.startsWith(" ") ? block : undefined);
      const defined = keyOf(/^\s*([%@]\S+) =/.exec(original)?.[1] ?? "");
      const effect = effects.get(`${block} ${EFFECT.exec(original)?.[1]}`)?.shift()?.[0];
      const key = label ?? defined ?? effect ?? (TERMINATOR.test(original) ? `${block}.exit` : undefined);
      const comment = key === undefined ? undefined : notes.comments[key];
      return { key, block, text: original.replace(SSA_NAMES, shown) + (comment ? `  ; ${comment}` : "") };
    });
  return { language: "llvm", lines, keys };
}
