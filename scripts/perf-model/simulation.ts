// Runs the scheduler on a burst, a closed loop, an open loop or a request log, and aggregates the latencies.

import { quantileSorted } from "d3-array";
import { sum } from "es-toolkit";
import type { Latency, LatencyMetric } from "#dataset/serving/types.js";
import { type CorrectionFactors, type CostConstants, IDENTITY_FACTORS } from "./constants.js";
import type { Deployment } from "./deployment.js";
import { computeAttentionFlops } from "./flops.js";
import { computeKvCapacityBytes, computeMaxCachedSequences } from "./memory.js";
import type { RequestStream } from "./scheduler.js";
import { type EngineModel, simulateSchedule } from "./scheduler.js";
import { type EngineSettings, resolveSchedulerConfig } from "./scheduler-config.js";
import { createStepCostModel } from "./step-cost.js";
import { generateRequests, type Traffic } from "./traffic.js";

export const PERCENTILES = [95, 99] as const;
export type Percentile = (typeof PERCENTILES)[number];

export interface SimulatedLatency extends Latency, Record<`${LatencyMetric}_p${Percentile}_ms`, number> {
  prefixHitRate: number;
  /** Preemptions per request. */
  preemptionRate: number;
}

type RequestLengths = Pick<Traffic, "prompt" | "output" | "sharedPrefix" | "reusableTokens" | "acceptanceLength">;

/** Requests per user in a closed loop. */
const DEFAULT_WAVES = 5;
const MAX_REQUEST_COUNT = 4096;
const MIN_OPEN_LOOP_REQUEST_COUNT = 384;
/** An open loop simulates this many times the number of requests in flight. */
const OPEN_LOOP_WAVES = 8;
/** The fewest requests over which the steady state of a closed loop is averaged, for one user and for more. */
const MIN_STEADY_REQUEST_COUNT = { single: 24, concurrent: 160 };
/** The fractional part of the golden ratio. Its multiples modulo 1 are evenly spread. */
const PHASE_STRIDE = 0.6180339887498949;

/** Returns undefined if the catalog lacks the silicon's peak TFLOP/s or memory bandwidth. */
export function createEngineModel(
  deployment: Deployment,
  settings: EngineSettings,
  constants: CostConstants,
  factors: CorrectionFactors = IDENTITY_FACTORS,
): EngineModel | undefined {
  const costs = createStepCostModel(deployment, constants, factors);
  if (!costs) return undefined;
  const isEngineClock = settings.clock === "engine";
  return {
    deployment,
    config: resolveSchedulerConfig(deployment, settings),
    costs: isEngineClock ? { ...costs, requestOverheadMs: 0, firstTokenLagSteps: 0, frontEnd: () => 0 } : costs,
    // An engine's built-in benchmark fails if its batch exceeds the KV cache, so every batch that it reports has fit.
    kvCapacityBytes: isEngineClock ? Number.POSITIVE_INFINITY : computeKvCapacityBytes(deployment),
  };
}

/** Returns how many requests can run at once within the KV cache capacity and `maxSequences`; at least 1. */
export function computeMaxRunningRequests(
  { deployment, config, kvCapacityBytes }: EngineModel,
  { prompt, output, sharedPrefix }: RequestLengths,
): number {
  const reservedTokens = prompt + config.reservedOutputFraction * output;
  const kvLimit = computeMaxCachedSequences(deployment, reservedTokens, { kvCapacityBytes, shared: sharedPrefix });
  return Math.max(1, Math.min(config.maxSequences, kvLimit));
}

/**
 * Returns the steady-state latency of one request, without queueing, while `runningCount` requests run. Within that
 * time the engine prefills `runningCount` prompts and decodes `runningCount` × (output − 1) tokens. The prompts are
 * packed into full steps, which is the cheapest schedule. Unless `prefillFirst` is set, those steps also decode the
 * other requests. The remaining output tokens take decode-only steps.
 */
