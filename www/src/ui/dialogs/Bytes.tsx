// Pasted text and files with no header, which need a mode and a base address.

import { useEffect, useState } from "preact/hooks";
import { sideEngine } from "../../engine/engine";
import { messageOf } from "../../engine/remote";
import type { FileSource, RawCode } from "../../engine/types";
import { inPageWords, plural } from "../../format";
import { isUnknownFormat, open } from "../../state/session";
import { closeDialog, Modal } from "./Modal";

const USUAL_BASE = "0x401000";
const PREVIEW_BYTES = 12;

/** The analysis worker may be in the middle of a lift. */
const engine = sideEngine();

function RawFields({ raw, onChange }: { raw: RawCode; onChange: (change: Partial<RawCode>) => void }) {
  return (
    <div class="fields">
      <label>
        <span>Mode</span>
        <select value={raw.bits} onChange={(event) => onChange({ bits: Number(event.currentTarget.value) })}>
          <option value={64}>64-bit</option>
          <option value={32}>32-bit</option>
        </select>
      </label>
      <label class="grow">
        <span>Base address</span>
        <input value={raw.base} onInput={(event) => onChange({ base: event.currentTarget.value })} />
      </label>
    </div>
  );
}

function Footer({ problem, text }: { problem: string | undefined; text: string }) {
  return (
    <div class="footer">
      {problem ? (
        <p class="bad" role="alert">
          {problem}
        </p>
      ) : (
        <p class="muted" role="status">
          {text}
        </p>
      )}
      <button type="submit" class="primary">
        Lift
      </button>
    </div>
  );
}

/** The dialog stays open if the source cannot be loaded, so that nothing typed is lost. */
async function submit(source: FileSource) {
  await engine.call("inspect", source);
  closeDialog();
  void open(source);
}

export function Raw({ file }: { file: FileSource }) {
  const [raw, setRaw] = useState({ base: USUAL_BASE, bits: 64 });
  const [problem, setProblem] = useState<string>();
  const onSubmit = () => submit({ ...file, raw }).catch((error) => setProblem(inPageWords(messageOf(error))));
  return (
    <Modal title={`Open ${file.name} as raw code`} onSubmit={onSubmit}>
      <RawFields raw={raw} onChange={(change) => setRaw({ ...raw, ...change })} />
      <Footer problem={problem} text={`${plural(file.bytes.length, "byte")}, lifted from the first.`} />
    </Modal>
  );
}

async function read(text: string) {
  const { bytes, address, bits, notation } = await engine.call("parsePasted", text);
  const file = { name: "pasted bytes", bytes };
  const image = await engine.call("inspect", file).then(
    (info) => info.image,
    // Bytes that begin as a file of a known format are not bare code, even if they cannot be loaded.
    (error) => (isUnknownFormat(error) ? null : Promise.reject(error)),
  );
  const first = Array.from(bytes.slice(0, PREVIEW_BYTES), (byte) => byte.toString(16).padStart(2, "0")).join(" ");
  const what = image ? `${image.format} file, ${image.bits}-bit` : first + (bytes.length > PREVIEW_BYTES ? " …" : "");
  const summary = `${plural(bytes.length, "byte")}, read as ${notation}: ${what}`;
  // A dump that starts at zero gives offsets, not addresses.
  const shown = { base: address && address !== "0x0" ? address : USUAL_BASE, bits: bits ?? 64 };
  return { file, summary, hasHeader: image !== null, shown };
}

export function Paste({ initial }: { initial: string }) {
  const [text, setText] = useState(initial);
  const [reading, setReading] = useState<Awaited<ReturnType<typeof read>>>();
  const [chosen, setChosen] = useState<Partial<RawCode>>({});
  const [problem, setProblem] = useState<string>();
  const complain = (error: unknown) => setProblem(inPageWords(messageOf(error)));
  const rawFor = (shown = { base: USUAL_BASE, bits: 64 }) => ({ ...shown, ...chosen });
  useEffect(() => {
    setProblem(undefined);
    if (!text.trim()) return setReading(undefined);
    let isCurrent = true;
    read(text).then(
      (reading) => isCurrent && setReading(reading),
      (error) => isCurrent && complain(error),
    );
    return () => {
      isCurrent = false;
    };
  }, [text]);
  const onSubmit = () =>
    read(text)
      .then(({ file, hasHeader, shown }) => submit(hasHeader ? file : { ...file, raw: rawFor(shown) }))
      .catch(complain);
  return (
    <Modal title="Paste bytes" onSubmit={onSubmit}>
      <label>
        <span>Hex, \x escapes, an array, a hex dump, a disassembly with its bytes, or base64</span>
        <textarea
          rows={9}
          wrap="off"
          placeholder="48 89 f8 48 01 f0 c3"
          value={text}
          onInput={(event) => setText(event.currentTarget.value)}
          onKeyDown={(event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && onSubmit()}
        />
      </label>
      {!reading?.hasHeader && (
        <RawFields raw={rawFor(reading?.shown)} onChange={(change) => setChosen({ ...chosen, ...change })} />
      )}
      <Footer problem={problem} text={reading?.summary ?? "Bare code, or a whole file."} />
    </Modal>
  );
}
