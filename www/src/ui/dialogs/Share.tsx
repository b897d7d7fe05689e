import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { engine } from "../../engine/engine";
import { count, plural } from "../../format";
import type { Analysis } from "../../state/analysis";
import { fullLink, withFragment } from "../../state/persistence";
import { notes, program, report } from "../../state/store";
import { Icon } from "../Icon";
import { download } from "./download";
import { Modal } from "./Modal";

/** About where chat tools cut a link. */
const CHAT_LIMIT = 2000;

function Link({ title, fragment, children }: { title: string; fragment: string; children: ComponentChildren }) {
  const [outcome, setOutcome] = useState<"copied" | "refused">();
  const link = withFragment(fragment);
  // Outside a secure context there is no clipboard object at all.
  const copy = async () => navigator.clipboard.writeText(link);
  const onClick = () =>
    copy().then(
      () => setOutcome("copied"),
      () => setOutcome("refused"),
    );
  return (
    <section aria-label={title}>
      <div class="heading">
        <h3>{title}</h3>
        <span class={link.length > CHAT_LIMIT ? "chip warn" : "chip"}>{plural(link.length, "character")}</span>
        <span class="spacer" />
        <button type="button" aria-label={`Copy ${title.toLowerCase()}`} onClick={onClick}>
          <Icon name={outcome === "copied" ? "check" : "link"} />
          <span role="status">{outcome === "copied" ? "Copied" : "Copy"}</span>
        </button>
      </div>
      <p>{children}</p>
      {link.length > CHAT_LIMIT && <p class="warn">Chat tools cut links at about {count(CHAT_LIMIT)} characters.</p>}
      {outcome === "refused" && (
        <label>
          <span>The browser refused the clipboard. Copy it from here:</span>
          <input readOnly value={link} onFocus={(event) => event.currentTarget.select()} />
        </label>
      )}
    </section>
  );
}

export function Share({ analysis }: { analysis: Analysis }) {
  const [links, setLinks] = useState<[full: string | undefined, short: string]>();
  useEffect(() => {
    const short = engine.call("shortLink", analysis.options, notes.value);
    Promise.all([fullLink(analysis, notes.value), short]).then(setLinks, report);
  }, [analysis]);
  const save = () =>
    engine
      .call("projectFile", analysis.options, notes.value)
      .then((text) => download(analysis.result.name, "unvirt", text), report);
  const held = program.value?.info.holds === "file" ? "the whole file" : "the bytes that came with the link";
  return (
    <Modal title="Share">
      {!links && <p class="muted">Making the links…</p>}
      {links?.[0] !== undefined && (
        <Link title="Link" fragment={links[0]}>
          <strong>
            It contains{" "}
            {analysis.options.program
              ? "your whole program and its data files"
              : "the bytes of your file that the analysis read"}
          </strong>
          , with your options, names, comments and selection. Whoever opens it needs no file.
        </Link>
      )}
      {links && links[0] === undefined && <p class="warn">A link cannot hold what this analysis needs.</p>}
      {links && (
        <Link title="Short link" fragment={links[1]}>
          It contains none of the file’s bytes. It names the file by its hash, and asks whoever opens it for their copy.
        </Link>
      )}
      <section aria-label="Project file">
        <div class="heading">
          <h3>Project file</h3>
          <span class="spacer" />
          <button type="button" onClick={save}>
            <Icon name="download" /> Download
          </button>
        </div>
        <p>
          It contains {held} and your work. Drop it on this page, or give it to <code>unvirt lift</code>.
        </p>
      </section>
    </Modal>
  );
}
