import { effect, signal } from "@preact/signals";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Cancelled, messageOf } from "../engine/remote";
import { count, plural } from "../format";
import type { Layout } from "../graph/geometry";
import { layouters, MOST_BLOCKS } from "../graph/layouter";
import type { Graph } from "../graph/model";
import { GraphView } from "../graph/view";
import { followSelection } from "../state/session";
import { analysis, graphs, highlight, part, select, selection, showsNative } from "../state/store";
import { IconButton } from "./Icon";
import { Machine } from "./Machine";

type Name = keyof typeof graphs;

const ZOOM_STEP = 1.3;
const PAN_STEP = 60;
const ARROWS: Record<string, [x: number, y: number]> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

/** The recovered graph as it is drawn, for export. */
export const drawn = signal<{ graph: Graph; layout: Layout }>();

/** The key of the next line, or of the next block's first line. */
function neighbour({ blocks }: Graph, [x, y]: [number, number]) {
  const lit = highlight.value.lines;
  const keysOf = (index: number) => blocks[index]?.lines.flatMap(({ key }) => key ?? []) ?? [];
  const real = blocks.filter(({ role }) => role !== "unresolved");
  const block = real.findIndex((_, index) => keysOf(index).some((key) => lit.has(key)));
  if (block < 0) return keysOf(0)[0];
  if (x !== 0) return real[block + x] && keysOf(block + x)[0];
  const keys = [...new Set(real.flatMap((_, index) => keysOf(index)))];
  return keys[keys.findIndex((key) => lit.has(key)) + y];
}

/** Keeps a view in step with its graph and the selection, until the function that it returns is called. */
function follow(name: Name, view: GraphView, setMessage: (message: string) => void) {
  let shown: object | undefined;
  const reveal = () => {
    for (const key of highlight.peek().lines) if (view.reveal(key)) break;
  };
  const stops = [
    effect(() => {
      const [graph, current] = [graphs[name].value, analysis.peek()?.functions[name === "native" ? 0 : part.peek()]];
      if (!graph) return;
      if (name === "recovered") drawn.value = undefined;
      if (graph.blocks.length === 0) return setMessage("No instruction was run.");
      if (graph.blocks.length > MOST_BLOCKS) {
        return setMessage(
          `With over ${count(MOST_BLOCKS)} blocks, this graph is too large to draw. Its text is whole.`,
        );
      }
      const isNew = shown !== current;
      if (isNew) setMessage("Laying out…");
      layouters[name].layOut(graph).then(
        (layout) => {
          view.show(graph, layout, !isNew);
          if (isNew) reveal();
          if (name === "recovered") drawn.value = { graph, layout };
          shown = current;
          setMessage("");
        },
        (error) => error instanceof Cancelled || setMessage(`The graph could not be laid out: ${messageOf(error)}`),
      );
    }),
    effect(() => {
      view.highlight(highlight.value);
      if (selection.value?.from !== name) reveal();
    }),
  ];
  return () => {
    for (const stop of stops) stop();
    view.destroy();
  };
}

export function GraphPane({ name }: { name: Name }) {
  const host = useRef<HTMLDivElement>(null);
  const view = useRef<GraphView | undefined>(undefined);
  const [message, setMessage] = useState("");
  useLayoutEffect(() => {
    if (!host.current) return;
    view.current = new GraphView(host.current, name === "native", (key) => select(key, name));
    return follow(name, view.current, setMessage);
  }, [name]);

  const graph = graphs[name].value;
  const onKey = (event: KeyboardEvent) => {
    const arrow = ARROWS[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (arrow && event.shiftKey) view.current?.panBy(-arrow[0] * PAN_STEP, -arrow[1] * PAN_STEP);
    else if (arrow && graph) select(neighbour(graph, arrow) ?? selection.value?.key);
    else if (event.key === "+" || event.key === "=") view.current?.zoomBy(ZOOM_STEP);
    else if (event.key === "-") view.current?.zoomBy(1 / ZOOM_STEP);
    else if (event.key.toLowerCase() === "f") view.current?.fit();
    else return;
    event.preventDefault();
  };
  const toggleNative = () => {
    showsNative.value = !showsNative.value;
  };
  const title = name === "native" ? "Native" : "Recovered";
  const blocks = graph?.blocks.filter(({ role }) => role !== "unresolved").length ?? 0;
  return (
    <section class={`graph-pane ${name}`} aria-label={`${title} graph`}>
      <div class="pane-bar">
        <h2>{title}</h2>
        <span class="muted">{plural(blocks, "block")}</span>
        <span class="spacer" />
        {name === "recovered" && (
          <IconButton name="columns" label="Show the native graph" pressed={showsNative.value} onClick={toggleNative} />
        )}
      </div>
      <div class="stage">
        <div
          ref={host}
          class={message ? "canvas-host stale" : "canvas-host"}
          role="application"
          aria-label={`${title} blocks. The arrow keys select lines and blocks.`}
          // biome-ignore lint/a11y/noNoninteractiveTabindex: an application takes the focus and handles its own keys
          tabIndex={0}
          data-pane={name}
          onKeyDown={onKey}
          onClick={({ detail }) => detail === 2 && followSelection()}
        />
        {message && <p class="placeholder muted">{message}</p>}
        <div class="zoom">
          <IconButton name="plus" label="Zoom in" onClick={() => view.current?.zoomBy(ZOOM_STEP)} />
          <IconButton name="minus" label="Zoom out" onClick={() => view.current?.zoomBy(1 / ZOOM_STEP)} />
          <IconButton name="fit" label="Fit" onClick={() => view.current?.fit()} />
        </div>
      </div>
      {name === "native" && analysis.value && <Machine vm={analysis.value.result.report.vm} />}
    </section>
  );
}
