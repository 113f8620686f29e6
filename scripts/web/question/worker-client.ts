// Sends a query to the worker, and caches the last result for pagination and back navigation.

import { isEqual } from "es-toolkit";
import type { PredictionDataset } from "#predict/dataset.js";
import { UsageError } from "#util/errors.js";
import { LoadError } from "../load.js";
import type { QueryFiles, WorkerCommands } from "./worker.js";

let idleWorker: Worker | undefined;
let busyWorker: Worker | undefined;
let last: { job: object; answer: Promise<unknown> } | undefined;

/**
 * Runs `command` in the worker, or returns the cached result if the job is unchanged. A new job terminates a running
 * one, whose promise then never settles.
 */
export function runInWorker<Name extends keyof WorkerCommands>(
  command: Name,
  tables: PredictionDataset,
  query: Parameters<WorkerCommands[Name]>[1],
  files: QueryFiles,
): Promise<ReturnType<WorkerCommands[Name]>> {
  const job = { command, query, files };
  if (!isEqual(job, last?.job)) last = { job, answer: work({ ...job, tables }) };
  return last!.answer as Promise<ReturnType<WorkerCommands[Name]>>;
}

function work(job: object): Promise<unknown> {
  busyWorker?.terminate();
  const worker = idleWorker ?? new Worker("site/worker.js", { type: "module" });
  [idleWorker, busyWorker] = [undefined, worker];
  worker.postMessage(job);
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data: { answer, refusal } }) => {
      [idleWorker, busyWorker] = [worker, undefined];
      if (answer) resolve(answer);
      else reject(new UsageError(refusal));
    };
    // A worker whose code did not arrive gives no message.
    worker.onerror = ({ message }) => {
      last = undefined;
      reject(message ? new Error(message) : new LoadError("site/worker.js"));
    };
  });
}
