// Opening programs and lifting functions.

import { batch } from "@preact/signals";
import { engine } from "../engine/engine";
import { Cancelled, messageOf } from "../engine/remote";
import type { DataFile, FileSource, Notes, Options, ProgramInfo, Source } from "../engine/types";
import type { Example } from "../examples";
import { count, inPageWords, plural } from "../format";
import { toAnalysis } from "./analysis";
import { place, receive } from "./annotating";
import { fileKey, forgetOldNotes, headerOf, loadRecent, noteCount, storedSource, type Work, workOn } from "./recent";
import * as store from "./store";
import { keepForCancel, onCancelOffer, task, type Wait } from "./tasks";

const { analysis, awaited, busy, dialog, notice, program, requested, typedOptions } = store;

/** Refused before it is read, since the browser would hold several copies. */
const LARGEST_FILE = 256 * 2 ** 20;

/** How many of a packed file's likely functions are lifted, at most, before the choice is left to the user. */
const MOST_FIRST_TRIES = 4;

/** Where to start in a program that has just been opened. */
interface Start {
  options: Options;
  notes?: Notes | undefined;
  /** The user chose this very file, so it brings back notes that were removed since. */
  revivesNotes?: boolean;
  /** The entry of recent work that the notes came from. */
  work?: Work;
}

/** Says where to start once the program is open, or nothing to leave the choice to the user. */
type Chooser = (wait: Wait, open: store.OpenProgram) => Promise<Start | undefined>;

const resumed = (work: Work): Start => ({ options: work.options, notes: work.notes, work });

async function liftWithin(wait: Wait, { options, notes, revivesNotes = false, work }: Start) {
  const file = program.value?.info.file;
  if (!file) return;
  // The form stays with the function on screen until another has taken its place.
  if ((analysis.value?.options.at ?? options.at) === options.at) requested.value = options;
  busy.value = { label: `Lifting ${options.program ? "the whole program" : options.at}` };
  const lifted = toAnalysis(await wait(engine.call("lift", options)), options);
  const { added, isStored, all } = await wait(receive(fileKey(file), lifted, notes, revivesNotes));
  if (work && isStored && work.noteCount === undefined) await wait(forgetOldNotes(work));
  const placed = await wait(place(lifted, all));
  batch(() => {
    [analysis.value, store.placing.value, store.part.value, requested.value] = [lifted, placed, 0, options];
    store.select(notes?.selection ?? undefined);
    store.trail.length = 0;
    busy.value = undefined;
  });
  const numbered = added.filter(({ anchor }) => anchor.byNumber).length;
  if (numbered > 0) {
    const text = `An older version saved ${plural(numbered, "note")} by line number. If the code has changed since, they may have moved.`;
    notice.value = { text, tone: "plain" };
  }
}

/** A function that was worked on before comes back with its options. The header belongs to the file. */
async function startAt({ file }: ProgramInfo, address: string, at: string): Promise<Start> {
  await loadRecent();
  // These describe the program, where the other options describe one function.
  const typed: Options = analysis.value ? typedOptions.value : { at };
  const {
    signature: _signature,
    arguments: _arguments,
    program: _program,
    region: _region,
    until: _until,
    ...shared
  } = typed;
  const [work, types] = [workOn(file, address), shared.types ?? headerOf(file) ?? null];
  if (!work) return { options: { ...shared, types, at } };
  // Notes of version 1 are placed by the options that they were made with.
  const isOld = work.noteCount === undefined && noteCount(work) > 0;
  return { ...resumed(work), options: isOld ? work.options : { ...work.options, types: types ?? work.options.types } };
}

/** Whether the whole program can be run, and so lifted. */
export const isRunnable = ({ info, named }: store.OpenProgram) =>
  info.holds === "file" && Boolean(info.image?.entry) && named.some(({ name }) => name === "main");

async function wholeProgramStart({ info }: store.OpenProgram): Promise<Start> {
  const entry = info.image?.entry ?? "";
  const start = await startAt(info, entry, entry);
  return { ...start, options: { ...start.options, program: true } };
}

