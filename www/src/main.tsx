import { render } from "preact";
import { engine } from "./engine/engine";
import { examples } from "./examples";
import { layouters } from "./graph/layouter";
import { startPersistence } from "./state/persistence";
import { busy, program, report } from "./state/store";
import { App } from "./ui/App";
import { listenForInput } from "./ui/input";
import { listenForKeys } from "./ui/keys";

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
