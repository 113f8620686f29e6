import type { RecordContext } from "#dataset/serving/record-context.js";
import type { TimedRequest } from "#dataset/serving/requests.js";
import type { CellCoordinates, LoadShape } from "#dataset/serving/types.js";
import type { UserMetadata } from "#importers/types.js";
import type { SimulatedRequest } from "#perf-model/scheduler.js";
import type { ServingRecord } from "#schema/generated-types.js";
import type { JsonObject } from "#util/fields.js";

/**
 * The `harness` conditions of `measure`. Runs of different versions are not pooled, so `version` changes only when the
 * timing method does.
 */
export const TRACEBANK_HARNESS = {
  name: "tracebank",
  version: "1",
  load: "burst",
  ttft: "tail",
  clock: "client",
} as const;

export type LoadType = LoadShape["load"];

export function getHarnessConditions(load: LoadType): JsonObject {
  return load === "burst" ? TRACEBANK_HARNESS : { ...TRACEBANK_HARNESS, load, ttft: "mean" };
}

/** A cell, with the details of its traffic. */
export interface LoadSpec extends CellCoordinates {
  /** Lengths vary uniformly by ± this fraction. */
  spread?: number | undefined;
  /** The number of tokens that all prompts begin with. */
  sharedPrefix?: number | undefined;
  /** Requests to replay, in the order of `sent_ms`. The other fields are then their means. */
  workload?: readonly SimulatedRequest[] | undefined;
  /** The fewest requests that one pass of a closed or open loop measures. */
  minRequestCount?: number | undefined;
}

/** The result of one pass over a cell, which becomes one record. */
export type PassMeasurement = Pick<
  ServingRecord,
  "avg_prompt_tokens" | "avg_output_tokens" | "measured_ttft_ms" | "measured_tpot_ms" | "power_w" | "power_provenance"
> & {
  requests?: TimedRequest[];
  /** Overrides the cell's batch. In an open loop, concurrency is measured rather than chosen. */
  batch?: number;
  context?: RecordContext;
};

/** The interface through which a sweep measures a real server or the mock. */
export interface BenchmarkClient {
  /** The fields that are the same in every record. */
  labels: Pick<ServingRecord, "source" | "silicon" | "model_name" | "silicon_provenance" | "w_bytes" | "kv_bytes">;
  conditions: JsonObject;
  /** Returns the server limit that `cell` exceeds, or undefined if the server can run it. */
  findExceededLimit(cell: LoadSpec): string | undefined;
  /** Messages to show before the sweep starts. */
  notices: string[];
  measureCell(cell: LoadSpec, signal: AbortSignal): Promise<PassMeasurement | { failure: string }>;
  isAlive(): Promise<boolean>;
  close(): void;
}

/** The user metadata, plus the options that only `measure` has. */
export interface BenchmarkOptions extends UserMetadata {
  load: LoadType;
  /** The `performance.now()` value at which `--minutes` expires. */
  deadline?: number | undefined;
  /** Receives progress messages before the sweep starts. */
  log?: (line: string) => void;
  /** True if the user can be prompted for values that the server does not report. */
  canAsk?: boolean;
  modelId?: string | undefined;
  flashAttention?: "on" | "off" | undefined;
  weightBytes?: number | undefined;
  kvBytes?: number | undefined;
}
