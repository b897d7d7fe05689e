// What the browser's two databases share: telling other tabs, and going on when storage is full or refused.

import { signal } from "@preact/signals";
import { messageOf } from "../engine/remote";

type Topic = "notes" | "work";

/** Why the last write of each kind failed. What it held is still in this tab, and the next write tries again. */
export const storageFaults = signal<Partial<Record<Topic, string>>>({});

const otherTabs = new BroadcastChannel("unvirt");

export function onChangeElsewhere(topic: Topic, listener: () => void) {
  otherTabs.addEventListener("message", ({ data }) => data === topic && listener());
}

/** Gives whether the write succeeded. */
export async function write(topic: Topic, action: () => Promise<unknown>) {
  const { [topic]: _earlier, ...others } = storageFaults.peek();
  try {
    await action();
    if (topic in storageFaults.peek()) storageFaults.value = others;
    otherTabs.postMessage(topic);
    return true;
  } catch (error) {
    const isFull = error instanceof DOMException && error.name === "QuotaExceededError";
    const cause = isFull ? "its storage is full" : `it refuses storage (${messageOf(error)})`;
    if (storageFaults.peek()[topic] !== cause) storageFaults.value = { ...storageFaults.peek(), [topic]: cause };
    return false;
  }
}

export async function read<T>(action: () => Promise<T>) {
  try {
    return await action();
  } catch {
    return undefined;
  }
}
