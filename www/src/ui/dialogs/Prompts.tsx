// The one-line dialogs behind G, N and the semicolon.

import { useState } from "preact/hooks";
import { engine } from "../../engine/engine";
import { messageOf } from "../../engine/remote";
import { oneLine, sentence } from "../../format";
import { keyIn, shownName } from "../../listing/listing";
import { type Analysis, instructionAt } from "../../state/analysis";
import { objectionTo, setNote } from "../../state/annotating";
import { LONGEST_COMMENT } from "../../state/notes";
import { liftAt } from "../../state/session";
import { analysis, annotations, jumpTo, listings, pane, part } from "../../state/store";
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
    const objection = await Promise.resolve(accept(oneLine(text))).catch((error) => sentence(messageOf(error)));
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

export function Rename({ analysis, subject }: { analysis: Analysis; subject: string }) {
  const { names } = annotations.value;
  const accept = async (typed: string) => {
    const name = typed.replace(/^[%@]/, "");
    const objection = name ? await objectionTo(analysis, subject, name) : undefined;
    return objection ? `${sentence(objection)}.` : void setNote("name", subject, name);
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
      accept={(text) => void setNote("comment", subject, text)}
    />
  );
}

/** What a name stands for in the pane on screen, or else in another. */
function keyNamed(text: string) {
  const inC = () =>
    [...(listings.c.value?.variables ?? [])].filter(([, variable]) => variable === text).map(([key]) => key);
  const inSsa = (language: "ir" | "llvm") => () =>
    ["", "%", "@"].flatMap((sigil) => listings[language].value?.keys.get(sigil + text) ?? []);
  const searches = pane.value === "c" ? [inC, inSsa("ir"), inSsa("llvm")] : [inSsa("ir"), inSsa("llvm"), inC];
  const subjects = analysis.value?.subjects;
  // The original name of what was renamed works too. A function that was not lifted is a place to go to.
  const found = [...searches.flatMap((search) => search()), keyIn(part.value, text), keyIn(part.value, `%${text}`)];
  const isElsewhere = (key: string) =>
    analysis.value?.functions.some(({ callees }) =>
      callees.some((it) => it.operand === key && it.address && !it.function),
    );
  const inText = (key: string) => (subjects?.has(key) && !isElsewhere(key)) ?? false;
  return (
    found.find((key) => inText(key) && (subjects?.get(key)?.part ?? part.value) === part.value) ?? found.find(inText)
  );
}

async function go(text: string) {
  const [current, key] = [analysis.value, keyNamed(text)];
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
