import { compact, pick, uniqBy } from "es-toolkit";
import { resolveLaunchedDeployment } from "#calibration/prior/measured-setup.js";
import { requireCatalogKey } from "#catalog/names.js";
import { getMinBytesPerValue } from "#catalog/precision.js";
import type { Catalog } from "#catalog/types.js";
import { hasBothTimings, METRICS } from "#dataset/serving/cells.js";
import { formatHarnessLabel, formatLimitsLabel } from "#dataset/serving/labels.js";
import type { LoadShape, PartialLatency } from "#dataset/serving/types.js";
import type { Deployment } from "#perf-model/deployment.js";
import {
  computeDeviceWeightBytes,
  computeKvCapacityBytes,
  computeMaxCachedSequences,
  computeMaxContextTokens,
  computeMaxKvCapacityBytes,
  computeMinDeviceCount,
  getTotalMemoryBytes,
} from "#perf-model/memory.js";
import { findMissingPriorSpec } from "#perf-model/missing-specs.js";
import type { Percentile } from "#perf-model/simulation.js";
import { computeMaxRunningRequests, PERCENTILES } from "#perf-model/simulation.js";
import type { Silicon } from "#schema/generated-types.js";
import { sortedBy } from "#util/collections.js";
import { UsageError } from "#util/errors.js";
import { compact as omitUndefined } from "#util/fields.js";
import { formatNumber, plural, quote } from "#util/format.js";
import { roundToSixDigits } from "#util/statistics.js";
import type { PredictionDataset, SetupSnapshot } from "./dataset.js";
import { createDeployment, resolveQueriedSilicon } from "./deployment-options.js";
import { createDeploymentPredictor } from "./deployment-setups.js";
import {
  describeMemorySize,
  findDeploymentError,
  getCheckpointPrecision,
  getMaxDeviceCount,
  isHomeSilicon,
  listFeasibleDeployments,
  listOffloadedDeployments,
} from "./deployments.js";
import { describeOffload } from "./offload.js";
import type { LatencyPrediction } from "./prediction.js";
import { EMPTY_PREDICTION, getLoadForSetup, listMeasuredPredictions, TAGS } from "./prediction.js";
import type { Predictor } from "./predictor.js";
import { createSetupPredictor, toSetupTraffic } from "./predictor.js";
import type { ResolvedQuery, Workload, WorkloadQuery } from "./query.js";
import {
  getContextLengthWarnings,
  hasQueriedSettings,
  isSetupMatchingQuery,
  resolvePrices,
  resolveWorkloadQuery,
} from "./query.js";

export interface EstimateQuery extends WorkloadQuery {
  /** The number of concurrent requests. Set exactly one of `batch`, `rate` and `workload`. */
  batch?: number | undefined;
  /** If omitted, every accelerator in the catalog is compared. */
  silicon?: string | undefined;
  devices?: number | undefined;
  /** If omitted, each setup is predicted under its own load, and the prior assumes a burst. */
  load?: LoadShape["load"] | undefined;
  /** The percentile to print. Every row has both. */
  percentile?: Percentile | undefined;
  /** The price per device-hour. */
  price?: number | undefined;
  /** Prices per device-hour by accelerator name. They override `price`. */
  prices?: Readonly<Record<string, number>> | undefined;
}

export interface Estimate extends LatencyPrediction {
  silicon: string;
  devices: number;
  weights: string;
  random_weights: boolean;
  /** Part of the model was in host memory, so the speed is not that of the accelerator alone. */
  offload: boolean;
  /** The layers whose experts are in host memory; null if there are none, or if their number is unknown. */
  n_cpu_moe: number | null;
  speculative: boolean;
  server: string | null;
  harness: string | null;
  /** Output tokens per second of all requests together. */
  tokens_per_second: number | null;
  /** Output tokens per second of one request: 1000 / TPOT. */
  user_tokens_per_second: number | null;
  /** The predicted request rate, per second, at which the server saturates. */
  max_rate: number | null;
  /** The cost per million output tokens, including the prefill time. */
  cost_per_million_tokens: number | null;
  weights_fit: boolean | null;
  kv_cache_fits: boolean | null;
}

export interface Estimates {
  estimates: Estimate[];
  /** Measured setups with the same accelerator or model that contributed no estimate. */
  nearby: { setup: string; label: string }[];
}

