// Recent work and its files, in IndexedDB. What cannot be stored is kept for as long as the tab is open.

import { signal } from "@preact/signals";
import { clear, createStore, get, promisifyRequest } from "idb-keyval";
import type { Hex, Notes, Options, ProgramInfo, Source } from "../engine/types";
import { clearNotebooks, loadNotebook } from "./notebook";
import { onChangeElsewhere, read, write } from "./storage";

/** Work with notes is kept besides, however much there is. */
const MOST_WITHOUT_NOTES = 24;
const LIST = "recent";

export interface Work {
  /** The key of the source that it opens from. */
  source: string;
  file: ProgramInfo["file"];
  address: Hex;
  title: string;
  options: Options;
  /** The selection. Version 1 kept names and comments here too, and they move to the notebook when it is opened. */
  notes: Notes;
  /** How many it has in the file's notebook. */
  noteCount?: number;
  time: number;
  /** Version 1 kept this beside a later version of the same work. */
  isEarlier?: boolean;
}

const stored = signal<Work[]>([]);
export const unsaved = signal<{ work: Work; source: Source }[]>([]);
/** Sources that this tab has written, so that one is written again only if it gains a data file or was evicted. */
const written = new WeakSet<Source>();

const store = createStore("unvirt", "work");

export const fileKey = ({ sha256, raw }: ProgramInfo["file"]) => `${sha256} ${raw?.base ?? ""} ${raw?.bits ?? ""}`;

/** An excerpt serves only the function that it was made for. */
export const sourceKey = ({ file, holds, options }: ProgramInfo) =>
  holds === "file" ? fileKey(file) : `${fileKey(file)} ${JSON.stringify(options)}`;

const oldNoteCount = ({ notes }: Work) => Object.keys(notes.names).length + Object.keys(notes.comments).length;
export const noteCount = (work: Work) => (work.noteCount ?? 0) + oldNoteCount(work);

const isOn = (file: Work["file"], address: Hex) => (work: Work) =>
  work.address === address && fileKey(work.file) === fileKey(file);

/** `work` first, in place of what it carries on from. */
const withWork = (list: Work[], work: Work) => [
  work,
  ...list.filter((other) => !isOn(work.file, work.address)(other) || oldNoteCount(other) > 0),
];

/** Newest first. */
export const recent = () => unsaved.value.reduceRight((list, { work }) => withWork(list, work), stored.value);

export async function loadRecent() {
  stored.value = (await read(() => get<Work[]>(LIST, store))) ?? [];
}

export const storedSource = async (key: string) =>
  unsaved.peek().find(({ work }) => work.source === key)?.source ?? read(() => get<Source>(key, store));

export const workOn = (file: Work["file"], address: Hex) =>
  recent().find((work) => !work.isEarlier && isOn(file, address)(work));

/** The header that was last given for a file. */
export const headerOf = (file: Work["file"]) =>
  recent().find((work) => fileKey(work.file) === fileKey(file))?.options.types;

/** One transaction, so that no entry is ever listed without its file, whatever other tabs do. */
const changeList = (change: (list: Work[]) => Work[], added?: { work: Work; source: Source }) =>
  write("work", () =>
    store("readwrite", async (records) => {
      const finished = promisifyRequest(records.transaction);
      const fill = async () => {
        let spare = MOST_WITHOUT_NOTES;
        const changed = change((await promisifyRequest<Work[] | undefined>(records.get(LIST))) ?? []);
        const list = changed.filter((work) => noteCount(work) > 0 || spare-- > 0);
        const keys = await promisifyRequest(records.getAllKeys());
        if (added && !(written.has(added.source) && keys.includes(added.work.source))) {
          records.put(added.source, added.work.source);
        }
        for (const key of keys) if (key !== LIST && !list.some(({ source }) => source === key)) records.delete(key);
        records.put(list, LIST);
        return list;
      };
      [stored.value] = await Promise.all([fill(), finished]);
      if (added) written.add(added.source);
    }),
  );

async function rememberNow(given: Work, source: Source) {
  const notes = Object.values(await loadNotebook(fileKey(given.file)));
  const work = { ...given, noteCount: notes.filter((it) => it.address === given.address && !it.isRemoved).length };
  const isSaved = await changeList((list) => withWork(list, work), { work, source });
  const others = unsaved.peek().filter((other) => !isOn(work.file, work.address)(other.work));
  unsaved.value = isSaved ? others : [{ work, source }, ...others];
}

let queue = Promise.resolve();

export function remember(work: Work, source: Source) {
  queue = queue.then(() => rememberNow(work, source));
}

/** For an entry of version 1, once its notes are in the notebook. */
export const forgetOldNotes = ({ time, source }: Work) =>
  changeList((list) =>
    list.map((work) =>
      work.time === time && work.source === source
        ? { ...work, noteCount: noteCount(work), notes: { ...work.notes, names: {}, comments: {} } }
        : work,
    ),
  );

export async function clearRecent() {
  await queue;
  unsaved.value = [];
  await Promise.all([clearNotebooks(), write("work", () => clear(store))]);
  await loadRecent();
}

onChangeElsewhere("work", loadRecent);