const chooseBest: Chooser = async (wait, opened) => {
  const { source, info, candidates, named } = opened;
  if (info.options.at) return info;
  // Data files mean something only to the whole program.
  if ("files" in source && source.files?.length && isRunnable(opened)) return wait(wholeProgramStart(opened));
  const entry = info.image?.entry ? { address: info.image.entry } : undefined;
  const main = named.find(({ name }) => name === "main");
  const top = info.file.raw ? entry : (candidates[0] ?? main ?? named[0] ?? entry);
  if (top) return wait(startAt(info, top.address, top.address));
  notice.value = { text: "The file names no function and has no entry point. Type an address.", tone: "plain" };
  return undefined;
};

/** A protector may leave only junk at the old address of a function, where the scan finds it first. */
async function passOverDeadEnds(wait: Wait, { info, candidates }: store.OpenProgram) {
  for (const { address } of candidates.slice(1, MOST_FIRST_TRIES)) {
    const result = analysis.value?.result;
    if (!result || result.complete || result.blocks.length > 1) return;
    await liftWithin(wait, await wait(startAt(info, address, address)));
  }
}

async function openWithin(wait: Wait, source: Source, choose: Chooser | Start = chooseBest) {
  const info = await wait(engine.open(source));
  const functions =
    info.holds === "file"
      ? await wait(engine.call("functions"))
      : { unpacking: null, candidates: [], named: [], unnamed: [] };
  const opened = { source, info, ...functions };
  const hasEarlier = keepForCancel();
  batch(() => {
    program.value = opened;
    analysis.value = store.placing.value = awaited.value = undefined;
    requested.value = { at: "" };
  });
  const start = typeof choose === "function" ? await choose(wait, opened) : choose;
  if (!start) return;
  if (!hasEarlier) onCancelOffer("Lift again", () => restart(start));
  else onCancelOffer(`Open ${info.file.name} without lifting`, () => open(source, async () => undefined));
  await liftWithin(wait, start);
  if (choose === chooseBest && opened.unpacking && !start.work) await passOverDeadEnds(wait, opened);
  // A function that stays an interpreter gets its byte code from elsewhere in the program. That is a task of
  // its own, so that cancelling it keeps this result.
  const isStuck = analysis.value?.result.report.interpreter && !start.options.program && !start.work;
  if (choose === chooseBest && isStuck && isRunnable(opened)) setTimeout(liftWholeProgram);
}

/** A link or project file that holds less than the whole file opens from the whole file, if that was kept. */
async function openShared(wait: Wait, source: Source, start: ProgramInfo & Start) {
  const whole = start.holds === "file" ? source : await wait(storedSource(fileKey(start.file)));
  if (whole || start.holds === "excerpt") return openWithin(wait, whole ?? source, start);
  batch(() => {
    program.value = analysis.value = undefined;
    awaited.value = start;
  });
}

async function openAwaited(wait: Wait, file: FileSource, link: ProgramInfo) {
  const source = { ...file, raw: link.file.raw };
  const digest = await wait(engine.call("inspect", source).catch(() => undefined));
  if (digest?.file.sha256 === link.file.sha256) return openWithin(wait, source, link);
  const action = { label: "Open it without the link", run: () => open(file) };
  const text = `${file.name} is not the file that the link names: its SHA-256 differs.`;
  notice.value = { text, tone: "error", action };
}

export const open = (source: Source, choose?: Chooser) => task("Opening", (wait) => openWithin(wait, source, choose));

export async function readFile(file: File): Promise<DataFile> {
  if (file.size > LARGEST_FILE) throw new Error(`the file is over the page's limit of ${count(LARGEST_FILE)} bytes`);
  return { name: file.name, bytes: new Uint8Array(await file.arrayBuffer()) };
}

/** Of files that came together, the first that loads is the program and the others are its data. */
async function findProgram(wait: Wait, files: DataFile[]) {
  let fault: unknown;
  const isLibrary = ({ name }: DataFile) => Number(/\.(dll|dylib|so(\.\d+)*)$/i.test(name));
  for (const file of files.toSorted((a, b) => isLibrary(a) - isLibrary(b))) {
    try {
      const info = await wait(engine.call("inspect", file));
      return { source: { ...file, files: files.filter((other) => other !== file) }, info };
    } catch (error) {
      if (error instanceof Cancelled) throw error;
      if (!fault || isUnknownFormat(fault)) fault = error;
    }
  }
  throw fault;
}

