// Predicts latency as a function of load, for one row of an estimate or plan.

import { uniq } from "es-toolkit";
import { hasBothTimings } from "#dataset/serving/cells.js";
import type { Latency } from "#dataset/serving/types.js";
import { computeMaxRunningRequests } from "#perf-model/simulation.js";
import type { PredictionDataset } from "./dataset.js";
import { createDeployment, resolveQueriedSilicon } from "./deployment-options.js";
import { createDeploymentPredictor } from "./deployment-setups.js";
import type { Estimate } from "./estimate.js";
import type { LatencyPrediction } from "./prediction.js";
import { createSetupPredictor, toSetupTraffic } from "./predictor.js";
import type { ResolvedQuery } from "./query.js";

export interface LoadCurve {
  /** True if `load` and `saturation` are in requests per second (an open loop); false if they are in users. */
  isRate: boolean;
  points: (Latency & {
    load: number;
    tag: LatencyPrediction["tag"];
    ttft_p95_ms: number | null;
    tpot_p95_ms: number | null;
  })[];
  /** The maximum request rate, or the maximum number of requests that run concurrently. */
  saturation: number | undefined;
}

const POINT_COUNT = 12;

/**
 * Predicts the latency of `row` at evenly spaced loads. A replayed workload is approximated by random arrivals with its
 * mean lengths.
 */
export function predictLoadCurve(
  dataset: PredictionDataset,
  query: ResolvedQuery,
  row: Pick<Estimate, "setup" | "silicon" | "devices" | "weights" | "server" | "load" | "basis" | "n_cpu_moe">,
  queriedLoad: number,
): LoadCurve {
  const snapshot =
    row.basis.length === 1 ? dataset.setups.find(({ calibration }) => calibration.setup === row.setup) : undefined;
  const usesOwnTraffic = snapshot && query.traffic.load === undefined;
  const server = row.server?.split(" ")[0] ?? query.server;
  const silicon = resolveQueriedSilicon(row.silicon, query.memoryGb, dataset.catalog);
  const options = { ...query, nCpuMoe: row.n_cpu_moe ?? undefined };
  const deployment = createDeployment(
    silicon,
    { ...row, model: query.model, server, split: query.split },
    options,
    dataset.catalog,
  );
  const predictor = usesOwnTraffic
    ? createSetupPredictor(dataset, snapshot)
    : deployment && createDeploymentPredictor(dataset, deployment, query);
  const traffic = { ...query.traffic, load: row.load, workload: undefined };
  const isRate = row.load === "open_loop";
  if (!predictor) return { isRate, points: [], saturation: undefined };
  const saturation = isRate ? predictor.getCapacity(traffic) : computeMaxRunningRequests(predictor.engine, traffic);
  const maxLoad = isRate
    ? 0.97 * saturation
    : Math.max(1.5 * queriedLoad, Math.min(4 * queriedLoad, 1.5 * saturation), 8);
  const loads = Array.from({ length: POINT_COUNT }, (_, index) => (maxLoad * (index + 1)) / POINT_COUNT);
  const points = uniq(isRate ? loads : [1, ...loads.map(Math.ceil)]).flatMap((load) => {
    const workload = isRate ? { ...traffic, rate: load } : { ...traffic, batch: load };
    const prediction = predictor.predict(usesOwnTraffic ? toSetupTraffic(workload, snapshot) : workload);
    return hasBothTimings(prediction) ? [{ ...prediction, load }] : [];
  });
  return { isRate, points, saturation };
}
