import type { Signal } from "@preact/signals";
import type { ComponentChildren } from "preact";

interface Props<Id extends string> {
  /** Names the group for assistive technology, and prefixes its ids. */
  name: string;
  titles: Record<Id, string>;
  current: Signal<Id>;
  tools?: ComponentChildren;
  children: ComponentChildren;
}

export function Tabs<Id extends string>({ name, titles, current, tools, children }: Props<Id>) {
  const ids = Object.keys(titles) as Id[];
  const choose = (id: Id) => {
    current.value = id;
  };
  const step = ({ key }: KeyboardEvent) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
    const next = by && ids.at((ids.indexOf(current.value) + by) % ids.length);
    if (!next) return;
    choose(next);
    document.getElementById(`${name}-${next}`)?.focus();
  };
  return (
    <section class={`tabbed ${name.toLowerCase()}`} aria-label={name}>
      <div class="pane-bar">
        <div role="tablist" aria-label={name} onKeyDown={step}>
          {ids.map((id) => (
            <button
              key={id}
              id={`${name}-${id}`}
              type="button"
              role="tab"
              aria-selected={id === current.value}
              aria-controls={`${name}-panel`}
              tabIndex={id === current.value ? 0 : -1}
              onClick={() => choose(id)}
            >
              {titles[id]}
            </button>
          ))}
        </div>
        <span class="spacer" />
        {tools}
      </div>
      <div id={`${name}-panel`} role="tabpanel" aria-labelledby={`${name}-${current.value}`}>
        {children}
      </div>
    </section>
  );
}
