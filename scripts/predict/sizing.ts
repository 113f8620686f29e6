// Finds the number of replicas of one deployment that meets a latency SLO.

import { memoize, uniq } from "es-toolkit";
import { hasBothTimings } from "#dataset/serving/cells.js";
import type { Latency } from "#dataset/serving/types.js";
import { selectReplicaRequests } from "#perf-model/sessions.js";
import type { Percentile } from "#perf-model/simulation.js";
import { computeMaxRunningRequests, computeSteadyStateLatencyMs, PERCENTILES } from "#perf-model/simulation.js";
import { scaleArrivalTimes } from "#perf-model/traffic.js";
import { findFirstInteger } from "#util/collections.js";
import { assertUsage } from "#util/errors.js";
import { quote } from "#util/format.js";
import { roundToSixDigits } from "#util/statistics.js";
import type { LatencyPrediction } from "./prediction.js";
import type { Predictor } from "./predictor.js";
import type { Workload } from "./query.js";

export interface LatencySlo {
  /** The TTFT and TPOT targets, in ms. */
  ttft: number;
  tpot: number;
  /** If omitted, the targets apply to the means. */
  percentile?: Percentile | undefined;
}

export interface SizingCandidate {
  predictor: Predictor;
  replicas: number;
  /** The traffic of one replica. */
  traffic: Workload;
  prediction: LatencyPrediction & Latency;
  /** The larger of TTFT / target and TPOT / target. At most 1 if the SLO is met. */
  sloRatio: number;
}

/** The residuals of a deployment's cells may make it this many times faster than its simulation. */
const MAX_RESIDUAL_SPEED_UP = 2;
/** Rates are searched to this fraction, far inside any prediction's error. */
const RATE_TOLERANCE = 0.05;
const SEARCH_GROWTH = 1.25;
/** A shorter replay is a burst, which may arrive faster than it is served. */
const MIN_SUSTAINED_REPLAY_MS = 10_000;
/** Other token budgets are tried only if the default misses the SLO by less than this ratio. */
const MAX_RATIO_FOR_OTHER_BUDGETS = 1.3;

/** Throws UsageError if a target or the percentile is invalid. */
export function assertValidSlo({ ttft, tpot, percentile }: LatencySlo): void {
  assertUsage(ttft > 0, `--ttft must be above 0 ms; got ${quote(ttft)}.`);
  assertUsage(tpot > 0, `--tpot must be above 0 ms; got ${quote(tpot)}.`);
  assertUsage(
    percentile === undefined || PERCENTILES.includes(percentile),
    `--percentile must be 95 or 99, or omitted for means; got ${quote(percentile)}.`,
  );
}

export const meetsSlo = (candidate: SizingCandidate | undefined): boolean =>
  candidate !== undefined && candidate.sloRatio <= 1;

/** Returns TTFT / target and TPOT / target, or undefined if `prediction` lacks the statistic that `slo` limits. */
export function computeSloRatios(
  prediction: Pick<LatencyPrediction, `${"ttft" | "tpot"}_${"" | `p${Percentile}_`}ms`>,
  slo: LatencySlo,
): Record<"ttft" | "tpot", number> | undefined {
  const suffix = slo.percentile ? (`_p${slo.percentile}_ms` as const) : "_ms";
  const [ttftMs, tpotMs] = [prediction[`ttft${suffix}`], prediction[`tpot${suffix}`]];
  return ttftMs === null || tpotMs === null ? undefined : { ttft: ttftMs / slo.ttft, tpot: tpotMs / slo.tpot };
}

/** Compares one replica under `traffic` with `slo`. Returns undefined if it has no such timings, as when it saturates. */
export function evaluateReplica(
  predictor: Predictor,
  traffic: Workload,
  replicas: number,
  slo: LatencySlo,
  prediction = traffic.rate && !traffic.workload && traffic.rate >= predictor.getCapacity(traffic)
    ? undefined
    : predictor.predict(traffic),
): SizingCandidate | undefined {
  const ratios = prediction && computeSloRatios(prediction, slo);
  if (!ratios || !hasBothTimings(prediction)) return undefined;
  const isFallingBehind = prediction.saturated && traffic.workload!.at(-1)!.sent_ms > MIN_SUSTAINED_REPLAY_MS;
  return {
    predictor,
    replicas,
    traffic,
    prediction,
    sloRatio: Math.max(ratios.ttft, ratios.tpot, isFallingBehind ? 1.01 : 0),
  };
}

