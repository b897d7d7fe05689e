import { effect } from "@preact/signals";
import { render } from "preact";
import { engine } from "./engine/engine";
import { fetchRest } from "./engine/parts";
import { examples } from "./examples";
import { layouters } from "./graph/layouter";
import { keepSite } from "./offline/keep";
import { startPersistence } from "./state/persistence";
import { analysis, busy, program, report } from "./state/store";
import { App } from "./ui/App";
import { listenForInput } from "./ui/input";
import { listenForKeys } from "./ui/keys";

/** With no graph by now, the user is reading or looking for a file, and the network is free. */
const IDLE_MILLISECONDS = 5000;

/** A failure here goes unreported: what is needed later is fetched then. */
async function loadTheRest() {
  await new Promise((resolve) => {
    setTimeout(resolve, IDLE_MILLISECONDS);
    effect(() => void (analysis.value && resolve(undefined)));
  });
  await fetchRest();
  await keepSite();
}

async function warmUp() {
  for (const layouter of Object.values(layouters)) layouter.warmUp();
  const example = examples.find(({ id }) => id === "loop");
  const source = await example?.source();
  if (example && source && !busy.value && !program.value) await engine.call("warmUp", source, example.options);
}

render(<App />, document.getElementById("app") as HTMLElement);
listenForInput();
listenForKeys();
void startPersistence();
warmUp().catch(report);
loadTheRest().catch(() => {});
