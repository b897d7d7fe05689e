import { effect } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import { analysis, highlight, listings, pane, part, select, selection } from "../state/store";
import { Editor } from "./editor";

const LABELS = { c: "C code", ir: "IR code", llvm: "LLVM code", x86: "x86 code" };

let mounted: Editor | undefined;

export const searchCode = () => mounted?.openSearch();

export function CodePane() {
  const host = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (!host.current) return;
    const editor = new Editor(host.current, (key) => select(key, "code"));
    mounted = editor;
    let shown: unknown[] = [];
    const stop = effect(() => {
      const listing = listings[pane.value].value;
      if (!listing) return;
      const place = analysis.peek()?.functions[pane.value === "c" ? 0 : part.peek()];
      const isSamePlace = shown[1] === place && shown[2] === pane.value;
      if (shown[0] !== listing) editor.show(listing, LABELS[pane.value], isSamePlace);
      shown = [listing, place, pane.value];
      editor.highlight(highlight.value, !isSamePlace || selection.value?.from !== "code");
    });
    return () => {
      stop();
      editor.destroy();
    };
  }, []);
  return <div ref={host} class="editor" data-pane="code" />;
}
