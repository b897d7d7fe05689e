import { useLayoutEffect, useRef } from "preact/hooks";
import { count } from "../format";
import iconUrl from "../icon.svg";
import { goHome } from "../state/persistence";
import { openFiles } from "../state/session";
import { storageFaults } from "../state/storage";
import { analysis, busy, type Dialog, dialog, notice, program } from "../state/store";
import { cancel } from "../state/tasks";
import { isDark, toggleTheme } from "../state/theme";
import { Dialogs } from "./dialogs/Dialogs";
import { Icon, IconButton, type IconName } from "./Icon";
import { Welcome } from "./Welcome";
import { Workbench } from "./Workbench";

const PHASES = {
  unpack: "unpacking",
  startup: "running start-up",
  explore: "exploring",
  simplify: "simplifying",
  check: "checking",
};

const opens = (wanted: Dialog) => () => {
  dialog.value = wanted;
};

function Action(props: { icon: IconName; label: string; onClick: () => void; disabled?: boolean }) {
  return (
    <button type="button" class="quiet" aria-label={props.label} disabled={props.disabled} onClick={props.onClick}>
      <Icon name={props.icon} />
      <span class="wide-only">{props.label}</span>
    </button>
  );
}

function TopBar({ pickFile }: { pickFile: () => void }) {
  const info = program.value?.info;
  return (
    <header class="top-bar">
      <button type="button" class="quiet brand" title="Back to the first screen" onClick={goHome}>
        <img src={iconUrl} alt="" width={22} height={22} />
        unvirt
      </button>
      {info?.image && (
        <>
          <h1 title={`SHA-256 ${info.file.sha256}`}>{info.file.name}</h1>
          <span class="chip wide-only">
            {info.image.format} · {info.image.bits}-bit
          </span>
          {program.value?.unpacking?.wasPacked && <span class="chip wide-only">Unpacked</span>}
        </>
      )}
      <span class="spacer" />
      {info && (
        <>
          <Action icon="open" label="Open" onClick={pickFile} />
          <Action icon="paste" label="Paste" onClick={opens({ kind: "paste", text: "" })} />
          <Action icon="download" label="Export" disabled={!analysis.value} onClick={opens({ kind: "export" })} />
          <Action icon="link" label="Share" disabled={!analysis.value} onClick={opens({ kind: "share" })} />
        </>
      )}
      <IconButton
        name={isDark.value ? "sun" : "moon"}
        label={isDark.value ? "Light theme" : "Dark theme"}
        onClick={toggleTheme}
      />
      <IconButton name="help" label="Help" onClick={opens({ kind: "help" })} />
    </header>
  );
}

function Busy() {
  if (!busy.value) return null;
  const { label, progress } = busy.value;
  return (
    <div class="toast busy" role="status">
      <span class="spinner" />
      <span>
        <strong>{label}</strong>
        {progress && (
          <span class="muted" aria-hidden="true">
            {` ${PHASES[progress.phase]} · ${count(progress.steps)} instructions`}
            {progress.blocks > 0 && ` · ${count(progress.blocks)} blocks`}
          </span>
        )}
      </span>
      <button type="button" onClick={cancel}>
        Cancel
      </button>
    </div>
  );
}

function Notice() {
  if (!notice.value) return null;
  const { text, tone, action } = notice.value;
  const dismiss = () => {
    notice.value = undefined;
  };
  return (
    <div class={`toast ${tone}`} role={tone === "error" ? "alert" : "status"}>
      {tone === "error" && <Icon name="warning" />}
      <span>{text}</span>
      {action && (
        <button type="button" onClick={action.run}>
          {action.label}
        </button>
      )}
      <IconButton name="close" label="Dismiss" onClick={dismiss} />
    </div>
  );
}

function StorageWarning() {
  const { notes, work } = storageFaults.value;
  if (!(notes ?? work)) return null;
  return (
    <p class="storage-warning" role="alert">
      <Icon name="warning" />
      <span>
        The browser could not save your work, because {notes ?? work}. It is kept until this tab is closed: use Share to
        save a project file.
      </span>
    </p>
  );
}

export function App() {
  const picker = useRef<HTMLInputElement>(null);
  const info = program.value?.info;
  // On a phone the whole page scrolls, and a new program starts at its top.
  useLayoutEffect(() => void scrollTo(0, 0), [info]);
  const pickFile = () => picker.current?.click();
  const picked = ({ currentTarget: input }: { currentTarget: HTMLInputElement }) => {
    if (input.files?.length) void openFiles([...input.files]);
    // Picking the same file again must be a change too.
    input.value = "";
  };
  return (
    <>
      <TopBar pickFile={pickFile} />
      <StorageWarning />
      <input ref={picker} type="file" multiple hidden onChange={picked} />
      {program.value ? <Workbench pickFile={pickFile} /> : <Welcome pickFile={pickFile} />}
      <div class="toasts">
        <Busy />
        <Notice />
      </div>
      <Dialogs />
    </>
  );
}
