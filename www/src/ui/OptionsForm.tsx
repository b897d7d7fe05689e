import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Limits, Options } from "../engine/types";
import { lift } from "../state/session";
import { program, report, requested, typedOptions } from "../state/store";

const LIMITS: Record<keyof Limits, string> = {
  steps: "Instructions",
  terms: "Terms",
  blocks: "Blocks",
  startupSteps: "Start-up instructions",
  checkSteps: "Self-check instructions",
  nesting: "Nesting in a header",
};

/** What each field shows for some options. */
function fieldsOf(options: Options): Record<string, string | boolean> {
  const limits = Object.keys(LIMITS).map((name) => [name, String(options.limits?.[name as keyof Limits] ?? "")]);
  return {
    signature: options.signature ?? "",
    types: options.types ?? "",
    arguments: options.arguments?.join(", ") ?? "",
    private: options.private?.join(" ") ?? "",
    constant: options.constant?.join(" ") ?? "",
    variable: options.variable?.join(" ") ?? "",
    follow: options.follow?.join(" ") ?? "",
    keepCalls: options.keepCalls?.join(" ") ?? "",
    argv: options.argv?.join("\n") ?? "",
    startup: options.startup ?? false,
    mayStart: !options.noStartup,
    check: !options.noCheck,
    ...Object.fromEntries(limits),
  };
}

function optionsOf(form: FormData, others: Options): Options {
  const text = (name: string) => String(form.get(name) ?? "");
  const split = (text: string, separator: RegExp) => text.split(separator).filter(Boolean);
  // A comma alone does not separate names, since Mach-O writes `__DATA,__bss`.
  const names = (name: string) => split(text(name).replace(/\s*([-–])\s*/g, "$1"), /,?\s+|,(?!__)/);
  const limits = Object.keys(LIMITS).flatMap((name) => (text(name) ? [[name, Number(text(name))]] : []));
  return {
    ...others,
    signature: text("signature").trim() || null,
    types: text("types").trim() ? text("types") : null,
    arguments: split(text("arguments").replace(/\s*=\s*/g, "="), /[\s,;]+(?=[^\s,;=]+=)|^\s+|[\s,;]+$/),
    private: names("private"),
    constant: names("constant"),
    variable: names("variable"),
    follow: names("follow"),
    keepCalls: names("keepCalls"),
    argv: split(text("argv"), /\r?\n/),
    startup: form.has("startup"),
    noStartup: !form.has("mayStart") && !form.has("startup"),
    noCheck: !form.has("check"),
    limits: Object.fromEntries(limits),
  };
}

function Field({ label, children }: { label: string; children: ComponentChildren }) {
  return (
    // biome-ignore lint/a11y/noLabelWithoutControl: the control is among the children
    <label>
      <span>{label}</span>
      {children}
    </label>
  );
}

export function OptionsForm() {
  const form = useRef<HTMLFormElement>(null);
  const field = (name: string) => form.current?.elements.namedItem(name) as HTMLInputElement;
  const options = requested.value;
  const readForm = () => {
    if (form.current) typedOptions.value = optionsOf(new FormData(form.current), options);
  };
  useLayoutEffect(() => {
    for (const [name, value] of Object.entries(fieldsOf(options))) {
      if (typeof value === "boolean") field(name).checked = value;
      else field(name).value = value;
    }
    typedOptions.value = options;
  }, [options]);

  const submit = (event: Event) => {
    event.preventDefault();
    readForm();
    void lift(typedOptions.value);
  };
  const submitOnEnter = (event: KeyboardEvent) => event.key === "Enter" && submit(event);
  const loadHeader = (event: DragEvent | ClipboardEvent) => {
    const file = ("dataTransfer" in event ? event.dataTransfer : event.clipboardData)?.files[0];
    if (!file) return;
    event.preventDefault();
    file
      .text()
      .then((text) => Object.assign(field("types"), { value: text }))
      .then(readForm, report);
  };
  const defaults = program.value?.info.options.limits;
  return (
    <form
      ref={form}
      class="options"
      aria-labelledby="options"
      spellcheck={false}
      autocomplete="off"
      onSubmit={submit}
      onInput={readForm}
    >
      <h2 id="options">Options</h2>
      <Field label="Signature">
        <textarea name="signature" rows={3} placeholder="Inferred from use" onKeyDown={submitOnEnter} />
      </Field>
      <Field label="Fixed arguments">
        <input name="arguments" placeholder="key=0x1234, n=8" />
      </Field>
      <Field label="Private memory">
        <input name="private" placeholder=".vmp0 or 5000-6000" />
      </Field>
      <Field label="Types">
        <textarea
          name="types"
          rows={2}
          placeholder="Paste or drop a C header"
          data-takes-files
          onDrop={loadHeader}
          onPaste={loadHeader}
        />
      </Field>
      <label class="check">
        <input name="startup" type="checkbox" /> Run start-up first
      </label>
      <details>
        <summary>More options</summary>
        <Field label="Program arguments, one a line">
          <textarea name="argv" rows={2} />
        </Field>
        <Field label="Calls to keep">
          <input name="keepCalls" placeholder="Names or addresses" />
        </Field>
        <Field label="Calls to follow">
          <input name="follow" placeholder="Names or addresses" />
        </Field>
        <Field label="Constant memory">
          <input name="constant" placeholder="Has its loaded value" />
        </Field>
        <Field label="Variable memory">
          <input name="variable" placeholder="Never constant or private" />
        </Field>
        <label class="check">
          <input name="mayStart" type="checkbox" /> Run start-up if needed
        </label>
        <label class="check">
          <input name="check" type="checkbox" /> Check the result
        </label>
        <h3>Limits</h3>
        {Object.entries(LIMITS).map(([name, label]) => (
          <Field key={name} label={label}>
            <input name={name} type="number" min={0} placeholder={String(defaults?.[name as keyof Limits] ?? "")} />
          </Field>
        ))}
      </details>
      <button type="submit" class="primary" disabled={!options.at}>
        Lift
      </button>
    </form>
  );
}
