import type { ProgramInfo } from "../engine/types";
import { examples } from "../examples";
import { plural } from "../format";
import { noteCount, recent, unsaved, type Work } from "../state/recent";
import { openExample, openWork } from "../state/session";
import { awaited, dialog } from "../state/store";
import { Icon } from "./Icon";

/** A sketch of each example's shape: its edges, and the centres of its blocks. */
const SKETCHES: Record<string, [edges: string, blocks: string]> = {
  branch: ["M32 8v12M18 32V20h28v12", "32,8 18,32 46,32"],
  loop: ["M32 6v28M32 27H16V13h16", "32,6 32,20 32,34"],
  nested: ["M6 2h52v36H6zM14 8h36v24H14z", "32,20"],
  flattened: ["M32 8v22M12 30V19h40v11M32 30v8H2V8h30", "32,8 12,28 32,28 52,28"],
  crackme: ["M32 6v14M14 34V20h36v14M14 6h36", "14,6 32,6 50,6 14,34 50,34"],
  mba: ["M12 8l20 24L52 8M32 8v24M12 8h40", "12,8 32,8 52,8 32,32"],
};

function Sketch({ id }: { id: string }) {
  const [edges, blocks] = SKETCHES[id] ?? ["", ""];
  return (
    <svg class="sketch" viewBox="0 0 64 40" aria-hidden="true">
      <path d={edges} />
      {blocks.split(" ").map((centre) => (
        <rect key={centre} x={-8} y={-4} width={16} height={8} rx={2} transform={`translate(${centre})`} />
      ))}
    </svg>
  );
}

function RecentWork({ work }: { work: Work }) {
  const time = new Date(work.time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  return (
    <li>
      <button type="button" class="quiet" onClick={() => openWork(work)}>
        <code>{work.title}</code>
        <span class="muted file">{work.file.name}</span>
        {work.isEarlier && <span class="chip">earlier version</span>}
        {unsaved.value.some((it) => it.work === work) && <span class="chip warn">only in this tab</span>}
        {noteCount(work) > 0 && <span class="chip">{plural(noteCount(work), "note")}</span>}
        <span class="muted wide-only">{time}</span>
      </button>
    </li>
  );
}

function Wanted({ file }: { file: ProgramInfo["file"] }) {
  return (
    <>
      <p class="invitation">
        This link needs the file <strong>{file.name}</strong>
      </p>
      <p class="muted">
        It holds the options and notes, and none of the file’s bytes. Drop the file with this SHA-256:
        <code class="hash">{file.sha256}</code>
      </p>
    </>
  );
}

export function Welcome({ pickFile }: { pickFile: () => void }) {
  const paste = () => {
    dialog.value = { kind: "paste", text: "" };
  };
  const clear = () => {
    dialog.value = { kind: "clear" };
  };
  return (
    <main class="welcome">
      <h1>See the function under the VM</h1>
      <p class="lead">
        unvirt turns virtualized and obfuscated x86 back into a graph, SSA and C, loops included, and checks the result
        against the original.
      </p>
      <section class="drop-zone" aria-label="Open a binary">
        <Icon name="upload" />
        {awaited.value ? (
          <Wanted file={awaited.value.file} />
        ) : (
          <>
            <p class="invitation">Drop a binary here</p>
            <p class="muted">PE, ELF or Mach-O with any files that it reads, raw code, or a project file</p>
          </>
        )}
        <div class="buttons">
          <button type="button" class="primary" onClick={pickFile}>
            Choose a file
          </button>
          {!awaited.value && (
            <button type="button" onClick={paste}>
              Paste bytes
            </button>
          )}
        </div>
        <p class="muted promise">
          <Icon name="lock" /> Everything runs in this tab. No byte of your file leaves it.
        </p>
      </section>
      <section aria-labelledby="examples">
        <h2 id="examples">Or try an example</h2>
        <div class="examples">
          {examples.map((example) => (
            <button key={example.id} type="button" onClick={() => openExample(example)}>
              <Sketch id={example.id} />
              <strong>{example.title}</strong>
              <span class="muted">{example.description}</span>
            </button>
          ))}
        </div>
      </section>
      {recent().length > 0 && (
        <section aria-labelledby="recent">
          <div class="heading">
            <h2 id="recent">Recent work</h2>
            <button type="button" class="quiet" onClick={clear}>
              Clear recent work
            </button>
          </div>
          <ul class="recent">
            {recent().map((work) => (
              <RecentWork key={`${work.source} ${work.address} ${work.time}`} work={work} />
            ))}
          </ul>
        </section>
      )}
    </main>
  );
}
