// The keys that work anywhere in the workbench. `Help.tsx` lists them.

import type { PaneLanguage } from "../listing/listing";
import { isAddress } from "../state/analysis";
import { followSelection } from "../state/session";
import * as store from "../state/store";
import { cancel } from "../state/tasks";
import { searchCode } from "./CodePane";
import { isTyping } from "./input";

const { analysis, busy, dialog, notice, pane, selection, showsGraph, showsNative } = store;

/** After Esc, or while Tab is moving through the page, Tab must not be caught by the graph or the code. */
let tabMovesFocus = false;

export const canRename = (key: string) =>
  ["value", "declared", "block"].includes(analysis.value?.subjects.get(key)?.kind ?? "");

export function annotate(kind: "rename" | "comment") {
  const [key, current] = [selection.value?.key, analysis.value];
  if (!current) return;
  const isPossible =
    key !== undefined && (kind === "rename" ? canRename(key) : current.subjects.has(key) || isAddress(key));
  if (isPossible) dialog.value = { kind };
  else
    notice.value = {
      text: `Select ${kind === "rename" ? "a value, a block, a global or a function of this file" : "a line"} first.`,
      tone: "plain",
    };
}

function back() {
  tabMovesFocus = true;
  if (busy.value) cancel();
  else if (notice.value) notice.value = undefined;
  else store.select(store.trail.pop());
}

const show = (language: PaneLanguage) => () => {
  pane.value = language;
};

const WORKBENCH_KEYS: Record<string, () => void> = {
  " ": () => {
    showsGraph.value = !showsGraph.value;
  },
  b: () => {
    showsNative.value = !showsNative.value;
  },
  g: () => {
    dialog.value = { kind: "go" };
  },
  n: () => annotate("rename"),
  ";": () => annotate("comment"),
  enter: followSelection,
  tab: () => show(pane.value === "c" ? "ir" : "c")(),
  1: show("c"),
  2: show("ir"),
  3: show("llvm"),
  4: show("x86"),
};

function actionFor(event: KeyboardEvent) {
  const key = event.key.toLowerCase();
  const target = event.target as Element;
  const isShortcut = (event.ctrlKey || event.altKey || event.metaKey) && !event.getModifierState("AltGraph");
  const isInSearch = event.composedPath().some((node) => node instanceof Element && node.matches(".cm-panel"));
  const isFind = key === "f" && (event.ctrlKey || event.metaKey) && !event.altKey;
  if (isFind && analysis.value && !dialog.value && !isTyping(event)) return searchCode;
  if (dialog.value || isShortcut || isInSearch) return undefined;
  if (key === "tab") tabMovesFocus ||= event.shiftKey || !target.closest("[data-pane]");
  if (key === "escape") return isTyping(event) && !busy.value ? undefined : back;
  if (isTyping(event) || (key === "tab" && tabMovesFocus)) return undefined;
  if (key === "?") {
    return () => {
      dialog.value = { kind: "help" };
    };
  }
  if ((key === " " || key === "enter") && target.closest("button, a, summary")) return undefined;
  return store.program.value && Object.hasOwn(WORKBENCH_KEYS, key) ? WORKBENCH_KEYS[key] : undefined;
}

export function listenForKeys() {
  addEventListener("pointerdown", () => (tabMovesFocus = false), true);
  addEventListener(
    "keydown",
    (event) => {
      if (event.key.startsWith("Arrow")) tabMovesFocus = false;
      const action = actionFor(event);
      if (!action) return;
      event.preventDefault();
      event.stopPropagation();
      action();
    },
    true,
  );
}
