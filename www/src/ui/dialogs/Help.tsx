import { Fragment } from "preact";
import { Modal } from "./Modal";

const KEYS: [keys: string, meaning: string][] = [
  ["Space", "Switch between the graphs and text alone"],
  ["Tab", "In a graph or the code, switch between C and IR"],
  ["1 2 3 4", "Show C, IR, LLVM or x86"],
  ["B", "Show or hide the native graph"],
  ["G", "Go to an address, or to any name that a pane shows"],
  ["N", "Rename the selected value, block, global or function"],
  [";", "Comment on the selection"],
  ["Enter", "Go to the selection’s definition, or lift the function called"],
  ["Esc", "Cancel, or go back. Tab then moves the focus"],
  ["↑ ↓ ← →", "Select the next line or block. With Shift, pan"],
  ["+ − F", "Zoom in, zoom out, fit"],
  ["Ctrl F", "Search the code"],
  ["?", "This help"],
];

const EDGES: [kind: string, meaning: string][] = [
  ["taken", "Taken"],
  ["not-taken", "Not taken"],
  ["jump", "Unconditional"],
  ["loop", "Back to a loop’s head"],
  ["switch", "Switch case"],
  ["unresolved", "Unresolved"],
];

export function Help() {
  return (
    <Modal title="Keys and edges">
      <dl class="keys">
        {KEYS.map(([keys, meaning]) => (
          <Fragment key={keys}>
            <dt>
              {keys.split(" ").map((key) => (
                <kbd key={key}>{key}</kbd>
              ))}
            </dt>
            <dd>{meaning}</dd>
          </Fragment>
        ))}
      </dl>
      <ul class="legend">
        {EDGES.map(([kind, meaning]) => (
          <li key={kind}>
            <svg class="graph" width={36} height={10} aria-hidden="true">
              <g class={kind === "loop" ? "edge jump loop" : `edge ${kind}`}>
                <path class="wire" d="M0 5h29" />
                <path class="arrow" d="M36 5l-8 -4.5v9z" />
              </g>
            </svg>
            {meaning}
          </li>
        ))}
      </ul>
    </Modal>
  );
}
