// Describes the best candidate of one accelerator as a row of a plan.

import { compact } from "es-toolkit";
import { METRICS } from "#dataset/serving/cells.js";
import type { Latency, LatencyMetric } from "#dataset/serving/types.js";
import type { Deployment } from "#perf-model/deployment.js";
import { countNodes } from "#perf-model/deployment.js";
import { formatNumber, formatPercent } from "#util/format.js";
import { roundToSixDigits } from "#util/statistics.js";
import { formatMeasureCommand, getDeploymentFlags } from "./command-lines.js";
import { describeMemorySize } from "./deployments.js";
import type { LaunchLimits } from "./launch-command.js";
import { formatLaunchCommand } from "./launch-command.js";
import { describeOffload } from "./offload.js";
import type { CardPlan } from "./plan-search.js";
import { computeKvSequenceLimit, countDevices, getLaunchContextTokens } from "./plan-search.js";
import type { LatencyPrediction } from "./prediction.js";
import type { ResolvedQuery } from "./query.js";
import type { LatencySlo, SizingCandidate } from "./sizing.js";
import {
  computeSloRatios,
  divideLoad,
  evaluateReplica,
  findMaxRate,
  findReplicaRange,
  meetsSlo,
  toSingleUser,
} from "./sizing.js";

export interface Plan extends Omit<LatencyPrediction, "cell" | keyof Latency>, Latency {
  silicon: string;
  weights: string;
  random_weights: boolean;
  server: string;
  /** Devices per replica. */
  devices: number;
  split: Deployment["split"];
  /** The KV cache's precision; null for the server's default. */
  kv_cache: string | null;
  /** The layers whose experts are in host memory; null if there are none. */
  n_cpu_moe: number | null;
  replicas: number;
  /** The total devices at each end of the interval. The second is null if, at its slow end, no count meets the SLO. */
  device_range: [low: number, high: number | null];
  /** The server's limits, as `launch` sets them. */
  token_budget: number;
  max_sequences: number;
  /** Users per replica. For an open loop, the mean number of concurrent requests per replica. */
  batch: number;
  /** Requests per second per replica; null if the query sets `users`. */
  rate: number | null;
  /** The highest request rate at which one replica meets the SLO. With `users`, the rate at which it completes requests. */
  max_rate: number | null;
  user_tokens_per_second: number;
  meets_targets: boolean;
  /** True if the TTFT or TPOT interval contains its target. */
  crosses_target: boolean;
  /** What rules out one replica fewer; null for a single replica. */
  limit: keyof typeof LIMIT_NAMES | null;
  cost_per_hour: number | null;
  /** The command that starts one replica; null for a server whose flags are not known. */
  launch: string | null;
  /** The `tracebank measure` command that would confirm the plan. */
  measure: string;
}

type PlanRowQuery = ResolvedQuery & { workloadFile?: string | undefined };

export const LIMIT_NAMES = {
  ttft: "the TTFT target",
  tpot: "the TPOT target",
  kv_cache: "the KV cache",
  sequences: "the sequence limit",
  throughput: "its throughput",
};

/** A sequence limit is high enough if it raises the SLO ratio by less than this factor. */
const MAX_SEQUENCE_LIMIT_SLOWDOWN = 1.001;
/** The command that confirms a plan replays at most this much of a log. */
const MAX_REPLAY_MINUTES = 10;
/** A row gets a note if one request alone takes this fraction of a target. */
const NEAR_TARGET_RATIO = 0.75;

const countInFlight = ({ traffic, prediction }: SizingCandidate): number =>
  traffic.rate
    ? (traffic.rate * (prediction.ttft_ms + (traffic.output - 1) * prediction.tpot_ms)) / 1000
    : traffic.batch;

