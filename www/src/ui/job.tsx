// Work that a tool does in a worker: it shows that it is busy, can be cancelled, and answers only its latest input.

import { useEffect, useMemo, useState } from "preact/hooks";
import { Cancelled, messageOf } from "../engine/remote";
import { inPageWords } from "../format";

export interface Job<T> {
  isBusy: boolean;
  answer?: T;
  fault?: string;
  start(work: () => Promise<T>): void;
  /** Drops the answer, and stops the work if there is any. */
  clear(): void;
}

/** `stop` ends the worker that the work runs in. */
export function useJob<T>(stop: () => void): Job<T> {
  const [state, setState] = useState<Pick<Job<T>, "isBusy" | "answer" | "fault">>({ isBusy: false });
  const controls = useMemo(() => {
    let running: Promise<T> | undefined;
    const clear = () => {
      if (running) stop();
      running = undefined;
      setState({ isBusy: false });
    };
    const start = (work: () => Promise<T>) => {
      clear();
      const own = work();
      running = own;
      setState({ isBusy: true });
      const finish = (outcome: { answer?: T; fault?: string }) => {
        if (running !== own) return;
        running = undefined;
        setState({ isBusy: false, ...outcome });
      };
      own.then(
        (answer) => finish({ answer }),
        (error) => finish(error instanceof Cancelled ? {} : { fault: inPageWords(messageOf(error)) }),
      );
    };
    return { start, clear };
  }, []);
  useEffect(() => controls.clear, []);
  return { ...state, ...controls };
}

export function JobStatus({ job, label }: { job: Job<unknown>; label: string }) {
  if (job.fault) {
    return (
      <p class="bad" role="alert">
        {job.fault}
      </p>
    );
  }
  if (!job.isBusy) return null;
  return (
    <p class="working" role="status">
      <span class="spinner" />
      {label}
      <button type="button" onClick={job.clear}>
        Cancel
      </button>
    </p>
  );
}