type ResolvedEstimateQuery = ResolvedQuery &
  Pick<EstimateQuery, "silicon" | "devices"> & { cards: Silicon[]; getPrice(silicon: string): number | undefined };

/** The fields of an estimate that say what it is for. */
type EstimateLabels = Pick<
  Estimate,
  "silicon" | "devices" | "weights" | "random_weights" | "offload" | "n_cpu_moe" | "speculative" | "server" | "harness"
>;

type MemoryCheck = Pick<Estimate, "weights_fit" | "kv_cache_fits" | "notes"> & { canRun: boolean };

const MAX_NEARBY_SETUPS = 6;

/** Validates `query` and resolves its names to catalog keys. Throws UsageError for an invalid field. */
export function resolveEstimateQuery(query: EstimateQuery, catalog: Catalog): ResolvedEstimateQuery {
  const { devices, price, load, batch } = query;
  const resolvedQuery = resolveWorkloadQuery(query, { name: "batch", count: batch }, catalog);
  const deviceCount = devices ?? 1;
  if (!(Number.isInteger(deviceCount) && deviceCount >= 1 && deviceCount <= 1e9))
    throw new UsageError(`--devices must be an integer from 1 to 1000000000; got ${quote(devices)}.`);
  if (!((price ?? 0) >= 0)) throw new UsageError(`--price must be 0 or more; got ${quote(price)}.`);
  if (load !== undefined && batch && !["burst", "closed_loop"].includes(load))
    throw new UsageError(`--load must be burst or closed_loop with --batch; got ${quote(load)}.`);
  if (load !== undefined && !batch && load !== "open_loop")
    throw new UsageError(`--load must be omitted or open_loop with --rate or --workload; got ${quote(load)}.`);
  if (query.memoryGb !== undefined && query.silicon === undefined) throw new UsageError("--memory-gb needs --silicon.");
  if (query.percentile !== undefined && !PERCENTILES.includes(query.percentile))
    throw new UsageError(`--percentile must be 95 or 99; got ${quote(query.percentile)}.`);
  const prices = resolvePrices(query.prices, catalog);
  return {
    ...resolvedQuery,
    traffic: { load, ...resolvedQuery.traffic },
    silicon: requireCatalogKey(catalog, "silicon", query.silicon),
    cards:
      query.silicon === undefined
        ? sortedBy(catalog.silicon.values(), ({ key }) => key)
        : [resolveQueriedSilicon(query.silicon, query.memoryGb, catalog)],
    devices,
    getPrice: (silicon) => prices.get(silicon) ?? price,
  };
}

/**
 * Returns the measured cells at `query`, a prediction for each setup with cells near it, and the prediction of the
 * queried deployment, which is the one that `plan` uses.
 */
export function estimate(dataset: PredictionDataset, query: EstimateQuery): Estimates {
  const { catalog } = dataset;
  const resolvedQuery = resolveEstimateQuery(query, catalog);
  const { model, silicon: queriedSilicon, devices, traffic } = resolvedQuery;
  const isSustained = traffic.load !== undefined && traffic.load !== "burst";
  const setups = dataset.setups.filter(
    ({ calibration }) =>
      isSetupMatchingQuery(calibration, resolvedQuery, catalog) &&
      (devices ?? calibration.devices) === calibration.devices,
  );
  const estimates = resolvedQuery.cards.flatMap((card) => {
    const setupRows = setups
      .filter(({ calibration }) => calibration.silicon === card.key)
      .flatMap((setup) => listSetupEstimates(dataset, setup, card, resolvedQuery));
    const hasAnswer = setupRows.some(
      (row) =>
        !row.offload && row.speculative === Boolean(query.speculativeTokens) && (row.saturated || hasBothTimings(row)),
    );
    if (queriedSilicon !== undefined && hasAnswer && !isSustained) return setupRows;
    const deploymentRow = estimateDeployment(dataset, card, resolvedQuery);
    // Only rows that apply the same rule to every card can be ranked, so a fleet's are not attributed to a setup.
    if (queriedSilicon === undefined)
      return [
        ...setupRows,
        { ...deploymentRow, ...pick(EMPTY_PREDICTION, ["tag", "setup", "status"]), server: null, harness: null },
      ];
    if (hasAnswer && !deploymentRow.tpot_ms) return setupRows;
    return uniqBy([...setupRows, deploymentRow], (row) => row.cell ?? `${row.setup} ${row.ttft_ms} ${row.tpot_ms}`);
  });
  for (const row of estimates)
    if (row.tag !== "MEASURED") row.notes.push(...getContextLengthWarnings(resolvedQuery, catalog));

  const usedSetupIds = new Set(estimates.map(({ setup }) => setup));
  const nearbySetups = [...dataset.setups.map(({ calibration }) => calibration), ...(dataset.others ?? [])].filter(
    (setup) => !usedSetupIds.has(setup.setup) && (setup.model === model || setup.silicon === queriedSilicon),
  );
  return {
    estimates: sortedBy(
      estimates,
      ({ tag }) => TAGS.indexOf(tag),
      ({ setup, extrapolated }) => Number(setup !== null && extrapolated),
      (row) => -((traffic.load === "open_loop" ? row.user_tokens_per_second : row.tokens_per_second) ?? 0),
    ),
    nearby: sortedBy(
      nearbySetups,
      (setup) => `${Number(setup.model !== model)}${Number(setup.silicon !== queriedSilicon)}`,
    )
      .slice(0, MAX_NEARBY_SETUPS)
      .map(({ setup, label }) => ({ setup, label })),
  };
}

