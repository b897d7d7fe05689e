// One task runs at a time, and a new one cancels the last. Cancelling leaves the page as it was before the task.

import { batch, signal } from "@preact/signals";
import { engine } from "../engine/engine";
import { Cancelled } from "../engine/remote";
import { analysis, awaited, busy, dialog, notice, part, placing, program, report, requested, selection } from "./store";

/** Waits, and then throws `Cancelled` if the task is no longer wanted. */
export type Wait = <T>(promise: Promise<T>) => Promise<T>;

/** The analysis worker is running the recovered function, and would keep a new task waiting. */
export const isRunningFunction = signal(false);

let current: { retry?: { label: string; run: () => void }; undo?: (() => void) | undefined } | undefined;

engine.onProgress((progress) => {
  if (busy.value) busy.value = { ...busy.value, progress };
});

function abandon(undoes: boolean) {
  const abandoned = current;
  current = undefined;
  batch(() => {
    if (undoes) abandoned?.undo?.();
    if (abandoned || isRunningFunction.value) engine.reset(program.value?.source);
    busy.value = undefined;
  });
}

export async function task(label: string, work: (wait: Wait) => Promise<void>) {
  // The new task is about the program on screen, so that stays. Cancelling it still brings back the last result.
  const own = { undo: current?.undo };
  batch(() => {
    abandon(false);
    current = own;
    [busy.value, notice.value] = [{ label }, undefined];
  });
  const wait: Wait = async (promise) => {
    const value = await promise;
    if (current !== own) throw new Cancelled();
    return value;
  };
  try {
    await work(wait);
  } catch (error) {
    if (current !== own) return;
    // The worker may hold a file that the page never got to show.
    if (engine.source !== program.value?.source) engine.reset(program.value?.source);
    report(error);
  }
  if (current === own) [current, busy.value] = [undefined, undefined];
}

/** What the notice of a cancelled task offers. */
export function onCancelOffer(label: string, run: () => void) {
  if (current) current.retry = { label, run };
}

/** Call this before the task replaces the program. Gives whether there is a result to come back to. */
export function keepForCancel() {
  if (!current || !analysis.value) return current?.undo !== undefined;
  const restorer = <T>(state: { value: T }) => {
    const { value } = state;
    return () => {
      state.value = value;
    };
  };
  const restorers = [program, analysis, placing, part, selection, requested].map(restorer<unknown>);
  current.undo = () => {
    for (const restore of restorers) restore();
  };
  return true;
}

export function cancel() {
  const action = current?.retry;
  abandon(true);
  notice.value = { text: "Cancelled. Your work is kept.", tone: "plain", ...(action && { action }) };
}

export function close() {
  batch(() => {
    abandon(false);
    program.value = analysis.value = placing.value = awaited.value = notice.value = dialog.value = undefined;
  });
}