export function computeSteadyStateLatencyMs(
  { deployment, config, costs }: EngineModel,
  { prompt, output, sharedPrefix = 0, reusableTokens = 0, acceptanceLength = 1 }: RequestLengths,
  runningCount: number,
): number {
  const cachedTokens = Math.max(sharedPrefix, reusableTokens);
  const uncachedTokens = prompt - cachedTokens;
  const promptAttentionFlops =
    computeAttentionFlops(deployment, prompt) - computeAttentionFlops(deployment, cachedTokens);
  const meanContextTokens = prompt + output / 2;
  const stepsPerRequest = (output - 1) / acceptanceLength;
  const chunkTokens = Math.min(config.tokenBudget, runningCount * uncachedTokens);
  const promptsPerChunk = chunkTokens / uncachedTokens;
  const prefillStepCount = runningCount / promptsPerChunk;
  const decodesPerPrefillStep = config.prefillFirst
    ? 0
    : Math.min(1, stepsPerRequest / prefillStepCount) * (runningCount - 1);
  const decodeStepCount = stepsPerRequest - (prefillStepCount * decodesPerPrefillStep) / runningCount;
  const chunkAttentionFlops = promptAttentionFlops * promptsPerChunk;
  return (
    prefillStepCount *
      costs.step(
        decodesPerPrefillStep,
        meanContextTokens,
        chunkTokens,
        chunkAttentionFlops,
        Math.ceil(promptsPerChunk),
      ) +
    decodeStepCount * costs.step(runningCount, meanContextTokens, 0, 0, 0)
  );
}

/** Returns the saturation rate in requests per second: the lower of the engine's and the front end's throughput. */
export function computeSaturationRate(engine: EngineModel, lengths: RequestLengths): number {
  const runningCount = computeMaxRunningRequests(engine, lengths);
  const engineMsPerRequest = computeSteadyStateLatencyMs(engine, lengths, runningCount) / runningCount;
  return 1000 / Math.max(engineMsPerRequest, engine.costs.frontEnd(lengths.prompt));
}

/** Returns the TTFT and TPOT that a harness would report for `traffic`. */
export function simulateTraffic(engine: EngineModel, traffic: Traffic): SimulatedLatency {
  const { rate, workload } = traffic;
  if (workload) return simulateRequests(engine, { ...traffic, ttft_statistic: "mean" }, { requests: workload });
  return rate ? simulateOpenLoop(engine, traffic, rate) : simulateFixedConcurrency(engine, traffic);
}

/**
 * Sizes the simulation by Little's law (requests in flight = rate × latency), and reports the middle half of the
 * requests, to exclude the ramp-up and the drain. Above the saturation rate there is no steady state, and the result
 * is the latency within `MAX_REQUEST_COUNT` requests at most.
 */
function simulateOpenLoop(engine: EngineModel, traffic: Traffic, rate: number): SimulatedLatency {
  let inFlightCount = 1;
  while (
    inFlightCount < MAX_REQUEST_COUNT &&
    inFlightCount < (rate * computeSteadyStateLatencyMs(engine, traffic, inFlightCount)) / 1000
  )
    inFlightCount *= 2;
  const requestCount = Math.min(
    MAX_REQUEST_COUNT,
    Math.max(MIN_OPEN_LOOP_REQUEST_COUNT, OPEN_LOOP_WAVES * inFlightCount),
  );
  return simulateRequests(
    engine,
    traffic,
    { requests: generateRequests(traffic, requestCount) },
    requestCount / 4,
    requestCount / 4,
  );
}

/**
 * Simulates a burst or a closed loop. Users far beyond the number that can run at once only lengthen the queue, so at
 * most max(64, 4 × that number) are simulated, and the result is extrapolated by `batch` / `users`. In a burst, TTFT
 * is proportional to the user count. In a closed loop, the latency of the whole request is.
 */
function simulateFixedConcurrency(engine: EngineModel, traffic: Traffic): SimulatedLatency {
  const { load, batch, steadyState } = traffic;
  const users = batch > 64 ? Math.min(batch, Math.max(64, 4 * computeMaxRunningRequests(engine, traffic))) : batch;
  const result = (steadyState ? simulateSteadyState : simulateWaves)(engine, traffic, users);
  if (users === batch) return result;
  const decodeMs = load === "closed_loop" ? result.tpot_ms * (traffic.output - 1) : 0;
  const extrapolateTtft = (ttftMs: number): number => (ttftMs + decodeMs) * (batch / users) - decodeMs;
  return {
    ...result,
    ttft_ms: extrapolateTtft(result.ttft_ms),
    ttft_p95_ms: extrapolateTtft(result.ttft_p95_ms),
    ttft_p99_ms: extrapolateTtft(result.ttft_p99_ms),
  };
}