const getSetupLabels = ({ calibration }: SetupSnapshot): EstimateLabels => ({
  ...pick(calibration, ["silicon", "devices", "weights", "random_weights", "offload", "n_cpu_moe", "speculative"]),
  server: `${calibration.server} ${calibration.server_version}`,
  harness: formatHarnessLabel(calibration),
});

/** Returns the cell of `snapshot` at the query, and a prediction if that cell is absent, incomplete or other traffic. */
function listSetupEstimates(
  dataset: PredictionDataset,
  snapshot: SetupSnapshot,
  card: Silicon,
  query: ResolvedEstimateQuery,
): Estimate[] {
  const { calibration } = snapshot;
  const { catalog } = dataset;
  const { traffic } = query;
  const isOwnLoad = getLoadForSetup(traffic, snapshot) === calibration.load;
  const usesOwnTraffic = isOwnLoad && (traffic.load === undefined || traffic.load === "burst");
  const predictor = createSetupPredictor(dataset, snapshot, {
    ...omitUndefined(pick(query, ["tokenBudget", "maxSequences"])),
    ...(!usesOwnTraffic && { clock: "client" }),
  });
  const deployment = calibration.offload ? undefined : resolveLaunchedDeployment(calibration, catalog)?.deployment;
  // A setup does not apply to a smaller memory size of its card, which could not hold it.
  const isResized = card !== catalog.silicon.get(card.key);
  if (isResized && deployment && computeMaxKvCapacityBytes({ ...deployment, silicon: card }) <= 0) return [];
  const memory = checkMemory(deployment, query, predictor?.engine.kvCapacityBytes);
  // The speed of an offloaded or speculative setup depends mostly on its parameters, which `variant` lists.
  memory.notes.unshift(
    ...compact([
      formatLimitsLabel(calibration),
      (calibration.offload || calibration.speculative) && calibration.variant,
    ]),
  );
  const measured = hasQueriedSettings(calibration, query, catalog) ? listMeasuredPredictions(snapshot, traffic) : [];
  const workload = usesOwnTraffic
    ? toSetupTraffic(traffic, snapshot)
    : {
        ...traffic,
        load: getLoadForSetup(traffic, snapshot),
        acceptanceLength: toSetupTraffic(traffic, snapshot).acceptanceLength,
      };
  const isOtherHost = calibration.offload && (query.ramBandwidth ?? query.microBatch) !== undefined;
  const isComplete = measured.length > 0 && measured.every(hasBothTimings);
  const predicted = isComplete || !memory.canRun || isOtherHost ? undefined : predictor?.predict(workload);
  // The timing that a cell has replaces the predicted one.
  for (const metric of METRICS) {
    const cell = measured.at(-1);
    if (predicted && cell?.[`${metric}_ms`])
      Object.assign(predicted, pick(cell, [`${metric}_ms`, `${metric}_interval_ms`]));
  }
  return [...measured, ...(predicted?.tag === "FITTED" ? [predicted] : [])].map((prediction) =>
    createEstimate(getSetupLabels(snapshot), prediction, predictor, workload, memory, query),
  );
}

