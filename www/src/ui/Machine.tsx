import type { Report } from "../engine/types";
import { plural } from "../format";

/** What lifting found of the interpreter. */
export function Machine({ vm: { programCounters, bytecode } }: { vm: Report["vm"] }) {
  if (programCounters.length + bytecode.length === 0) return <p class="machine muted">No VM was found.</p>;
  return (
    <dl class="machine" tabIndex={0}>
      <dt>{bytecode.length > 0 ? "VM counter" : "State in"}</dt>
      <dd>{programCounters.length > 0 ? <code>{programCounters.join(", ")}</code> : "Not found"}</dd>
      {bytecode.length > 0 && (
        <>
          <dt>Byte code</dt>
          <dd>
            {bytecode.map(({ start, end }) => (
              <div key={start}>
                <code>
                  {start}–<wbr />
                  {end}
                </code>{" "}
                <span class="muted size">{plural(Number(BigInt(end) - BigInt(start)), "byte")}</span>
              </div>
            ))}
          </dd>
        </>
      )}
    </dl>
  );
}