/** Returns the smallest sequence limit, in powers of 2, at which no request of `candidate` waits for a slot. */
function chooseSequenceLimit(candidate: SizingCandidate, slo: LatencySlo): number {
  const { predictor, traffic, prediction, sloRatio } = candidate;
  const { config, deployment } = predictor.engine;
  const roundUp = (count: number): number => Math.min(config.maxSequences, 2 ** Math.ceil(Math.log2(count)));
  if (traffic.load === "closed_loop")
    return deployment.family === "llama.cpp"
      ? Math.min(config.maxSequences, traffic.batch)
      : roundUp(2 * traffic.batch);
  let maxSequences = roundUp(2 * countInFlight(candidate) + 4);
  const isHighEnough = (): boolean =>
    (evaluateReplica(predictor.withSettings({ maxSequences }), traffic, 1, slo)?.sloRatio ??
      Number.POSITIVE_INFINITY) <=
    MAX_SEQUENCE_LIMIT_SLOWDOWN * sloRatio;
  while (prediction.tag !== "MEASURED" && maxSequences < config.maxSequences && !isHighEnough())
    maxSequences = roundUp(2 * maxSequences);
  return maxSequences;
}

const selectTighterMetric = (prediction: LatencyPrediction, slo: LatencySlo): LatencyMetric => {
  const ratios = computeSloRatios(prediction, slo)!;
  return ratios.ttft > ratios.tpot ? "ttft" : "tpot";
};

function findLimit(candidate: SizingCandidate, query: ResolvedQuery, slo: LatencySlo): Plan["limit"] {
  const { predictor, replicas, prediction } = candidate;
  if (!meetsSlo(candidate)) return selectTighterMetric(prediction, slo);
  if (replicas === 1) return null;
  const traffic = divideLoad(query.traffic, replicas - 1);
  const heavier = evaluateReplica(predictor, traffic, replicas - 1, slo);
  const { maxSequences } = predictor.engine.config;
  if ((heavier ? countInFlight(heavier) : 1.5 * countInFlight(candidate)) > maxSequences)
    return computeKvSequenceLimit(predictor, query) <= maxSequences ? "kv_cache" : "sequences";
  return heavier && !heavier.prediction.saturated ? selectTighterMetric(heavier.prediction, slo) : "throughput";
}

/** Returns a note if a target leaves so little time for queueing that the replicas must stay nearly idle. */
function describeIdleReplicas(candidate: SizingCandidate, slo: LatencySlo): string | undefined {
  const { predictor, traffic, replicas } = candidate;
  if (replicas === 1 || !meetsSlo(candidate) || countInFlight(candidate) > 2) return undefined;
  const singleUser = evaluateReplica(predictor, toSingleUser(traffic), 1, slo);
  if (!singleUser || singleUser.sloRatio < NEAR_TARGET_RATIO) return undefined;
  const metric = selectTighterMetric(singleUser.prediction, slo);
  return `One request alone takes ${formatPercent(singleUser.sloRatio)} of ${LIMIT_NAMES[metric]}, so requests can hardly share a replica; a looser target needs far fewer devices.`;
}