/**
 * Returns the deployment that `query` describes. Without `weights`, that is the checkpoint's precision if it fits, or
 * else the widest common one that does, or else one with a part in host memory.
 */
function selectDeployment(silicon: Silicon, query: ResolvedEstimateQuery, catalog: Catalog): Deployment | undefined {
  const { model, devices = 1, server, split, weights = getCheckpointPrecision(model, catalog), longest } = query;
  const deployment = createDeployment(silicon, { model, devices, weights, server, split }, query, catalog);
  const canRun = (candidate: Deployment): boolean =>
    computeMaxContextTokens(candidate) >= Math.min(longest, candidate.model.context_tokens ?? longest);
  const isOffloadQueried = Boolean(query.nCpuMoe || query.cpuLayers);
  if (!deployment?.shape || (canRun(deployment) && (query.weights || !isOffloadQueried))) return deployment;
  const candidates = listFeasibleDeployments(silicon, query, catalog).filter(
    (candidate) => candidate.devices === devices && canRun(candidate),
  );
  const usualFamily = isHomeSilicon(silicon) ? "llama.cpp" : "engines";
  const usualCandidates = candidates.filter(({ family }) => family === usualFamily);
  return (
    usualCandidates.at(isOffloadQueried ? -1 : 0) ??
    candidates[0] ??
    (devices === 1 ? listOffloadedDeployments(silicon, query, 1, catalog)[0] : undefined) ??
    deployment
  );
}

function estimateDeployment(dataset: PredictionDataset, silicon: Silicon, query: ResolvedEstimateQuery): Estimate {
  const { catalog } = dataset;
  const { model, devices = 1, traffic } = query;
  const deployment = selectDeployment(silicon, query, catalog);
  const weights = deployment?.weights ?? query.weights ?? getCheckpointPrecision(model, catalog);
  const predictor = deployment && createDeploymentPredictor(dataset, deployment, query);
  const memory = checkMemory(deployment, query, predictor?.engine.kvCapacityBytes);
  const deploymentError = deployment && findDeploymentError(deployment);
  if (deploymentError) Object.assign(memory, { canRun: false, notes: [deploymentError] });
  if (!predictor)
    memory.notes.push(`A prior needs ${findMissingPriorSpec({ silicon: silicon.key, model, weights }, catalog)}.`);
  const prediction = (memory.canRun && predictor?.predict(traffic)) || {
    ...EMPTY_PREDICTION,
    load: traffic.load ?? "burst",
    notes: [],
  };
  if (memory.canRun && deployment) {
    const checkpointPrecision = getCheckpointPrecision(model, catalog);
    const isNarrower = !query.weights && deployment.weightBytes < getMinBytesPerValue(checkpointPrecision);
    const precisionNote =
      isNarrower && `At ${weights} under ${deployment.server}, since ${checkpointPrecision} does not fit.`;
    memory.notes.push(
      ...compact([precisionNote, describeMemorySize(deployment, traffic), describeOffload(deployment)]),
    );
  }
  const nearestSetup = predictor?.setupCells.find(({ setup }) => setup.calibration.setup === prediction.setup)?.setup;
  const labels: EstimateLabels = {
    ...(nearestSetup
      ? getSetupLabels(nearestSetup)
      : { silicon: silicon.key, devices, weights, random_weights: false, server: null, harness: null }),
    offload: deployment?.offload !== undefined,
    n_cpu_moe: deployment?.offload?.cpuMoeLayers || null,
    speculative: query.speculativeTokens !== undefined,
  };
  return createEstimate(labels, prediction, predictor, traffic, memory, query);
}

