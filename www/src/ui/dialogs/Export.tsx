import { engine } from "../../engine/engine";
import { toSvg } from "../../graph/export";
import type { Analysis } from "../../state/analysis";
import { annotations, listings, notes, program, report } from "../../state/store";
import { task } from "../../state/tasks";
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

/** `a.exe` is saved as `a.patched.exe`. */
function saveBinary(kind: "patched" | "unpacked", make: () => Promise<Uint8Array>) {
  const [, stem = "program", extension] = /^(.+?)(\.\w+)?$/s.exec(program.value?.info.file.name ?? "") ?? [];
  closeDialog();
  void task(`Making the ${kind} file`, async (wait) => download(stem, kind + (extension ?? ""), await wait(make())));
}

function Binaries({ analysis: { options } }: { analysis: Analysis }) {
  const open = program.value;
  if (open?.info.holds !== "file" || open.info.file.raw) return null;
  const patch = () => engine.call("patch", options, annotations.value);
  return (
    <div class="formats">
      <button type="button" disabled={options.program} onClick={() => saveBinary("patched", patch)}>
        <strong>Patched file</strong> <span class="muted">Runs the recovered code</span>
      </button>
      {open.unpacking && (
        <button type="button" onClick={() => saveBinary("unpacked", () => engine.call("unpackedFile"))}>
          <strong>Unpacked file</strong> <span class="muted">As its loader left it</span>
        </button>
      )}
    </div>
  );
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
      <Binaries analysis={analysis} />
    </Modal>
  );
}
