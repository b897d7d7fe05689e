// Typed calls into a worker that can be stopped at any moment and is replaced when next needed.

type Methods = Record<string, (...parameters: never[]) => unknown>;
type Request = { id: number; method: string; parameters: never[] };
type Reply = { id: number; value: unknown } | { id: number; error: string; fatal: boolean } | { event: unknown };

/** The rejection of calls that were under way when their worker was stopped on purpose. */
export class Cancelled extends Error {}

/** The rejection of calls whose worker met a trap, or could not go on for another reason. */
export class Crashed extends Error {}

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

/** In the worker: answers calls, one at a time and in order. */
export function serve(methods: Methods) {
  let queue = Promise.resolve();
  self.onmessage = ({ data: { id, method, parameters } }: MessageEvent<Request>) => {
    queue = queue.then(async () => {
      try {
        self.postMessage({ id, value: await methods[method]?.(...parameters) } satisfies Reply);
      } catch (error) {
        // After a trap or a stack overflow, the module's memory cannot be trusted.
        const fatal = error instanceof WebAssembly.RuntimeError || error instanceof RangeError;
        self.postMessage({ id, error: messageOf(error), fatal } satisfies Reply);
      }
    });
  };
}

/** In the worker: tells the page something in the middle of a call. */
export const announce = (event: unknown) => self.postMessage({ event } satisfies Reply);

export class Remote<Api extends Methods, Event = never> {
  onEvent?: (event: Event) => void;
  /** Calls made here reach a new worker before any other. */
  onStart?: () => void;
  #worker?: Worker;
  #pending = new Map<number, { resolve: (value: never) => void; reject: (error: Error) => void }>();
  #nextId = 0;

  constructor(private readonly spawn: () => Worker) {}

  get busy() {
    return this.#pending.size > 0;
  }

  call<Name extends keyof Api & string>(method: Name, ...parameters: Parameters<Api[Name]>) {
    const worker = this.start();
    return new Promise<Awaited<ReturnType<Api[Name]>>>((resolve, reject) => {
      const id = this.#nextId++;
      this.#pending.set(id, { resolve, reject });
      worker.postMessage({ id, method, parameters });
    });
  }

  start() {
    if (this.#worker) return this.#worker;
    const worker = this.spawn();
    this.#worker = worker;
    const died = (cause: string) => this.stop(new Crashed(`the worker stopped unexpectedly (${cause})`));
    worker.onerror = (event) => died(event.message || "it could not be loaded");
    worker.onmessage = ({ data }: MessageEvent<Reply>) => {
      if ("event" in data) return this.onEvent?.(data.event as Event);
      if ("error" in data && data.fatal) return died(data.error);
      const call = this.#pending.get(data.id);
      this.#pending.delete(data.id);
      if ("error" in data) call?.reject(new Error(data.error));
      else call?.resolve(data.value as never);
    };
    this.onStart?.();
    return worker;
  }

  stop(reason: Error = new Cancelled()) {
    this.#worker?.terminate();
    this.#worker = undefined;
    for (const call of this.#pending.values()) call.reject(reason);
    this.#pending.clear();
  }
}
