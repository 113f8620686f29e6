// The result of a prediction, and its form for a measured cell.

import { findMeasuredCells } from "#calibration/lookup.js";
import type { Cell, CellStatus, LatencyMetric, LoadShape, PartialLatency } from "#dataset/serving/types.js";
import type { Interval } from "#util/statistics.js";
import { computeRelativeGap } from "#util/statistics.js";
import type { SetupSnapshot } from "./dataset.js";
import type { Workload } from "./query.js";

export const TAGS = ["MEASURED", "FITTED", "PRIOR"] as const;

export interface LatencyPrediction extends PartialLatency {
  tag: (typeof TAGS)[number];
  /** The id of the setup that measured this cell or, for FITTED, the nearest cell. Null for a PRIOR. */
  setup: string | null;
  /** The ids of the setups that the prediction is derived from; a sample of them, if there are many. */
  basis: string[];
  /** True if the prediction is derived from private runs. */
  private: boolean;
  /** The status of that cell. */
  status: CellStatus | null;
  /** The cautions of the cells that the timings rest on. */
  cautions: string[];
  load: LoadShape["load"];
  /** For a measured cell, the percentiles are null unless its evidence has per-request timings. */
  ttft_p95_ms: number | null;
  tpot_p95_ms: number | null;
  ttft_p99_ms: number | null;
  tpot_p99_ms: number | null;
  /** For a replay with sessions, the fraction of the prompt tokens that the prefix cache holds. */
  prefix_hit_rate: number | null;
  /** An 80% interval; for a measured cell, the range of its records. */
  ttft_interval_ms: Interval | null;
  tpot_interval_ms: Interval | null;
  /** True if the request rate reaches the capacity. The timings are then null, unless a workload is replayed. */
  saturated: boolean;
  /** True outside the range that the setup measured, or that the prior was tested on. */
  extrapolated: boolean;
  /** The measured cell, with its minimum and maximum; null unless `tag` is MEASURED. */
  cell: Cell | null;
  notes: string[];
}

/** The default fields of a prediction, with null timings. */
export const EMPTY_PREDICTION = {
  ttft_ms: null,
  tpot_ms: null,
  ttft_p95_ms: null,
  tpot_p95_ms: null,
  ttft_p99_ms: null,
  tpot_p99_ms: null,
  prefix_hit_rate: null,
  ttft_interval_ms: null,
  tpot_interval_ms: null,
  tag: "PRIOR",
  setup: null,
  basis: [],
  private: false,
  status: null,
  cautions: [],
  saturated: false,
  extrapolated: false,
  cell: null,
} satisfies Partial<LatencyPrediction>;

/** A query's spread matches a cell's if they differ by less than this. */
const SPREAD_TOLERANCE = 0.05;

/** Returns the load of `workload`, or else that of the setup. Concurrent users of an open-loop setup form a closed loop. */
export function getLoadForSetup({ load }: Workload, { calibration }: SetupSnapshot): LoadShape["load"] {
  return load ?? (calibration.load === "open_loop" ? "closed_loop" : calibration.load);
}

/** Returns the cell that `snapshot` measured at `workload`, once per side of a dispute with the slowest last. */
export function listMeasuredPredictions(snapshot: SetupSnapshot, workload: Workload): LatencyPrediction[] {
  const { calibration, cells } = snapshot;
  const load = getLoadForSetup(workload, snapshot);
  // One user is the same in a burst and in a closed loop.
  const isSameLoad =
    load === calibration.load || (workload.batch === 1 && ![load, calibration.load].includes("open_loop"));
  if (!isSameLoad || workload.workload || workload.sharedPrefix) return [];
  return findMeasuredCells(workload, cells)
    .filter(({ length_spread = 0 }) => Math.abs((workload.spread ?? length_spread) - length_spread) < SPREAD_TOLERANCE)
    .filter(
      ({ acceptance_length = 0, trial }) =>
        !trial &&
        computeRelativeGap(workload.acceptanceLength ?? 1, workload.acceptanceLength ? acceptance_length : 1) < 0.03,
    )
    .map((cell) => {
      // One contributor's tail does not stand for a cell that others measured too.
      const percentiles = cell.percentiles?.partial ? undefined : cell.percentiles;
      const getRecordRange = (metric: LatencyMetric): Interval | null =>
        cell[`${metric}_ms`] && cell.repetitions > 1 ? [cell[`${metric}_min_ms`]!, cell[`${metric}_max_ms`]!] : null;
      return {
        ...EMPTY_PREDICTION,
        tag: "MEASURED",
        setup: calibration.setup,
        basis: [calibration.setup],
        private: calibration.private ?? false,
        load,
        ttft_ms: cell.ttft_ms,
        tpot_ms: cell.tpot_ms,
        ttft_p95_ms: percentiles?.ttft_p95_ms ?? null,
        tpot_p95_ms: percentiles?.tpot_p95_ms ?? null,
        ttft_p99_ms: percentiles?.ttft_p99_ms ?? null,
        tpot_p99_ms: percentiles?.tpot_p99_ms ?? null,
        ttft_interval_ms: getRecordRange("ttft"),
        tpot_interval_ms: getRecordRange("tpot"),
        status: cell.status ?? calibration.status,
        cautions: cell.cautions ?? [],
        cell,
        notes: cell.side ? ["Another side measured something else."] : [],
      };
    });
}
