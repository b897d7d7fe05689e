import { engine } from "../../engine/engine";
import { toSvg } from "../../graph/export";
import type { Analysis } from "../../state/analysis";
import { listings, notes, report } from "../../state/store";
import { drawn } from "../GraphPane";
import { download } from "./download";
import { closeDialog, Modal } from "./Modal";

const FORMATS = [
  { id: "c", title: "C", extension: "c", description: "Compiles alone" },
  { id: "ir", title: "IR", extension: "ir", description: "The SSA text" },
  { id: "llvm", title: "LLVM", extension: "ll", description: "For clang and opt" },
  { id: "dot", title: "DOT", extension: "dot", description: "For Graphviz" },
  { id: "json", title: "JSON", extension: "json", description: "With the report" },
  { id: "svg", title: "SVG", extension: "svg", description: "The graph as drawn" },
] as const;

type Format = (typeof FORMATS)[number];

async function textFor({ options }: Analysis, id: Format["id"]) {
  if (id !== "svg") return engine.call("emit", options, id, notes.value);
  return drawn.value ? toSvg(drawn.value.graph, drawn.value.layout, listings.ir.value?.lines[0]?.text ?? "") : "";
}

export function Export({ analysis }: { analysis: Analysis }) {
  const save = ({ id, extension }: Format) => {
    closeDialog();
    textFor(analysis, id).then((text) => download(analysis.result.name, extension, text), report);
  };
  return (
    <Modal title="Export">
      <div class="formats">
        {FORMATS.map((format) => (
          <button
            key={format.id}
            type="button"
            disabled={format.id === "svg" && !drawn.value}
            onClick={() => save(format)}
          >
            <strong>{format.title}</strong> <span class="muted">{format.description}</span>
          </button>
        ))}
      </div>
      <p class="muted">Each carries all your names and comments.</p>
    </Modal>
  );
}
