import { signal, useSignalEffect } from "@preact/signals";
import { localName, shownName } from "../listing/listing";
import { type Analysis, instructionAt, isAddress } from "../state/analysis";
import { analysis, annotations, busy, dock, pane, selection, showsGraph, showsNative } from "../state/store";
import { CodePane } from "./CodePane";
import { ConsoleBox } from "./ConsoleBox";
import { FunctionList } from "./FunctionList";
import { GraphPane } from "./GraphPane";
import { IconButton } from "./Icon";
import { annotate } from "./keys";
import { NotesBox } from "./NotesBox";
import { OptionsForm } from "./OptionsForm";
import { RunBox } from "./RunBox";
import { SimplifyBox } from "./SimplifyBox";
import { Splitter } from "./Splitter";
import { Summary } from "./Summary";
import { Tabs } from "./Tabs";
import { Trust } from "./Trust";

/** Three columns need a wide window. In a narrower one the native graph goes above the recovered one. */
const narrow = matchMedia("(width < 1300px)");
const isStacked = signal(narrow.matches);
narrow.onchange = () => {
  isStacked.value = narrow.matches;
};

function StatusBar() {
  const [current, key] = [analysis.value, selection.value?.key];
  if (!current || key === undefined) {
    return (
      <p class="status-bar muted wide-only">
        Select a value to follow it through every pane. <kbd>G</kbd> go to <kbd>Space</kbd> graph or text <kbd>Tab</kbd>{" "}
        C or IR <kbd>?</kbd> all keys
      </p>
    );
  }
  const { block, origin = isAddress(key) ? key : undefined } = current.subjects.get(key) ?? {};
  const instruction = instructionAt(current, origin);
  return (
    <div class="status-bar">
      <span role="status" aria-label="Selection">
        <code>{shownName(key, annotations.value)}</code>
        {block !== undefined && !localName(key).startsWith("b") && (
          <>
            {" in "}
            <code>{shownName(block, annotations.value)}</code>
          </>
        )}
        {instruction !== undefined && (
          <>
            {origin === key ? " is " : " from "}
            <code>{origin === key ? instruction : `${origin} ${instruction}`}</code>
          </>
        )}
      </span>
      <span class="spacer" />
      <button type="button" class="quiet" onClick={() => annotate("rename")}>
        Rename <kbd>N</kbd>
      </button>
      <button type="button" class="quiet" onClick={() => annotate("comment")}>
        Comment <kbd>;</kbd>
      </button>
    </div>
  );
}

function Panes({ current }: { current: Analysis }) {
  const toggleGraph = () => {
    showsGraph.value = !showsGraph.value;
  };
  // The keys act on the pane that has the focus, so a new result or view takes it, unless the user is typing.
  useSignalEffect(() => {
    const wanted = analysis.value && (showsGraph.value ? "recovered" : "code");
    const frame = requestAnimationFrame(() => {
      if (document.activeElement?.matches("input, textarea, select")) return;
      document.querySelector<HTMLElement>(`[data-pane="${wanted}"]`)?.focus({ preventScroll: true });
    });
    return () => cancelAnimationFrame(frame);
  });
  return (
    <div class="panes">
      <div class={isStacked.value ? "graphs stacked" : "graphs"} hidden={!showsGraph.value}>
        {showsNative.value && (
          <>
            <GraphPane name="native" />
            <Splitter
              label="Size of the native graph"
              property="--native-share"
              initial={34}
              direction={isStacked.value ? "column" : "row"}
            />
          </>
        )}
        <GraphPane key="recovered" name="recovered" />
      </div>
      {showsGraph.value && (
        <Splitter label="Width of the graphs" property="--graph-share" initial={60} direction="row" />
      )}
      <div class="texts">
        <Tabs
          name="Code"
          titles={{ c: "C", ir: "IR", llvm: "LLVM", x86: "x86" }}
          current={pane}
          tools={<IconButton name="columns" label="Show the graphs" pressed={showsGraph.value} onClick={toggleGraph} />}
        >
          <CodePane />
        </Tabs>
        <Splitter label="Height of the code" property="--code-share" initial={60} direction="column" />
        <Tabs
          name="Tools"
          titles={{ trust: "Trust", notes: "Notes", run: "Run", console: "Console", simplify: "Simplify" }}
          current={dock}
        >
          <Trust analysis={current} hidden={dock.value !== "trust"} />
          <RunBox analysis={current} hidden={dock.value !== "run"} />
          <NotesBox hidden={dock.value !== "notes"} />
          <ConsoleBox hidden={dock.value !== "console"} />
          <SimplifyBox hidden={dock.value !== "simplify"} />
        </Tabs>
      </div>
    </div>
  );
}

function Placeholder() {
  return <p class="placeholder muted">{busy.value ? "Working…" : "Choose a function, or type an address."}</p>;
}

export function Workbench({ pickFile }: { pickFile: () => void }) {
  return (
    <div class="workbench">
      <aside aria-label="Functions and options">
        <FunctionList pickFile={pickFile} />
        <OptionsForm />
      </aside>
      <main>
        {analysis.value ? (
          <>
            <Summary analysis={analysis.value} />
            <Panes current={analysis.value} />
            <StatusBar />
          </>
        ) : (
          <Placeholder />
        )}
      </main>
    </div>
  );
}
