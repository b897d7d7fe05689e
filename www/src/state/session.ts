// Opening programs and lifting functions. One task runs at a time, and a new one cancels the last.

import { batch } from "@preact/signals";
import { engine } from "../engine/engine";
import { Cancelled, messageOf } from "../engine/remote";
import type { FileSource, Notes, Options, ProgramInfo, Source } from "../engine/types";
import type { Example } from "../examples";
import { count, sentence } from "../format";
import { toAnalysis } from "./analysis";
import { carryOver, NO_ANNOTATIONS, validAnnotations } from "./annotations";
import { fileKey, storedSource, type Work, workOn } from "./recent";
import { analysis, annotations, awaited, busy, dialog, notice, program, requested, select, trail } from "./store";

/** Refused before it is read, since the browser would hold several copies. */
const LARGEST_FILE = 256 * 2 ** 20;

/** Waits, and then throws `Cancelled` if the task is no longer wanted. */
type Wait = <T>(promise: Promise<T>) => Promise<T>;

/** Where to start in a program that has just been opened. */
interface Start {
  options: Options;
  notes?: Notes | undefined;
}

let currentTask = 0;

engine.onProgress((progress) => {
  if (busy.value) busy.value = { ...busy.value, progress };
});

export function report(error: unknown) {
  if (!(error instanceof Cancelled)) notice.value = { text: sentence(messageOf(error)), tone: "error" };
}

function abandonTask() {
  currentTask++;
  if (busy.value) engine.cancel();
  busy.value = undefined;
}

async function task(label: string, work: (wait: Wait) => Promise<void>) {
  abandonTask();
  const id = currentTask;
  const wait: Wait = async (promise) => {
    const value = await promise;
    if (id !== currentTask) throw new Cancelled();
    return value;
  };
  [busy.value, notice.value] = [{ label }, undefined];
  try {
    await work(wait);
  } catch (error) {
    if (id === currentTask) report(error);
  }
  if (id === currentTask) busy.value = undefined;
}

export function cancel() {
  const options = requested.value;
  abandonTask();
  const retry = program.value && options.at ? { action: { label: "Lift again", run: () => lift(options) } } : {};
  notice.value = { text: "Cancelled. Your work is kept.", tone: "plain", ...retry };
}

export function close() {
  abandonTask();
  batch(() => {
    program.value = analysis.value = awaited.value = notice.value = dialog.value = undefined;
  });
}

async function liftWithin(wait: Wait, { options, notes }: Start) {
  requested.value = options;
  busy.value = { label: `Lifting ${options.at}` };
  const after = toAnalysis(await wait(engine.call("lift", options)), options);
  const before = analysis.value;
  const isSameFunction = before?.result.address === after.result.address;
  const carried = before && isSameFunction ? carryOver(annotations.value, before, after) : NO_ANNOTATIONS;
  batch(() => {
    analysis.value = after;
    annotations.value = validAnnotations(after, notes ?? carried);
    select(notes?.selection ?? undefined);
    trail.length = 0;
    busy.value = undefined;
  });
}

/** A function that was worked on before comes back with its options and notes. */
function startAt({ file }: ProgramInfo, address: string, at: string): Start {
  // These describe the program, where the other options describe one function.
  const { signature: _signature, arguments: _arguments, ...shared } = requested.value;
  return workOn(file, address) ?? { options: { ...shared, at } };
}

async function openWithin(wait: Wait, source: Source, start?: Start) {
  const info = await wait(engine.open(source));
  batch(() => {
    program.value = { source, info, candidates: [], named: [] };
    analysis.value = awaited.value = undefined;
    requested.value = { at: "" };
  });
  const { candidates, named } = info.holds === "file" ? await wait(engine.call("functions")) : (program.value ?? {});
  program.value = { source, info, candidates: candidates ?? [], named: named ?? [] };
  if (start ?? info.options.at) return liftWithin(wait, start ?? info);

  const entry = info.image?.entry ? { address: info.image.entry, name: null } : undefined;
  const top = info.file.raw ? entry : (candidates?.[0] ?? named?.[0] ?? entry);
  if (top) return liftWithin(wait, startAt(info, top.address, top.address));
  notice.value = { text: "The file names no function and has no entry point. Type an address.", tone: "plain" };
}

/** A link or project file that holds less than the whole file opens from the whole file, if that was kept. */
async function openShared(wait: Wait, source: Source, info: ProgramInfo) {
  const whole = info.holds === "file" ? source : await wait(storedSource(fileKey(info.file)));
  if (whole || info.holds === "excerpt") return openWithin(wait, whole ?? source, info);
  batch(() => {
    program.value = analysis.value = undefined;
    awaited.value = info;
  });
}

async function openAwaited(wait: Wait, file: FileSource, link: ProgramInfo) {
  const source = { ...file, raw: link.file.raw };
  const digest = await wait(engine.call("inspect", source).catch(() => undefined));
  if (digest?.file.sha256 === link.file.sha256) return openWithin(wait, source, link);
  const action = { label: "Open it without the link", run: () => open(file) };
  notice.value = {
    text: `${file.name} is not the file that the link names: its SHA-256 differs.`,
    tone: "error",
    action,
  };
}

export const open = (source: Source) => task("Opening", (wait) => openWithin(wait, source));

export const openFile = (file: File) =>
  task(`Opening ${file.name}`, async (wait) => {
    if (file.size > LARGEST_FILE) throw new Error(`the file is over the page's limit of ${count(LARGEST_FILE)} bytes`);
    const source = { name: file.name, bytes: new Uint8Array(await wait(file.arrayBuffer())) };
    if (awaited.value) return openAwaited(wait, source, awaited.value);
    try {
      const info = await wait(engine.call("inspect", source));
      await (info.options.at ? openShared(wait, source, info) : openWithin(wait, source));
    } catch (error) {
      if (!messageOf(error).startsWith("unknown file format")) throw error;
      const run = () => {
        dialog.value = { kind: "raw", file: source };
      };
      notice.value = { text: sentence(messageOf(error)), tone: "error", action: { label: "Open as raw code", run } };
    }
  });

export const openLink = (link: string) =>
  task("Opening the link", async (wait) => openShared(wait, { link }, await wait(engine.call("inspect", { link }))));

export const openExample = (example: Example) =>
  task("Opening the example", async (wait) => openWithin(wait, await wait(example.source()), example));

export const openWork = (work: Work) =>
  task(`Opening ${work.file.name}`, async (wait) => {
    const source = await wait(storedSource(work.source));
    if (!source) throw new Error(`${work.file.name} is no longer kept: open it again`);
    await openWithin(wait, source, work);
  });

export const lift = (options: Options) => task("Lifting", (wait) => liftWithin(wait, { options }));

/** Lifts the function at an address or symbol. */
export const liftAt = (at: string) =>
  task(`Lifting ${at}`, async (wait) => {
    const address = await wait(engine.call("resolve", at));
    if (program.value && address !== analysis.value?.result.address) {
      await liftWithin(wait, startAt(program.value.info, address, at));
    }
  });