/** Returns one replica's part of `totalLoad`. */
export function divideLoad(totalLoad: Workload, replicas: number): Workload {
  const { batch, rate, workload } = totalLoad;
  return {
    ...totalLoad,
    batch: Math.ceil(batch / replicas),
    rate: rate && rate / replicas,
    workload: workload && selectReplicaRequests(workload, replicas),
  };
}

export const toSingleUser = (workload: Workload): Workload => ({
  ...workload,
  batch: 1,
  sharedPrefix: Math.max(workload.sharedPrefix ?? 0, Math.floor(workload.reusableTokens ?? 0)),
  rate: undefined,
  workload: undefined,
  load: "closed_loop",
});

/** Returns a replica count at which requests hardly overlap, so that more replicas cannot help. */
function computeMaxUsefulReplicas({ batch, rate, workload, output }: Workload, { ttft_ms, tpot_ms }: Latency): number {
  if (workload) return workload.length;
  return rate ? Math.ceil((20 * rate * (ttft_ms + output * tpot_ms)) / 1000) : batch;
}

/** Returns a lower bound on the replicas: the work of the running requests must fit in the time that `slo` gives one. */
function computeMinReplicas(predictor: Predictor, totalLoad: Workload, { ttft, tpot }: LatencySlo): number {
  const { engine, setupCells } = predictor;
  const slack = setupCells.length > 0 ? MAX_RESIDUAL_SPEED_UP : 1;
  const maxRequestMs = slack * (ttft + Math.max(1, totalLoad.output - 1) * tpot);
  const isTooSlow = (count: number): boolean => computeSteadyStateLatencyMs(engine, totalLoad, count) > maxRequestMs;
  const runningCount = Math.max(1, findFirstInteger(1, computeMaxRunningRequests(engine, totalLoad), isTooSlow) - 1);
  if (totalLoad.load === "closed_loop") return Math.ceil(totalLoad.batch / runningCount);
  // A short replay may end before its queue has grown.
  const durationMs = totalLoad.workload ? totalLoad.workload.at(-1)!.sent_ms + maxRequestMs : 1000;
  const msPerRequest = computeSteadyStateLatencyMs(engine, totalLoad, runningCount) / runningCount / slack;
  return Math.ceil(((totalLoad.workload?.length ?? totalLoad.rate!) * msPerRequest) / durationMs);
}

/**
 * Returns the candidate with the fewest replicas, up to `maxReplicas`, that meets `slo` for `totalLoad`. It keeps the
 * predictor's token budget unless one of `otherBudgets` needs fewer replicas. If even a single request misses `slo`,
 * returns that failing candidate.
 */
