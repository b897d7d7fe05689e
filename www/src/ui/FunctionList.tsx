import { useMemo, useState } from "preact/hooks";
import { count, sentence } from "../format";
import { isRunnable, liftAt, liftWholeProgram } from "../state/session";
import { analysis, type OpenProgram, program } from "../state/store";

/** The rest are reached by typing part of a name. */
const MOST_SHOWN = 150;

interface Entry {
  address: string;
  name: string | null;
  reasons?: string[];
}

function entriesOf({ candidates, named, unnamed }: OpenProgram): Entry[] {
  const ranked = new Set(candidates.map(({ address }) => address));
  const others: Entry[] = [...named, ...unnamed.map((address) => ({ address, name: null }))];
  return [...candidates, ...others.filter(({ address }) => !ranked.has(address))];
}

function Row({ entry: { address, name, reasons }, isCurrent }: { entry: Entry; isCurrent: boolean }) {
  return (
    <li>
      <button type="button" aria-current={isCurrent} title={reasons?.join("\n")} onClick={() => liftAt(address)}>
        <code class="name">{name ?? `sub_${address.slice(2)}`}</code>
        {name !== null && <code class="muted">{address.slice(2)}</code>}
        {reasons?.[0] && <span class="reason">{sentence(reasons[0])}</span>}
      </button>
    </li>
  );
}

export function FunctionList({ pickFile }: { pickFile: () => void }) {
  const [typed, setTyped] = useState("");
  const [open, current] = [program.value, analysis.value?.result];
  const known = useMemo(() => (open ? entriesOf(open) : []), [open]);
  const isWhole = analysis.value?.options.program ?? false;
  const isListed = !current || isWhole || known.some(({ address }) => address === current.address);
  const entries = isListed ? known : [{ address: current.address, name: current.name }, ...known];
  const wanted = typed.trim().toLowerCase();
  const matching = entries.filter((it) => it.address.includes(wanted) || it.name?.toLowerCase().includes(wanted));
  const shown = matching.slice(0, MOST_SHOWN);
  const groups = [
    { title: "Likely protected", members: shown.filter((entry) => entry.reasons) },
    { title: open?.candidates.length ? "Other functions" : "", members: shown.filter((entry) => !entry.reasons) },
  ];
  const submit = (event: Event) => {
    event.preventDefault();
    const [only, other] = matching;
    if (wanted) void liftAt(only?.name?.toLowerCase().includes(wanted) && !other ? only.address : typed.trim());
    setTyped("");
  };
  return (
    <section class="functions" aria-labelledby="functions">
      <h2 id="functions">Functions</h2>
      <form onSubmit={submit}>
        <input
          type="search"
          aria-label="Function name or address"
          placeholder="Name or address"
          spellcheck={false}
          value={typed}
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
      </form>
      <div class="list">
        {open && isRunnable(open) && !wanted && (
          <ul>
            <li>
              <button type="button" aria-current={isWhole} onClick={liftWholeProgram}>
                <span class="name">Whole program</span>
                <span class="reason">From its start to its exit, as one function</span>
              </button>
            </li>
          </ul>
        )}
        {groups.map(
          ({ title, members }) =>
            members.length > 0 && (
              <div key={title}>
                {title && <h3>{title}</h3>}
                <ul>
                  {members.map((entry) => (
                    <Row
                      key={entry.address + entry.name}
                      entry={entry}
                      isCurrent={!isWhole && entry.address === current?.address}
                    />
                  ))}
                </ul>
              </div>
            ),
        )}
        {matching.length > shown.length && (
          <p class="muted">{count(matching.length - shown.length)} more. Type to narrow.</p>
        )}
        {wanted && matching.length === 0 && <p class="muted">Press Enter to lift at this address.</p>}
        {open?.info.holds === "excerpt" && (
          <p class="muted">
            This came from a link, with only the bytes of one analysis. For other functions,{" "}
            <button type="button" class="link" onClick={pickFile}>
              open the file
            </button>
            .
          </p>
        )}
      </div>
    </section>
  );
}