function createEstimate(
  labels: EstimateLabels,
  prediction: LatencyPrediction,
  predictor: Predictor | undefined,
  workload: Workload,
  { canRun, ...memory }: MemoryCheck,
  { getPrice }: ResolvedEstimateQuery,
): Estimate {
  const { batch, output, rate } = workload;
  const capacity = (canRun && predictor?.getCapacity(workload)) || null;
  const computeRequestRate = ({ ttft_ms, tpot_ms }: PartialLatency, userCount: number): number | null =>
    ttft_ms && tpot_ms && (1000 * userCount) / (ttft_ms + (output - 1) * tpot_ms);
  // Requests that wait add to TTFT, and nothing to the throughput.
  const maxRunningCount =
    predictor && canRun && !prediction.cell ? computeMaxRunningRequests(predictor.engine, workload) : batch;
  let requestRate: number | null | undefined;
  if (prediction.load === "open_loop")
    requestRate = prediction.saturated
      ? capacity
      : prediction.tpot_ms && (prediction.cell ? prediction.cell.achieved_rate : rate);
  else if (maxRunningCount < batch)
    requestRate = computeRequestRate(predictor!.predict({ ...workload, batch: maxRunningCount }), maxRunningCount);
  else requestRate = computeRequestRate(prediction, batch);
  const tokenRate = requestRate ? requestRate * output : null;
  const price = getPrice(labels.silicon);
  const { maxSequences, tokenBudget = 0 } = predictor?.engine.config ?? {};
  const isJustOverBudget =
    prediction.ttft_ms && !prediction.cell && workload.prompt > tokenBudget && workload.prompt < 1.1 * tokenBudget;
  return {
    ...labels,
    ...prediction,
    tokens_per_second: tokenRate && roundToSixDigits(tokenRate),
    user_tokens_per_second: prediction.tpot_ms && roundToSixDigits(1000 / prediction.tpot_ms),
    max_rate: capacity && roundToSixDigits(capacity),
    cost_per_million_tokens:
      price === undefined ? null : tokenRate && roundToSixDigits((price * labels.devices * 1e6) / (3600 * tokenRate)),
    ...memory,
    notes: compact([
      prediction.saturated && `Saturated: it serves at most ${formatNumber(capacity!)} requests a second.`,
      maxRunningCount < batch &&
        maxRunningCount === maxSequences &&
        `The server runs at most ${plural(maxSequences, "request")}, so some must wait.`,
      isJustOverBudget && `The prompt exceeds the token budget of ${tokenBudget}, so its prefill takes a second step.`,
      ...memory.notes,
      ...prediction.notes,
    ]),
  };
}

function describeMemoryRemedy(deployment: Deployment): string {
  if (deployment.offload) return "more layers must stay in host memory";
  const deviceCount = computeMinDeviceCount(deployment);
  if (deviceCount > getMaxDeviceCount(deployment.silicon)) return "a machine holds only one such chip";
  return Number.isFinite(deviceCount)
    ? `at least ${deviceCount} devices are needed`
    : `the card is too small for ${deployment.server}`;
}

/** `kvCapacityBytes` of a measured deployment is at least what its cells show, whatever the specifications leave. */
function checkMemory(
  deployment: Deployment | undefined,
  { traffic, longest }: ResolvedQuery,
  kvCapacityBytes = deployment && computeKvCapacityBytes(deployment),
): MemoryCheck {
  if (!deployment || kvCapacityBytes === undefined || !getTotalMemoryBytes(deployment))
    return { weights_fit: null, kv_cache_fits: null, canRun: true, notes: [] };
  if (kvCapacityBytes <= 0) {
    const note = `The weights (${formatNumber(computeDeviceWeightBytes(deployment) / 1e9)} GB) do not fit: ${describeMemoryRemedy(deployment)}.`;
    return { weights_fit: false, kv_cache_fits: false, canRun: false, notes: [note] };
  }
  if (computeMaxCachedSequences(deployment, longest, { kvCapacityBytes }) === 0)
    return {
      weights_fit: true,
      kv_cache_fits: false,
      canRun: false,
      notes: ["The KV cache does not fit even one request."],
    };
  const cachedCount = computeMaxCachedSequences(deployment, traffic.prompt + traffic.output, {
    kvCapacityBytes,
    shared: traffic.sharedPrefix,
  });
  const fits = traffic.batch <= cachedCount;
  const note = `The KV cache does not fit: it holds ${plural(cachedCount, "whole request")}, so some must wait.`;
  return { weights_fit: true, kv_cache_fits: fits, canRun: true, notes: fits ? [] : [note] };
}
