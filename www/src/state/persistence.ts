// Keeps the address bar and the list of recent work in step with the analysis.

import { effect } from "@preact/signals";
import { engine } from "../engine/engine";
import { Cancelled } from "../engine/remote";
import type { Notes } from "../engine/types";
import type { Analysis } from "./analysis";
import { followNotes } from "./annotating";
import { loadRecent, remember, sourceKey } from "./recent";
import { openLink } from "./session";
import { storageFaults } from "./storage";
import { analysis, busy, currentNotes, notes, type OpenProgram, program, report } from "./store";
import { close } from "./tasks";

/** Past this many characters the address bar gets the short link, since browsers grow slow and then refuse. */
const LONGEST_IN_ADDRESS_BAR = 500_000;
/** Browsers limit how often a page may change its address, and arrow keys change the selection faster. */
const SETTLING_MILLISECONDS = 120;

export const withFragment = (fragment: string) => `${location.href.split("#")[0]}#${fragment}`;

/** The link that needs no file, unless it would hold too much or cannot be made. */
export const fullLink = ({ options }: Analysis, notes: Notes) =>
  engine.call("link", options, notes).catch((error: Error) => {
    if (error instanceof Cancelled) throw error;
    return undefined;
  });

let addressed: Analysis | undefined;
/** The analysis that the current address opened takes that address's place in the history. */
let cameFromAddress = false;

async function writeAddress(current: Analysis, notes: Notes, isWanted: () => boolean) {
  const full = await fullLink(current, notes);
  const fits = full !== undefined && full.length <= LONGEST_IN_ADDRESS_BAR;
  const fragment = fits ? full : await engine.call("shortLink", current.options, notes);
  if (!isWanted()) return;
  const isStep = addressed !== current && !cameFromAddress && location.hash !== `#${fragment}`;
  history[isStep ? "pushState" : "replaceState"](null, "", withFragment(fragment));
  [addressed, cameFromAddress] = [current, false];
}

function followAnalysis() {
  const [open, current, held] = [program.value, analysis.value, notes.value];
  document.title = open ? `${current ? `${current.result.name} · ` : ""}${open.info.file.name} · unvirt` : "unvirt";
  if (!open || busy.value) return;
  // A file with no result yet must not stand under the link of the last one.
  if (!current) return cameFromAddress ? undefined : clearAddress();
  let isWanted = true;
  const write = () => writeAddress(current, held, () => isWanted).catch(report);
  const timer = setTimeout(write, addressed === current ? SETTLING_MILLISECONDS : 0);
  return () => {
    isWanted = false;
    clearTimeout(timer);
  };
}

function rememberWork({ info, source }: OpenProgram, { options, result }: Analysis, selection: string | null) {
  const work = { source: sourceKey(info), file: info.file, address: result.address, title: result.name, options };
  remember({ ...work, notes: { names: {}, comments: {}, selection }, time: Date.now() }, source);
}

function followAddress() {
  cameFromAddress = location.hash.length > 1;
  // What was open must not stay under an address that turns out to be damaged.
  close();
  if (cameFromAddress) void openLink(location.hash);
}

function clearAddress() {
  if (location.hash) history.pushState(null, "", location.pathname + location.search);
}

export function goHome() {
  clearAddress();
  close();
}

export async function startPersistence() {
  followNotes();
  effect(followAnalysis);
  effect(() => {
    const [open, current, { selection }] = [program.value, analysis.value, notes.value];
    if (open && current) rememberWork(open, current, selection);
  });
  addEventListener("beforeunload", (event) => {
    if (storageFaults.value.notes && currentNotes.value.length > 0) event.preventDefault();
  });
  addEventListener("hashchange", followAddress);
  followAddress();
  await loadRecent();
}
