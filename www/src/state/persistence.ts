// Keeps the address bar and the list of recent work in step with the analysis.

import { effect } from "@preact/signals";
import { engine } from "../engine/engine";
import type { Notes } from "../engine/types";
import type { Analysis } from "./analysis";
import { loadRecent, remember, sourceKey } from "./recent";
import { close, openLink, report } from "./session";
import { analysis, busy, notes, type OpenProgram, program } from "./store";

/** Past this many characters the address bar gets the short link, since browsers grow slow and then refuse. */
const LONGEST_IN_ADDRESS_BAR = 500_000;
/** Browsers limit how often a page may change its address, and arrow keys change the selection faster. */
const SETTLING_MILLISECONDS = 120;

export const withFragment = (fragment: string) => `${location.href.split("#")[0]}#${fragment}`;

/** The link that needs no file, unless it would hold too much. */
export const fullLink = ({ options }: Analysis, notes: Notes) =>
  engine.call("link", options, notes).catch((error: Error) => {
    if (error.message.includes("inflates past the limit")) return undefined;
    throw error;
  });

let saved: { analysis: Analysis; notes: Notes } | undefined;
/** The analysis that the current address opened takes that address's place in the history. */
let cameFromAddress = false;

async function save({ info, source }: OpenProgram, current: NonNullable<typeof saved>) {
  const { options, result } = current.analysis;
  const isNew = saved?.analysis !== current.analysis;
  saved = current;
  const work = { source: sourceKey(info), file: info.file, address: result.address, title: result.name, options };
  void remember({ ...work, notes: current.notes, time: Date.now() }, source, isNew);

  const full = await fullLink(current.analysis, current.notes);
  const fits = full !== undefined && full.length <= LONGEST_IN_ADDRESS_BAR;
  const fragment = fits ? full : await engine.call("shortLink", options, current.notes);
  if (analysis.peek() !== current.analysis) return;
  const isStep = isNew && !cameFromAddress && location.hash !== `#${fragment}`;
  history[isStep ? "pushState" : "replaceState"](null, "", withFragment(fragment));
  cameFromAddress = false;
}

function followAddress() {
  cameFromAddress = location.hash.length > 1;
  // What was open must not stay under an address that turns out to be damaged.
  close();
  if (cameFromAddress) void openLink(location.hash.replaceAll(/%20|%0[AD]/gi, ""));
}

function clearAddress() {
  if (location.hash) history.pushState(null, "", location.pathname + location.search);
}

export function goHome() {
  clearAddress();
  close();
}

export async function startPersistence() {
  effect(() => {
    const [open, current] = [program.value, analysis.value && { analysis: analysis.value, notes: notes.value }];
    document.title = open
      ? `${current ? `${current.analysis.result.name} · ` : ""}${open.info.file.name} · unvirt`
      : "unvirt";
    if (!open || busy.value) return;
    // A file with no result yet must not stand under the link of the last one.
    if (!current) return cameFromAddress ? undefined : clearAddress();
    if (saved?.analysis === current.analysis && saved.notes === current.notes) return;
    const isSelectionOnly =
      saved?.analysis === current.analysis &&
      saved.notes.names === current.notes.names &&
      saved.notes.comments === current.notes.comments;
    const timer = setTimeout(() => save(open, current).catch(report), isSelectionOnly ? SETTLING_MILLISECONDS : 0);
    return () => clearTimeout(timer);
  });
  addEventListener("hashchange", followAddress);
  followAddress();
  await loadRecent();
}