export const isUnknownFormat = (error: unknown) => messageOf(error).startsWith("unknown file format");

export const openFiles = (picked: File[]) =>
  task(`Opening ${picked.map(({ name }) => name).join(", ")}`, async (wait) => {
    const files = await wait(Promise.all(picked.map(readFile)));
    const [first] = files;
    if (!first) return;
    if (awaited.value) return openAwaited(wait, { ...first, files: files.slice(1) }, awaited.value);
    try {
      const { source, info } = await findProgram(wait, files);
      if (info.options.at) return await openShared(wait, source, { ...info, revivesNotes: true });
      // Data files that were given last time still count.
      const kept = source.files.length > 0 ? undefined : await wait(storedSource(fileKey(info.file)));
      await openWithin(wait, kept && "files" in kept ? { ...source, files: kept.files } : source);
    } catch (error) {
      if (!isUnknownFormat(error)) throw error;
      const run = () => {
        dialog.value = { kind: "raw", file: first };
      };
      notice.value = { text: inPageWords(messageOf(error)), tone: "error", action: { label: "Open as raw code", run } };
    }
  });

/** Gives the open program more files that it can read. */
export async function addDataFiles(added: DataFile[]) {
  const open = program.value;
  if (!open || "link" in open.source) return;
  const kept = open.source.files?.filter(({ name }) => !added.some((file) => file.name === name)) ?? [];
  const source = { ...open.source, files: [...kept, ...added] };
  await task("Adding the file", async (wait) => {
    await wait(engine.open(source));
    program.value = { ...open, source };
    if (analysis.value?.options.program) await liftWithin(wait, { options: analysis.value.options });
  });
}

export const openLink = (link: string) =>
  task("Opening the link", async (wait) => openShared(wait, { link }, await wait(engine.call("inspect", { link }))));

export const openExample = (example: Example) =>
  task("Opening the example", async (wait) =>
    openWithin(wait, await wait(example.source()), async (_, opened) => {
      if (!example.options.at) return chooseBest(wait, opened);
      const address = await wait(engine.call("resolve", example.options.at));
      const start = await wait(startAt(opened.info, address, example.options.at));
      return start.work && noteCount(start.work) > 0 ? start : example;
    }),
  );

export const openWork = (work: Work) =>
  task(`Opening ${work.file.name}`, async (wait) => {
    const source = (await wait(storedSource(fileKey(work.file)))) ?? (await wait(storedSource(work.source)));
    if (!source) throw new Error(`${work.file.name} is no longer kept: open it again, and its notes come back`);
    await openWithin(wait, source, resumed(work));
  });

function restart(start: Start): Promise<void> {
  return task("Lifting", (wait) => {
    onCancelOffer("Lift again", () => restart(start));
    return liftWithin(wait, start);
  });
}

export const lift = (options: Options) => restart({ options });

export const liftWholeProgram = (): Promise<void> =>
  task("Lifting the whole program", async (wait) => {
    onCancelOffer("Lift again", liftWholeProgram);
    if (program.value) await liftWithin(wait, await wait(wholeProgramStart(program.value)));
  });

/** Goes to the selection's definition. That of a function which stayed a call has to be lifted first. */
export function followSelection() {
  const key = store.selection.value?.key;
  const callee = analysis.value?.functions.flatMap(({ callees }) => callees).find(({ operand }) => operand === key);
  if (callee?.address && !callee.function && callee.address !== analysis.value?.result.address)
    void liftAt(callee.address);
  else store.select(key);
}

/** Lifts the function at an address or symbol. */
export const liftAt = (at: string): Promise<void> =>
  task(`Lifting ${at}`, async (wait) => {
    onCancelOffer("Lift again", () => liftAt(at));
    const address = await wait(engine.call("resolve", at));
    if (program.value && address !== analysis.value?.result.address) {
      await liftWithin(wait, await wait(startAt(program.value.info, address, at)));
    }
  });
