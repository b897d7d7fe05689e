/** A 64-bit number as lower-case hexadecimal, such as `0x401000`. */
export type Hex = string;

export type Language = "ir" | "c" | "llvm" | "dot" | "json";

/** The settings of one lift. Each is the command's option of the same name. */
export interface Options {
  /** A hexadecimal address or a symbol. */
  at: string;
  /** Lift the whole program instead, as a `main`. */
  program?: boolean;
  /** Lift a stretch of code from `at`, and not a function. */
  region?: boolean;
  /** Where that stretch ends. */
  until?: string | null;
  /** What the program can open, besides those of `addFile`. */
  files?: Record<string, number[]>;
  signature?: string | null;
  /** The text of a C header. */
  types?: string | null;
  /** Each as `NAME=VALUE`. */
  arguments?: string[];
  private?: string[];
  constant?: string[];
  variable?: string[];
  follow?: string[];
  keepNativeCalls?: boolean;
  keepCalls?: string[];
  startup?: boolean;
  noStartup?: boolean;
  argv?: string[];
  noCheck?: boolean;
  limits?: Partial<Limits>;
}

export interface Limits {
  steps: number;
  terms: number;
  blocks: number;
  startupSteps: number;
  checkSteps: number;
  nesting: number;
}

/** The user's work on a result. Keys are names in the text IR, such as `%3` or `b2`. */
export interface Notes {
  names: Record<string, string>;
  comments: Record<string, string>;
  selection: string | null;
  /** What each key stood for. A key with no anchor is taken as it is. */
  anchors?: Record<string, Anchor>;
}

export interface Anchor {
  line: string;
  prints: string[];
  /** The note came from format version 1, so it may have been made on something else. */
  byNumber?: boolean;
}

export type NoteKind = "name" | "comment";

export interface Unplaced {
  /** Its key in the notes that were given. */
  key: string;
  kind: NoteKind;
  text: string;
  line: string;
  cause: string;
}

export interface Annotated {
  /** Those that have a place, by the keys of this result. */
  notes: Notes;
  /** For each key that was given, the key of this result. */
  places: Record<string, string>;
  unplaced: Unplaced[];
  c: AnnotatedText;
  ir: AnnotatedText;
  llvm: AnnotatedText;
}

export interface AnnotatedText {
  lines: Line[];
  /** Only in C: the variable that holds each value. */
  variables: Record<string, string>;
}

export interface Line {
  text: string;
  /** What the line defines. */
  key?: string | undefined;
  block?: string | undefined;
  /** Only in C, where a value may be a whole expression. */
  marks?: Mark[];
  /** The index of the function that it is part of. */
  part?: number;
}

/** Part of a line that stands for a value. */
export interface Mark {
  from: number;
  to: number;
  key: string;
}

export interface RawCode {
  base: string;
  bits: number;
}

export interface ProgramInfo {
  file: { name: string; sha256: string; raw?: RawCode };
  /** A link holds an excerpt of its file, and a short link nothing. */
  holds: "file" | "excerpt" | "nothing";
  image: { format: string; bits: number; entry: Hex | null } | null;
  /** Those of a link or project file. For a binary, the defaults with an empty `at`. */
  options: Options;
  notes: Notes;
}

export interface NamedFunction {
  name: string;
  address: Hex;
}

export interface Candidate {
  address: Hex;
  name: string | null;
  kind: "function" | "vmEntry";
  score: number;
  reasons: string[];
}

export interface Progress {
  phase: "unpack" | "startup" | "explore" | "simplify" | "check";
  steps: number;
  blocks: number;
}

/** The document of `docs/json.md`. */
export interface LiftResult extends RecoveredFunction {
  /** The functions after the first. */
  functions?: RecoveredFunction[];
  report: Report;
}

export interface RecoveredFunction {
  version: 1;
  name: string;
  address: Hex;
  bits: number;
  complete: boolean;
  signature: string;
  header: string;
  parameters: { name: string; type: string; operand: string }[];
  result: string | null;
  objects: MemoryObject[];
  callees: Callee[];
  blocks: Block[];
}

