// A read-only CodeMirror that colours a listing and lights the selection in it.

import { standardKeymap } from "@codemirror/commands";
import { openSearchPanel, search, searchKeymap } from "@codemirror/search";
import { EditorState, type Range, StateEffect, StateField } from "@codemirror/state";
import { Decoration, EditorView, keymap, lineNumbers, ViewPlugin, type ViewUpdate } from "@codemirror/view";
import type { GraphHighlight } from "../graph/view";
import { type Line, type Listing, type Mark, textOf } from "../listing/listing";
import { tokenize } from "../listing/tokens";
import editorRules from "../styles/editor.css?inline";
import tokenRules from "../styles/tokens.css?inline";

const ASSIGNMENT = /^ ([-+*/%&|^]|<<|>>)?= /;

const setHighlight = StateEffect.define<GraphHighlight>();

const highlightField = StateField.define<GraphHighlight | undefined>({
  create: () => undefined,
  update: (lit, { effects }) => effects.find((effect) => effect.is(setHighlight))?.value ?? lit,
});

const marksOf = (listing: Listing, line: Line): Mark[] =>
  line.marks ?? tokenize(listing, line).flatMap(({ from, to, key }) => (key === undefined ? [] : { from, to, key }));

/** The innermost value at a column, or else what the line is about. */
function keyAt(listing: Listing, line: Line, column: number) {
  const marks = marksOf(listing, line).filter(({ from, to }) => from <= column && column <= to);
  return marks.toSorted((a, b) => a.to - a.from - (b.to - b.from))[0]?.key ?? line.key ?? line.block;
}

function decorate(listing: Listing, view: EditorView) {
  const { doc } = view.state;
  const lit = view.state.field(highlightField);
  const variable = listing.variables?.get(lit?.key ?? "");
  const ranges: Range<Decoration>[] = [];
  for (let number = doc.lineAt(view.viewport.from).number; number <= doc.lineAt(view.viewport.to).number; number++) {
    const [line, start] = [listing.lines[number - 1], doc.line(number).from];
    if (!line) continue;
    const mark = (from: number, to: number, name: string) =>
      from < to && ranges.push(Decoration.mark({ class: name }).range(start + from, start + to));
    if (line.key !== undefined && lit?.lines.has(line.key)) ranges.push(Decoration.line({ class: "lit" }).range(start));
    if (line.block !== undefined && line.block === lit?.block) {
      ranges.push(Decoration.line({ class: "in-block" }).range(start));
    }
    for (const { from, to, key } of marksOf(listing, line)) {
      if (!lit?.lines.has(key)) {
        if (line.text.slice(from, to) === variable) mark(from, to, "same-variable");
        continue;
      }
      const isAssigned = line.marks ? ASSIGNMENT.test(line.text.slice(to)) : key === line.key && from <= 2;
      mark(from, to, isAssigned ? "definition" : "use");
    }
    for (const { from, to, style } of tokenize(listing, line)) mark(from, to, `token-${style}`);
  }
  return Decoration.set(ranges, true);
}

export class Editor {
  #view: EditorView;
  #listing: Listing | undefined;

  constructor(
    host: HTMLElement,
    private readonly onSelect: (key: string | undefined) => void,
  ) {
    // In a shadow root CodeMirror adopts its style sheet. Elsewhere it inlines it, which the page's policy forbids.
    const root = host.attachShadow({ mode: "open", delegatesFocus: true });
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(tokenRules + editorRules);
    root.adoptedStyleSheets = [sheet];
    this.#view = new EditorView({ parent: root, root });
  }

  destroy() {
    this.#view.destroy();
  }

  openSearch() {
    openSearchPanel(this.#view);
  }

  /** With `keepPlace`, the listing is the last one with other names or comments. */
  show(listing: Listing, label: string, keepPlace: boolean) {
    const { scrollTop, scrollLeft } = this.#view.scrollDOM;
    const caretLine = this.#view.state.doc.lineAt(this.#view.state.selection.main.head).number;
    const colours = ViewPlugin.define(
      (view) => ({
        decorations: decorate(listing, view),
        update({ view }: ViewUpdate) {
          this.decorations = decorate(listing, view);
        },
      }),
      { decorations: (plugin) => plugin.decorations },
    );
    const selectAtCaret = EditorView.updateListener.of(({ state, transactions }) => {
      if (!transactions.some((transaction) => transaction.isUserEvent("select"))) return;
      const { head } = state.selection.main;
      const { number, from } = state.doc.lineAt(head);
      const line = listing.lines[number - 1];
      this.onSelect(line && keyAt(listing, line, head - from));
    });
    const extensions = [
      EditorState.readOnly.of(true),
      EditorState.lineSeparator.of("\n"),
      EditorView.contentAttributes.of({ "aria-label": label, inputmode: "none", tabindex: "0" }),
      listing.language === "x86" ? [] : lineNumbers(),
      listing.language === "c" ? EditorView.lineWrapping : [],
      search({ top: true }),
      keymap.of([...searchKeymap, ...standardKeymap]),
      highlightField,
      colours,
      selectAtCaret,
    ];
    this.#listing = listing;
    this.#view.setState(EditorState.create({ doc: textOf(listing), extensions }));
    const { doc } = this.#view.state;
    if (keepPlace) this.#view.dispatch({ selection: { anchor: doc.line(Math.min(caretLine, doc.lines)).from } });
    this.#view.scrollDOM.scrollTo(keepPlace ? scrollLeft : 0, keepPlace ? scrollTop : 0);
  }

  highlight(lit: GraphHighlight, reveal: boolean) {
    const lines = (reveal && lit.key !== undefined && this.#listing?.lines) || [];
    const tests = [
      // Where a function is defined.
      (line: Line) =>
        line.part !== undefined && /^\w/.test(line.text) && line.marks?.some(({ key }) => key === lit.key),
      (line: Line) => line.key !== undefined && lit.lines.has(line.key),
      (line: Line) => line.block !== undefined && line.marks?.some(({ key }) => lit.lines.has(key)),
      (line: Line) => line.block !== undefined && line.block === lit.block,
    ];
    const index = tests.map((test) => lines.findIndex(test)).find((index) => index >= 0);
    if (index === undefined) return this.#view.dispatch({ effects: setHighlight.of(lit) });
    const anchor = this.#view.state.doc.line(index + 1).from;
    this.#view.dispatch({ selection: { anchor }, effects: setHighlight.of(lit) });
    // CodeMirror's own scrolling would also move the page, which on a phone takes the graph out of sight.
    this.#view.requestMeasure({
      read: ({ scrollDOM: { scrollTop, clientHeight } }) => {
        const { top, bottom } = this.#view.lineBlockAt(anchor);
        return top < scrollTop || bottom + 16 > scrollTop + clientHeight ? top - clientHeight / 3 : scrollTop;
      },
      write: (top, { scrollDOM }) => scrollDOM.scrollTo({ top }),
    });
  }
}
