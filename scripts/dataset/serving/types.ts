import type { ServingConditions, ServingRecord, Trial } from "#schema/generated-types.js";
import type { SharedSetup } from "../identity.js";
import type { CheckedRun, Run } from "../types.js";

export type ServingRun = Run<ServingRecord, ServingConditions>;

export type CheckedServingRun = CheckedRun<ServingRecord, ServingConditions>;

export type TtftStatistic = "tail" | "median" | "mean";

export interface LoadShape {
  load: "burst" | "closed_loop" | "open_loop";
  ttft_statistic: TtftStatistic | "unknown";
}

/** Everything that a measurement describes. Null means unknown. */
export interface Setup extends SharedSetup, LoadShape {
  id: string;
  model: string;
  speculative: boolean;
  prefix_caching: boolean | null;
  random_weights: boolean;
  offload: boolean;
  clock: "client" | "engine";
  pinned_slots: boolean | null;
  decode_depth: number | null;
  weights_variant: string | null;
  host_share: number | null;
  n_cpu_moe: number | null;
  cpu_layers: number | null;
  ram_bandwidth_gbs: number | null;
  speculative_tokens: number | null;
  power_limit_w: number | null;
  clock_limit_mhz: number | null;
  arrivals: "even" | "bursty" | null;
  /** True if its runs are from a team's private directory. They are never pooled with public runs. */
  private?: boolean;
}

export type CellStatus = "single run" | "unconfirmed" | "repeated" | "reproduced" | "disputed";

/** The load and the token counts that identify a cell within a setup. */
export interface CellCoordinates {
  batch: number;
  prompt: number;
  output: number;
  /** Requests per second of an open loop. It then identifies the cell, and `batch` is the mean number in flight. */
  rate?: number | undefined;
}

export interface Latency<Ms extends number | null = number> {
  ttft_ms: Ms;
  tpot_ms: Ms;
}

export type Axis = "batch" | "prompt" | "output";
export type LatencyMetric = "ttft" | "tpot";
/** A TTFT and a TPOT, either of which may be null. */
export type PartialLatency = Latency<number | null>;

/** A record's timings, with the cell coordinates that they describe. See `getTimedRecords`. */
export interface TimedRecord extends Pick<ServingRecord, "batch" | "avg_prompt_tokens" | "avg_output_tokens"> {
  measured_ttft_ms: number | null;
  measured_tpot_ms: number | null;
  rate?: number | undefined;
}

/** The median over contributors of the median over runs of the median over records, with the records' range. */
export interface Cell<Ms extends number | null = number | null> extends CellCoordinates, Latency<Ms> {
  ttft_min_ms: Ms;
  ttft_max_ms: Ms;
  tpot_min_ms: Ms;
  tpot_max_ms: Ms;
  /** Requests sent divided by the batch, if known. */
  waves?: number;
  /** How far lengths vary either way, as a fraction of their mean, if known. */
  length_spread?: number;
  /** The requests per second that an open loop completed, if known. */
  achieved_rate?: number;
  /** The mean tokens emitted in a speculative step, if known. */
  acceptance_length?: number;
  repetitions: number;
  runs: number;
  /** Set if at least one of the cell's runs has a requests file. */
  percentiles?: Percentiles;
  /** The ids of the rules whose warnings affect the cell's timings. */
  cautions?: string[];
  /** Set on the result of a private trial, which corrects predictions but is never shown as a measured cell. */
  trial?: Pick<Trial, "shared_prefix" | "requests">;
  /** The ids of the contributors who measured it. Set only if the runs of its setup do not all have the same one. */
  contributors?: string[];
  /** Set only on a published cell. */
  status?: CellStatus;
  /** A disputed cell has one row for each side of the dispute. This is the side's 1-based rank, fastest first. */
  side?: number;
}

/** Percentiles over individual requests. Each is null if there are too few requests for it. */
export interface Percentiles extends Record<`${"ttft" | "tpot"}_p${50 | 95 | 99}_ms`, number | null> {
  requests: number;
  /** Set if some of the cell's contributors gave no requests file. */
  partial?: true;
  /** The latency that a harness using each statistic would have recorded for the cell. */
  counted_as: Record<TtftStatistic, Latency>;
}

/** A setup's pooled cells, and the records behind them. */
export interface Measurements {
  cells: readonly Cell[];
  records: readonly TimedRecord[];
}

export function isServingRun(run: Run): run is ServingRun;
export function isServingRun(run: CheckedRun): run is CheckedServingRun;
export function isServingRun({ kind }: Run | CheckedRun): boolean {
  return kind.name === "serving";
}