export function createPlanRow(
  cardPlan: CardPlan,
  query: PlanRowQuery,
  slo: LatencySlo,
  price: number | undefined,
): Plan {
  const { predictor, replicas, traffic, missedCell } = cardPlan;
  const { cell, ...prediction } = cardPlan.prediction;
  const { deployment, config } = predictor.engine;
  const { silicon, weights, devices, server, split } = deployment;
  const totalLoad = query.traffic;
  const setup = predictor.setupCells.find((entry) => entry.setup.calibration.setup === prediction.setup)?.setup
    .calibration;
  const crossesTarget = (metric: LatencyMetric): boolean => {
    const interval = prediction[`${metric}_interval_ms`];
    const targetMs = prediction[`${metric}_ms`] / computeSloRatios(cardPlan.prediction, slo)![metric];
    return interval !== null && interval[0] <= targetMs && targetMs < interval[1];
  };
  const evenLoad = divideLoad(totalLoad, replicas);
  const isAboveEvenLoad =
    cell && (traffic.rate ? traffic.rate > 1.01 * evenLoad.rate! : traffic.batch > evenLoad.batch);
  const setupLabels = setup && [
    `${setup.server} ${setup.server_version}`,
    setup.private && "private",
    setup.random_weights && "random weights",
    prediction.status === "single run" ? "single run, unconfirmed" : prediction.status,
    prediction.extrapolated && "extrapolated",
  ];
  const limits = {
    tokenBudget: config.tokenBudget,
    maxSequences: query.maxSequences ? config.maxSequences : chooseSequenceLimit(cardPlan, slo),
    contextTokens: getLaunchContextTokens(predictor, query),
  };
  const [minReplicas, maxReplicas] = meetsSlo(cardPlan) ? findReplicaRange(cardPlan, totalLoad, slo) : [replicas, null];
  return {
    silicon: silicon.key,
    weights,
    devices,
    split,
    server,
    kv_cache: deployment.kvBytes < 2 ? deployment.kvCache : null,
    n_cpu_moe: deployment.offload?.cpuMoeLayers || null,
    random_weights: setup?.random_weights ?? false,
    replicas,
    device_range: [minReplicas * devices, maxReplicas && maxReplicas * devices],
    token_budget: limits.tokenBudget,
    max_sequences: limits.maxSequences,
    batch: Math.max(1, Math.round(countInFlight(cardPlan))),
    rate: traffic.rate ? roundToSixDigits(traffic.rate) : null,
    max_rate: findMaxRate(cardPlan, slo),
    ...prediction,
    user_tokens_per_second: prediction.tpot_ms && roundToSixDigits(1000 / prediction.tpot_ms),
    notes: compact([
      setupLabels && `${compact(setupLabels).join(", ")}.`,
      isAboveEvenLoad && "These are the timings of a load above its share.",
      missedCell &&
        `Setup ${missedCell.prediction.setup} missed a target at this load, with its own settings and traffic: TTFT ${formatNumber(missedCell.prediction.ttft_ms)} ms, TPOT ${formatNumber(missedCell.prediction.tpot_ms)} ms.`,
      describeIdleReplicas(cardPlan, slo),
      describeMemorySize(deployment, traffic),
      describeOffload(deployment),
      countNodes(deployment) > 1 && `A replica spans ${countNodes(deployment)} machines.`,
      ...prediction.notes,
    ]),
    meets_targets: meetsSlo(cardPlan),
    crosses_target: METRICS.some(crossesTarget),
    limit: findLimit(cardPlan, query, slo),
    cost_per_hour: price === undefined ? null : roundToSixDigits(price * countDevices(cardPlan)),
    launch: formatLaunchCommand(deployment, limits),
    measure: formatConfirmationCommand(cardPlan, query, slo, limits),
  };
}

/** Returns the command that sends one replica its part of the planned traffic, and judges the timings by `slo`. */
function formatConfirmationCommand(
  { predictor, traffic, replicas, prediction }: SizingCandidate,
  query: PlanRowQuery,
  { ttft, tpot, percentile }: LatencySlo,
  limits: LaunchLimits,
): string {
  const { deployment } = predictor.engine;
  const { batch, rate, prompt, output, workload, sharedPrefix, acceptanceLength, spread } =
    predictor.toTraffic(traffic);
  const replayMs = query.traffic.workload?.at(-1)?.sent_ms ?? 0;
  const trafficFlags = workload
    ? {
        workload: query.workloadFile ?? "workload.csv",
        replicas: replicas > 1 ? replicas : undefined,
        minutes: replayMs > MAX_REPLAY_MINUTES * 60_000 ? MAX_REPLAY_MINUTES : undefined,
      }
    : {
        ...(rate ? { rate: Number(rate.toPrecision(3)) } : { load: "closed_loop", batches: batch }),
        prompts: Math.round(prompt),
        outputs: Math.max(2, Math.round(output)),
        spread:
          prediction.tag === "MEASURED" ? query.traffic.spread : Math.floor(100 * spread! + 1e-9) / 100 || undefined,
      };
  return formatMeasureCommand(deployment.server, {
    ...getDeploymentFlags(deployment),
    acceptanceLength,
    tokenBudget: limits.tokenBudget,
    maxSequences: limits.maxSequences,
    ...trafficFlags,
    sharedPrefix: sharedPrefix || undefined,
    ttft,
    tpot,
    percentile,
  });
}
