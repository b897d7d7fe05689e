// Recent work and its files, in IndexedDB. A browser may refuse storage, and the page then works without it.

import { signal } from "@preact/signals";
import { clear, createStore, delMany, get, keys, set, update } from "idb-keyval";
import type { Hex, Notes, Options, ProgramInfo, Source } from "../engine/types";

const MOST_KEPT = 24;
const LIST = "recent";

export interface Work {
  /** The key of the source that it opens from. */
  source: string;
  file: ProgramInfo["file"];
  address: Hex;
  title: string;
  options: Options;
  notes: Notes;
  time: number;
  /** Kept beside a later version of the same work, which a link brought. */
  isEarlier?: boolean;
}

export const recent = signal<Work[]>([]);

const store = createStore("unvirt", "work");

async function ifPossible<T>(action: () => Promise<T>) {
  try {
    return await action();
  } catch {
    return undefined;
  }
}

export const fileKey = ({ sha256, raw }: ProgramInfo["file"]) => `${sha256} ${raw?.base ?? ""} ${raw?.bits ?? ""}`;

/** An excerpt serves only the function that it was made for. */
export const sourceKey = ({ file, holds, options }: ProgramInfo) =>
  holds === "file" ? fileKey(file) : `${fileKey(file)} ${JSON.stringify(options)}`;

export const loadRecent = () =>
  ifPossible(async () => {
    recent.value = (await get<Work[]>(LIST, store)) ?? [];
  });

export const storedSource = (key: string) => ifPossible(() => get<Source>(key, store));

const isOn = (file: Work["file"], address: Hex) => (work: Work) =>
  !work.isEarlier && work.address === address && fileKey(work.file) === fileKey(file);

export const workOn = (file: Work["file"], address: Hex) => recent.value.find(isOn(file, address));

function hasNotesMissingFrom({ notes }: Work, other: Notes) {
  const lost = (kind: "names" | "comments") => Object.entries(notes[kind]).some(([key, it]) => other[kind][key] !== it);
  return lost("names") || lost("comments");
}

/** With `isNew`, the work was not made from the saved one, whose notes are then kept apart and not overwritten. */
export const remember = (work: Work, source: Source, isNew: boolean) =>
  ifPossible(async () => {
    const merged = (list: Work[] = []) => {
      const others = list.flatMap((other) => {
        if (!isOn(work.file, work.address)(other)) return [other];
        return isNew && hasNotesMissingFrom(other, work.notes) ? [{ ...other, isEarlier: true }] : [];
      });
      recent.value = [work, ...others].slice(0, MOST_KEPT);
      return recent.value;
    };
    await update<Work[]>(LIST, merged, store);
    const stored = await keys<string>(store);
    if (!stored.includes(work.source)) await set(work.source, source, store);
    const unused = stored.filter((key) => key !== LIST && !recent.value.some((work) => work.source === key));
    await delMany(unused, store);
  });

export async function clearRecent() {
  await clear(store);
  recent.value = [];
}