/** Simulates `users` that all start at once, as benchmark tools do, and includes every request. */
function simulateWaves(engine: EngineModel, traffic: Traffic, users: number): SimulatedLatency {
  const { load, batch, spread } = traffic;
  const waves = load === "closed_loop" && (batch > 1 || spread) ? (traffic.waves ?? DEFAULT_WAVES) : 1;
  const requestCount = Math.max(users, Math.min(Math.round(users * waves), Math.max(MAX_REQUEST_COUNT, 2 * users)));
  const requests = generateRequests(traffic, requestCount);
  return simulateRequests(engine, traffic, { requests, users });
}

/**
 * Simulates a closed loop whose `users` start at evenly spread points of a response. It excludes those first requests,
 * and the last one of each user, during which the load drains.
 */
function simulateSteadyState(engine: EngineModel, traffic: Traffic, users: number): SimulatedLatency {
  const warmUpCount = Math.floor(1.5 * users);
  const measuredCount = Math.max(MIN_STEADY_REQUEST_COUNT[users === 1 ? "single" : "concurrent"], 2 * users);
  const requests = generateRequests(traffic, warmUpCount + measuredCount + users);
  for (const [index, request] of requests.slice(0, users).entries())
    request.output_tokens = Math.ceil(request.output_tokens * (((index + 1) * PHASE_STRIDE) % 1));
  return simulateRequests(engine, traffic, { requests, users, prefilledCount: users }, warmUpCount, users);
}

/** Runs the scheduler and aggregates by the TTFT statistic, without the first `warmUpCount` and last `drainCount` requests. */
function simulateRequests(
  engine: EngineModel,
  { ttft_statistic: statistic, sharedPrefix, acceptanceLength }: Traffic,
  { requests, users, prefilledCount }: RequestStream,
  warmUpCount = 0,
  drainCount = 0,
): SimulatedLatency {
  const { sent, firstToken, lastToken, prefixHitRate, preemptionCount } = simulateSchedule(engine, {
    requests,
    users,
    prefilledCount,
    sharedPrefix,
    acceptanceLength,
  });
  const ttfts: number[] = [];
  const tpots: number[] = [];
  for (let index = warmUpCount; index < sent.length - drainCount; index++) {
    const decodeStepCount = requests[index]!.output_tokens - 1;
    const tpotMs = decodeStepCount > 0 ? (lastToken[index]! - firstToken[index]!) / decodeStepCount : 0;
    ttfts.push(firstToken[index]! - sent[index]! + engine.costs.firstTokenLagSteps * tpotMs);
    if (decodeStepCount > 0) tpots.push(tpotMs);
  }
  if (tpots.length === 0) tpots.push(0);
  const [ttft, tpot] = [ttfts, tpots].map(summariseTimings) as [TimingSummary, TimingSummary];
  const centre = statistic === "mean" || statistic === "unknown" ? "mean" : "median";
  return {
    ttft_ms: ttft[statistic === "tail" ? "max" : centre],
    tpot_ms: tpot[centre],
    ttft_p95_ms: ttft.p95,
    tpot_p95_ms: tpot.p95,
    ttft_p99_ms: ttft.p99,
    tpot_p99_ms: tpot.p99,
    prefixHitRate,
    preemptionRate: preemptionCount / requests.length,
  };
}

type TimingSummary = Record<"mean" | "median" | "p95" | "p99" | "max", number>;

function summariseTimings(timings: number[]): TimingSummary {
  const sortedTimings = new Float64Array(timings).sort();
  const getQuantile = (fraction: number): number => quantileSorted(sortedTimings as unknown as number[], fraction)!;
  const mean = sum(timings) / timings.length;
  // If under 5% of the requests have all the delay, p95 is below the mean. A plan should not rely on that fraction.
  return {
    mean,
    median: getQuantile(0.5),
    p95: Math.max(mean, getQuantile(0.95)),
    p99: Math.max(mean, getQuantile(0.99)),
    max: getQuantile(1),
  };
}
