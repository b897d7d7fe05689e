// Every note ever made on a file. Tabs, links and the browser's history all hold copies of different ages, so no copy
// ever replaces another: they are merged note by note, and a removed note stays, marked, so that none brings it back.

import { signal } from "@preact/signals";
import { clear, createStore, get, update } from "idb-keyval";
import type { Anchor, Hex, NoteKind } from "../engine/types";
import { onChangeElsewhere, read, write } from "./storage";

export interface Note {
  /** The function that was lifted when it was made. */
  address: Hex;
  kind: NoteKind;
  text: string;
  anchor: Anchor;
  /** When it was last made or removed, in Unix milliseconds. */
  time: number;
  isRemoved?: boolean;
}

/** By `idOf`. */
export type Notebook = Record<string, Note>;

/** Those of the files that this tab has opened, by the file's key. */
export const notebooks = signal<Record<string, Notebook>>({});

// Apart from recent work, which an older build that is still open in some tab would tidy.
const store = createStore("unvirt-notes", "notebooks");

/** A link does not say which function a note on a global was made in, so the address is no part of this. */
export const idOf = ({ kind, text, anchor }: Note) => JSON.stringify([kind, text, anchor.prints[0] ?? anchor.line]);

/** The later of two versions of a note wins. Gives `base` itself if `other` adds nothing. */
function merged(base: Notebook = {}, other: Notebook = {}) {
  const news = Object.entries(other).filter(([id, { time }]) => time > (base[id]?.time ?? -1));
  return news.length === 0 ? base : { ...base, ...Object.fromEntries(news) };
}

function take(file: string, other: Notebook | undefined) {
  const notebook = merged(notebooks.peek()[file], other);
  if (notebook !== notebooks.peek()[file]) notebooks.value = { ...notebooks.peek(), [file]: notebook };
  return notebook;
}

export const loadNotebook = async (file: string) => take(file, await read(() => get<Notebook>(file, store)));

/** Takes effect in this tab at once, and gives whether it was stored. */
export function changeNotes(file: string, changes: Note[]) {
  const known = notebooks.peek()[file] ?? {};
  // A change must be later than what it changes, even if the clock was set back.
  const later = (note: Note) => ({ ...note, time: Math.max(note.time, (known[idOf(note)]?.time ?? 0) + 1) });
  take(file, Object.fromEntries(changes.map((note) => [idOf(note), later(note)])));
  return write("notes", () => update<Notebook>(file, (stored) => take(file, stored), store));
}

export async function clearNotebooks() {
  notebooks.value = {};
  await write("notes", () => clear(store));
}

onChangeElsewhere("notes", () => {
  for (const file of Object.keys(notebooks.peek())) void loadNotebook(file);
});
