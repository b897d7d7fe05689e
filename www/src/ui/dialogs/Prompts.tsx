// The one-line dialogs behind G, N and the semicolon.

import { useMemo, useState } from "preact/hooks";
import { engine } from "../../engine/engine";
import { messageOf } from "../../engine/remote";
import { oneLine, sentence } from "../../format";
import { shownName } from "../../listing/listing";
import { type Analysis, instructionAt } from "../../state/analysis";
import { LONGEST_COMMENT, nameChecker } from "../../state/annotations";
import { liftAt } from "../../state/session";
import { analysis, annotations, jumpTo, pane } from "../../state/store";
import { closeDialog, Modal } from "./Modal";

interface Props {
  title: string;
  label: string;
  hint: string;
  initial?: string | undefined;
  /** Acts on the text, or says why it cannot. */
  accept: (text: string) => string | undefined | Promise<string | undefined>;
}

function Prompt({ title, label, hint, initial, accept }: Props) {
  const [text, setText] = useState(initial ?? "");
  const [objection, setObjection] = useState<string>();
  const submit = async () => {
    const objection = await accept(oneLine(text));
    if (objection === undefined) closeDialog();
    else setObjection(objection);
  };
  return (
    <Modal title={title} onSubmit={submit}>
      <label>
        <span>{label}</span>
        <input value={text} maxLength={LONGEST_COMMENT} onInput={(event) => setText(event.currentTarget.value)} />
      </label>
      <div class="footer">
        {objection === undefined ? (
          <p class="muted">{hint}</p>
        ) : (
          <p class="bad" role="alert">
            {objection}
          </p>
        )}
        <button type="submit" class="primary">
          OK
        </button>
      </div>
    </Modal>
  );
}

function note(kind: "names" | "comments", key: string, text: string) {
  const { [key]: _replaced, ...others } = annotations.value[kind];
  annotations.value = { ...annotations.value, [kind]: text ? { ...others, [key]: text } : others };
  return undefined;
}

export function Rename({ analysis, subject }: { analysis: Analysis; subject: string }) {
  const objectionTo = useMemo(() => nameChecker(analysis), [analysis]);
  const { names } = annotations.value;
  const accept = (typed: string) => {
    const name = typed.replace(/^[%@]/, "");
    return (name && objectionTo(subject, name, names)) || note("names", subject, name);
  };
  const title = `Rename ${shownName(subject, annotations.value)}`;
  return (
    <Prompt
      title={title}
      label="Name"
      hint="Leave it empty for the original."
      initial={names[subject]}
      accept={accept}
    />
  );
}

export function Comment({ subject }: { subject: string }) {
  return (
    <Prompt
      title={`Comment on ${shownName(subject, annotations.value)}`}
      label="Comment"
      hint="Leave it empty to remove it."
      initial={annotations.value.comments[subject]}
      accept={(text) => note("comments", subject, text)}
    />
  );
}

async function go(text: string) {
  const current = analysis.value;
  const isCalled = (key: string) => key === text || [text, `%${text}`].includes(shownName(key, annotations.value));
  const key = [...(current?.subjects.keys() ?? [])].find((key) => !key.startsWith("@") && isCalled(key));
  if (key !== undefined) return void jumpTo(key);
  try {
    const address = await engine.call("resolve", text);
    if (!current || instructionAt(current, address) === undefined) return void liftAt(text);
    pane.value = "x86";
    return void jumpTo(address);
  } catch (error) {
    return sentence(messageOf(error));
  }
}

export function GoTo() {
  const hint = "An address outside this function is lifted.";
  return <Prompt title="Go to" label="Address, symbol, block or value" hint={hint} accept={go} />;
}