export function findMinReplicas(
  predictor: Predictor,
  totalLoad: Workload,
  slo: LatencySlo,
  { maxReplicas = Number.POSITIVE_INFINITY, otherBudgets = [] as readonly number[] } = {},
): SizingCandidate | undefined {
  const low = computeMinReplicas(predictor, totalLoad, slo);
  if (low > maxReplicas) return undefined;
  const getPredictor = memoize((tokenBudget: number) => predictor.withSettings({ tokenBudget }));
  const evaluateBudgets = (traffic: Workload): SizingCandidate | undefined => {
    const candidate = evaluateReplica(predictor, traffic, 1, slo);
    if (!candidate || meetsSlo(candidate) || candidate.sloRatio > MAX_RATIO_FOR_OTHER_BUDGETS) return candidate;
    for (const tokenBudget of uniq([predictor.engine.config.tokenBudget, ...otherBudgets]).slice(1)) {
      const alternative = evaluateReplica(getPredictor(tokenBudget), traffic, 1, slo);
      if (meetsSlo(alternative)) return alternative;
    }
    return candidate;
  };
  const singleUser = evaluateBudgets(toSingleUser(totalLoad));
  if (!singleUser || !meetsSlo(singleUser))
    return singleUser && { ...singleUser, replicas: Math.max(low, totalLoad.batch) };

  const high = Math.min(maxReplicas, Math.max(low, computeMaxUsefulReplicas(totalLoad, singleUser.prediction)));
  const candidatesByLoad = new Map<number, SizingCandidate | undefined>();
  const evaluate = (replicas: number): SizingCandidate | undefined => {
    const key = totalLoad.load === "closed_loop" ? Math.ceil(totalLoad.batch / replicas) : replicas;
    if (!candidatesByLoad.has(key)) candidatesByLoad.set(key, evaluateBudgets(divideLoad(totalLoad, replicas)));
    const candidate = candidatesByLoad.get(key);
    return candidate && { ...candidate, replicas };
  };
  // Most deployments cannot beat the best so far, which one trial shows.
  if (high === maxReplicas && !meetsSlo(evaluate(high))) return undefined;
  // The lower bound is usually near, so the search widens from it.
  for (let from = low, to = low; from <= high; from = to + 1, to = Math.min(high, Math.ceil(SEARCH_GROWTH * to))) {
    if (meetsSlo(evaluate(to)))
      return evaluate(
        findFirstInteger(from, to - 1, (replicas) => meetsSlo(evaluate(replicas)), totalLoad.rate ? RATE_TOLERANCE : 0),
      );
  }
  return evaluate(high);
}

/** Returns `workload` with its requests arriving `factor` times as fast. */
function scaleRate(workload: Workload, factor: number): Workload {
  return {
    ...workload,
    rate: workload.rate && workload.rate * factor,
    workload: workload.workload && scaleArrivalTimes(workload.workload, 1 / factor),
  };
}

/**
 * Returns the replicas that `totalLoad` needs if the timings lie at each end of their interval. The second is null if no
 * count then meets `slo`. A server that is k times slower behaves like this one at k times the rate, with targets k
 * times tighter.
 */
export function findReplicaRange(
  { predictor, prediction, replicas }: SizingCandidate,
  totalLoad: Workload,
  slo: LatencySlo,
): [low: number, high: number | null] {
  if (prediction.tag === "MEASURED") return [replicas, replicas];
  const [low, high] = ([0, 1] as const).map((end) => {
    const ttftFactor = prediction.ttft_interval_ms![end] / prediction.ttft_ms;
    const tpotFactor = prediction.tpot_interval_ms![end] / prediction.tpot_ms || 1;
    if (end === 0 && replicas === 1) return 1;
    const scaledSlo = { ...slo, ttft: slo.ttft / ttftFactor, tpot: slo.tpot / tpotFactor };
    const candidate = findMinReplicas(predictor, scaleRate(totalLoad, tpotFactor), scaledSlo);
    return meetsSlo(candidate) ? candidate!.replicas : null;
  });
  return [Math.min(replicas, low ?? replicas), high ? Math.max(replicas, high) : null];
}

/**
 * Returns the highest request rate at which one replica meets `slo`. For a closed loop, returns the rate at which it
 * completes requests.
 */
export function findMaxRate(
  { predictor, traffic, prediction, sloRatio }: SizingCandidate,
  slo: LatencySlo,
): number | null {
  const { rate, batch, output } = traffic;
  if (traffic.load === "closed_loop")
    return roundToSixDigits((1000 * batch) / (prediction.ttft_ms + (output - 1) * prediction.tpot_ms));
  if (!rate || sloRatio > 1) return rate ?? null;
  let [low, high] = [rate, Math.max(rate, predictor.getCapacity(traffic))];
  while (high > (1 + RATE_TOLERANCE) * low) {
    const trialRate = high > 4 * low ? high / 2 : Math.sqrt(low * high);
    if (meetsSlo(evaluateReplica(predictor, scaleRate(traffic, trialRate / rate), 1, slo))) low = trialRate;
    else high = trialRate;
  }
  return roundToSixDigits(low);
}
