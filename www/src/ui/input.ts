// Files and text that arrive by drop or by paste, anywhere on the page.

import { openFiles, openLink } from "../state/session";
import { dialog } from "../state/store";

export const isTyping = ({ target }: Event) => target instanceof Element && target.matches("input, textarea, select");

function receive(event: Event, data: DataTransfer | null) {
  const [files, text] = [[...(data?.files ?? [])], data?.getData("text").trim()];
  if (event.target instanceof Element && event.target.matches("[data-takes-files]")) return;
  if (files.length === 0 && (!text || isTyping(event) || dialog.value)) return;
  event.preventDefault();
  dialog.value = undefined;
  if (files.length > 0) void openFiles(files);
  else if (text && /^[<(["“']?(https?:\S*)?(#|%23)\d+(\.|%2e)/i.test(text)) void openLink(text);
  else if (text) dialog.value = { kind: "paste", text };
}

export function listenForInput() {
  const showDrop = (shown: boolean) => document.body.classList.toggle("dropping", shown);
  // In the capture phase, so that the code pane does not take it for an edit.
  addEventListener("paste", (event) => receive(event, event.clipboardData), true);
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    showDrop(true);
  });
  addEventListener("dragleave", (event) => event.relatedTarget ?? showDrop(false));
  addEventListener(
    "drop",
    (event) => {
      showDrop(false);
      receive(event, event.dataTransfer);
    },
    true,
  );
}