export interface MemoryObject {
  name: string;
  operand: string;
  kind: string;
  address?: Hex;
  offset?: number;
  size: number;
  bytes: string;
  pointers: { position: number; target: string; offset: number }[];
}

export interface Callee {
  name: string;
  operand: string;
  kind: string;
  address?: Hex;
  /** Its name among the functions of this result. */
  function?: string;
  parameters: string[];
  variadic: boolean;
  results: string[];
}

export interface Block {
  id: number;
  instructions: Instruction[];
  exit: Exit;
}

export interface Instruction {
  id: number;
  op: string;
  width: number;
  operands: string[];
  from?: number[];
  callee?: string;
  index?: number;
  text: string;
  origin: Hex;
}

export interface Exit {
  op: "jump" | "branch" | "switch" | "return" | "trap" | "unresolved";
  operands: string[];
  text: string;
  origin: Hex;
  cause?: string;
  edges: { label: string; to: number }[];
}

export type Advice = { kind: "startup" } | { kind: "private"; memory: string } | { kind: "file"; name: string };

export interface Choice {
  text: string;
  reason: string;
  /** The option that decides it the other way, spelled as on the command line. */
  overrule: { option: string; value: string } | null;
}

export interface Unpacking {
  protector: string | null;
  /** The loader changed the program's code, and did not only prepare for it. */
  wasPacked: boolean;
  /** Why the result is not whole. */
  stop: string | null;
  imports: number;
  steps: number;
}

export interface Report {
  /** If the result is still an interpreter: where it chooses a handler. */
  interpreter: Hex | null;
  choices: Choice[];
  unresolved: { address: Hex; cause: string }[];
  assumptions: { kind: string; text: string }[];
  advice: Advice[];
  vm: { programCounters: string[]; bytecode: { start: Hex; end: Hex }[] };
  steps: number;
  startupSteps: number;
  /** Null when the self-check was skipped. */
  check: Check | null;
}

export interface Check {
  verdict: "passed" | "failed" | "inconclusive";
  inputs: number;
  edgesCovered: number;
  edges: number;
  steps: number;
  /** Why it is inconclusive. */
  cause: string | null;
  mismatch: { input: string; difference: string } | null;
}

export interface Runs {
  original: Run;
  recovered: Run;
  agree: boolean;
  /** For each of a run's buffers, the index of its parameter. */
  bufferParameters: number[];
}

export interface Run {
  result: Hex | null;
  /** Why it did not return. */
  stopped: string | null;
  /** Each buffer afterwards. */
  buffers: number[][];
  /** The name and bytes of each global that it left changed. */
  globals: [name: string, bytes: number[]][];
  /** The imports called, in order. */
  calls: string[];
  steps: number;
}

export interface NativeBlock {
  instructions: [address: Hex, text: string][];
  successors: Hex[];
}

/** Offsets count the bytes of the text's UTF-8. */
export type Span = [start: number, end: number, name: string];

export interface MappedText {
  text: string;
  values: Span[];
  blocks: Span[];
}

export interface Pasted {
  bytes: Uint8Array<ArrayBuffer>;
  /** Where a dump says that the bytes start. */
  address: Hex | null;
  /** 32 or 64, if the text or the code shows which. */
  bits: number | null;
  notation: string;
}

export type Simplified = { expression: string } | { error: string };

export type ProcessState =
  | { kind: "running" | "wantsInput" }
  | { kind: "exited"; status: number }
  | { kind: "killed"; signal: number; cause: string }
  | { kind: "failed"; cause: string };

/** What a program did in one call of `resume`. */
export interface Stretch {
  state: ProcessState;
  output: { isError: boolean; bytes: number[] }[];
  /** The files that it has looked for and was not given. */
  missingFiles: string[];
  steps: number;
}

export interface Solved {
  /** The original has printed the text on each. */
  answers: number[][];
  /** If there is none: what was tried. It is no proof that none exists. */
  causes: string[];
  /** The program's constant texts. */
  texts: string[];
}
