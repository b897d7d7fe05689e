export const count = (number: number) => number.toLocaleString("en-US");

export const plural = (number: number, noun: string) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function duration(milliseconds: number) {
  if (milliseconds >= 1000) return `${(milliseconds / 1000).toFixed(1)} s`;
  return `${milliseconds.toFixed(milliseconds < 10 ? 1 : 0)} ms`;
}

export const sentence = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

export const shorten = (text: string, length: number) =>
  text.length > length ? `${text.slice(0, length - 1)}…` : text;

/** Text with nothing that could start a new line or reorder the ones around it. */
export const oneLine = (text: string) => text.replace(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]+/gu, " ").trim();

/** What the page calls each of the command's options. */
const FIELDS: Record<string, string> = {
  arg: "Fixed arguments",
  argv: "Program arguments",
  base: "Base address",
  bits: "Mode",
  constant: "Constant memory",
  follow: "Calls to follow",
  "keep-call": "Calls to keep",
  "max-blocks": "Limits: Blocks",
  "max-check-steps": "Limits: Self-check instructions",
  "max-nesting": "Limits: Nesting in a header",
  "max-startup-steps": "Limits: Start-up instructions",
  "max-steps": "Limits: Instructions",
  "max-terms": "Limits: Terms",
  private: "Private memory",
  signature: "Signature",
  startup: "Run start-up first",
  types: "Types",
  variable: "Variable memory",
  width: "Bits",
};

/** A message of the library as a sentence, with the page's fields in place of the command's flags. */
export const inPageWords = (message: string) =>
  sentence(
    message
      .replace(/ \(raise it with --max-\w+-size\)/, "")
      .replace(/--([a-z][a-z-]*[a-z])/g, (flag, name) => (Object.hasOwn(FIELDS, name) ? `“${FIELDS[name]}”` : flag)),
  );
