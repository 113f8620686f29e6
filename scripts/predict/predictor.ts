// The one predictor: the scheduler simulation at the queried settings, corrected by the corpus. `estimate`, `plan`,
// the rankings and the explorer all get their timings from `createPredictor`.

import { least } from "d3-array";
import { compact, once, uniq } from "es-toolkit";
import { createSetupEngine, resolveSetupModel, toTraffic } from "#calibration/prior/measured-setup.js";
import { computePriorInterval, describeUntestedInputs } from "#calibration/prior/predict.js";
import { isSameLength, METRICS } from "#dataset/serving/cells.js";
import type { Cell, Latency, LatencyMetric } from "#dataset/serving/types.js";
import { computeLatencyBounds } from "#perf-model/bounds.js";
import type { Deployment } from "#perf-model/deployment.js";
import { computeMaxContextTokens } from "#perf-model/memory.js";
import type { EngineModel } from "#perf-model/scheduler.js";
import type { EngineSettings } from "#perf-model/scheduler-config.js";
import { computeMaxRunningRequests, computeSaturationRate, PERCENTILES } from "#perf-model/simulation.js";
import type { Traffic } from "#perf-model/traffic.js";
import { DEFAULT_SPREAD } from "#perf-model/traffic.js";
import { memoizeWeak } from "#util/collections.js";
import { formatNumber, plural } from "#util/format.js";
import { computeRelativeGap, extent, roundToSixDigits } from "#util/statistics.js";
import type { CorrectedLatency, SetupCell } from "./correction/local.js";
import { createLocalCorrection, listSetupCells } from "./correction/local.js";
import { fitSharedCorrections, getSharedCorrection } from "./correction/shared.js";
import type { ChipEvidence, PredictionDataset, SetupSnapshot, SharedCorrections } from "./dataset.js";
import type { LatencyPrediction } from "./prediction.js";
import { EMPTY_PREDICTION, getLoadForSetup } from "./prediction.js";
import type { Workload } from "./query.js";

/** Predicts the latency of one replica. */
export interface Predictor {
  engine: EngineModel;
  /** The cells of this deployment that correct it. */
  setupCells: readonly SetupCell[];
  /** Returns the same predictor for other server settings. */
  withSettings(settings: EngineSettings): Predictor;
  /** Returns the maximum sustainable requests per second. */
  getCapacity(workload: Workload): number;
  /** Returns `workload` with the defaults that `predict` applies. */
  toTraffic(workload: Workload): Traffic;
  /** The timings are null only if the rate saturates the server. The tag is never MEASURED. */
  predict(workload: Workload | Traffic): LatencyPrediction;
}

/** A prediction is FITTED if its correlation with a cell is at least this: within about 4 times its load or prompt. */
const MIN_FITTED_CORRELATION = 0.65;
const MAX_UNREPORTED_PREEMPTION_RATE = 0.02;
/** At a cell, an interval has this fraction of the prior's width: for one setup, and for several that are pooled. */
const MIN_INTERVAL_SCALE = { single: 0.06, pooled: 0.4 };
/** Far from its cells, a measured deployment's interval has this fraction of the prior's width. */
const MAX_INTERVAL_SCALE = 0.9;

export const getSharedCorrections: (dataset: PredictionDataset) => SharedCorrections = memoizeWeak(
  ({ corrections, setups, catalog }: PredictionDataset) => corrections ?? fitSharedCorrections(setups, catalog),
);

/**
 * Returns the predictor of `deployment` under `settings`, corrected by `setups`, which measured that deployment on any
 * card of its chip. Returns undefined if the catalog lacks a value that the simulation needs.
 */
export function createPredictor(
  dataset: PredictionDataset,
  deployment: Deployment,
  settings: EngineSettings,
  setups: readonly SetupSnapshot[],
): Predictor | undefined {
  const { catalog } = dataset;
  const { logFactors, evidence } = getSharedCorrection(getSharedCorrections(dataset), deployment);
  const setupCells = listSetupCells(setups);
  const correction = createLocalCorrection(logFactors, setupCells, catalog);
  const setupIds = uniq(setupCells.map(({ setup }) => setup.calibration.setup));
  const cardCells = setupCells.filter(({ setup }) => isSameKind(setup, deployment));
  // Cells show a capacity for the cards with at least their memory. They do not say which size of a card they had.
  const impliedKvBytes = setups.flatMap(({ calibration, cells }) => {
    const model = resolveSetupModel(calibration, cells, catalog);
    if (!model || deployment.offload || model.deployment.kvBytes !== deployment.kvBytes) return [];
    const hasSameWeights = model.deployment.draftTokens > 0 === deployment.draftTokens > 0;
    return hasSameWeights && (deployment.silicon.memory_gb ?? 0) >= (model.deployment.silicon.memory_gb ?? 0)
      ? model.minKvCapacityBytes
      : [];
  });
  const minKvCapacityBytes = extent([Number.NEGATIVE_INFINITY, ...impliedKvBytes])[1];

  const describeBasis = (
    traffic: Traffic,
    { nearest }: CorrectedLatency,
    engine: EngineModel,
  ): Partial<LatencyPrediction> => {
    const nearestCells = compact(Object.values(nearest));
    const farthest = least(nearestCells, ({ correlation }) => correlation);
    const common = {
      private: setupCells.some(({ setup }) => setup.calibration.private),
      cautions: uniq(nearestCells.flatMap(({ cell }) => cell.cautions ?? [])).sort(),
    };
    const isFitted =
      farthest !== undefined &&
      farthest.correlation >= MIN_FITTED_CORRELATION &&
      nearestCells.every(({ setup }) => isSameKind(setup, deployment));
    if (isFitted) {
      const isConfirmed = isWithinRange(
        traffic,
        cardCells.filter(({ cell }) => cell.status === "reproduced"),
      );
      const status = farthest.cell.status ?? farthest.setup.calibration.status;
      return {
        ...common,
        tag: "FITTED",
        setup: farthest.setup.calibration.setup,
        basis: setupIds,
        status: status === "reproduced" && !isConfirmed ? "unconfirmed" : status,
        extrapolated: nearestCells.length < METRICS.length || !isWithinRange(traffic, cardCells),
        notes: setupIds.length > 1 ? [`Pooled over ${setupIds.length} setups.`] : [],
      };
    }
    const batch = Math.min(traffic.batch, computeMaxRunningRequests(engine, traffic));
    const untestedNotes = describeUntestedInputs(deployment, { ...traffic, batch });
    return {
      ...common,
      private: common.private || (evidence?.private ?? false),
      basis: uniq([...setupIds, ...(evidence?.basis ?? [])]),
      extrapolated: untestedNotes.length > 0,
      notes: [...describeCorrection(setupIds.length, evidence), ...untestedNotes],
    };
  };

  const withSettings = (currentSettings: EngineSettings): Predictor | undefined => {
    const model = { deployment, settings: currentSettings, minKvCapacityBytes };
    const engine = createSetupEngine(model, correction.factors);
    if (!engine) return undefined;
    const getCapacity = (workload: Workload): number =>
      correction.getCapacityFactor() * computeSaturationRate(engine, workload);
    const getMaxContextTokens = once(() => computeMaxContextTokens(deployment, engine.kvCapacityBytes));
    const applyDefaults = (workload: Workload): Traffic => {
      const { load = "burst", prompt, output } = workload;
      if (load === "burst") return { ...workload, load, ttft_statistic: "tail" };
      const spread =
        workload.spread ?? Math.max(0, Math.min(DEFAULT_SPREAD, getMaxContextTokens() / (prompt + output) - 1));
      return { ...workload, load, spread, ttft_statistic: "mean", steadyState: true };
    };
    const predict = (workload: Workload | Traffic): LatencyPrediction => {
      const traffic = "ttft_statistic" in workload ? workload : applyDefaults(workload);
      const saturated = traffic.rate !== undefined && traffic.rate >= getCapacity(traffic);
      const hasTimings = !saturated || traffic.workload !== undefined;
      // A saturated server has no steady latency. Its basis is that of a rate just below the capacity.
      const corrected = correction.simulate(
        engine,
        hasTimings ? traffic : { ...traffic, rate: 0.8 * getCapacity(traffic) },
      );
      const prediction: LatencyPrediction = {
        ...EMPTY_PREDICTION,
        load: traffic.load,
        saturated,
        notes: [],
        ...describeBasis(traffic, corrected, engine),
      };
      if (!hasTimings) return prediction;
      if (traffic.reusableTokens) prediction.prefix_hit_rate = roundToSixDigits(corrected.prefixHitRate);
      if (corrected.preemptionRate > MAX_UNREPORTED_PREEMPTION_RATE)
        prediction.notes.push(
          `The KV cache runs out, so the server preempts and recomputes ${formatNumber(corrected.preemptionRate, 2)} times per request.`,
        );
      const bounded = applyPhysicalBounds(deployment, traffic, corrected);
      for (const metric of METRICS) {
        const ms = bounded[`${metric}_ms`];
        const scale = computeIntervalScale(corrected.nearest[metric]?.correlation, setupIds.length);
        prediction[`${metric}_ms`] = roundToSixDigits(ms);
        for (const percentile of PERCENTILES) {
          const key = `${metric}_p${percentile}_ms` as const;
          prediction[key] = roundToSixDigits(Math.max(ms, corrected[key]));
        }
        prediction[`${metric}_interval_ms`] = computePriorInterval(deployment, metric, ms, scale);
      }
      return prediction;
    };
    return {
      engine,
      setupCells,
      withSettings: (overrides) => withSettings({ ...currentSettings, ...overrides })!,
      getCapacity,
      toTraffic: applyDefaults,
      predict,
    };
  };
  return withSettings(settings);
}

/** Returns the predictor of one setup, corrected by its own cells alone. `settings` override its launch flags. */
export function createSetupPredictor(
  dataset: PredictionDataset,
  snapshot: SetupSnapshot,
  settings: EngineSettings = {},
): Predictor | undefined {
  const model = resolveSetupModel(snapshot.calibration, snapshot.cells, dataset.catalog);
  return model && createPredictor(dataset, model.deployment, { ...model.settings, ...settings }, [snapshot]);
}

/**
 * Returns `workload` as the harness of `snapshot` would have sent and reported it: with its statistic, and with the
 * waves and the spread of its nearest cell.
 */
export function toSetupTraffic(workload: Workload, snapshot: SetupSnapshot): Workload | Traffic {
  const { calibration, cells } = snapshot;
  const load = getLoadForSetup(workload, snapshot);
  const nearestCell = least(
    cells.filter(({ acceptance_length }) => acceptance_length || !calibration.speculative),
    ({ batch, prompt }) => computeRelativeGap(batch, workload.batch) + computeRelativeGap(prompt, workload.prompt),
  );
  if (load !== calibration.load || !nearestCell)
    return { ...workload, load, acceptanceLength: workload.acceptanceLength ?? nearestCell?.acceptance_length };
  const { batch, rate, prompt, output, sharedPrefix, spread = nearestCell.length_spread, acceptanceLength } = workload;
  return {
    ...toTraffic({ ...nearestCell, batch, rate, prompt, output }, calibration),
    sharedPrefix,
    spread,
    workload: undefined,
    acceptanceLength: acceptanceLength ?? nearestCell.acceptance_length,
  };
}

const isSameKind = ({ calibration }: SetupSnapshot, { silicon, draftTokens, offload }: Deployment): boolean =>
  calibration.silicon === silicon.key &&
  calibration.speculative === draftTokens > 0 &&
  calibration.offload === (offload !== undefined);

/** True if one of `setupCells` has at least the load and prompt of `traffic`, and one has at most those. */
function isWithinRange({ batch, rate, prompt }: Traffic, setupCells: readonly SetupCell[]): boolean {
  const isOnSide = (cell: Cell, sign: number): boolean =>
    !rate === !cell.rate &&
    sign * (rate ? cell.rate! - rate : cell.batch - batch) >= 0 &&
    (sign * (cell.prompt - prompt) >= 0 || isSameLength(cell.prompt, prompt));
  return [1, -1].every((sign) => setupCells.some(({ cell }) => isOnSide(cell, sign)));
}

function computeIntervalScale(correlation: number | undefined, setupCount: number): number {
  if (correlation === undefined) return 1;
  const minScale = MIN_INTERVAL_SCALE[setupCount > 1 ? "pooled" : "single"];
  return minScale + (MAX_INTERVAL_SCALE - minScale) * Math.sqrt(1 - correlation ** 2);
}

function describeCorrection(setupCount: number, evidence: ChipEvidence | undefined): string[] {
  if (setupCount > 0)
    return [
      `Corrected by ${plural(setupCount, "setup")} of this deployment, at other loads or on a card of the same chip.`,
    ];
  if (!evidence) return [];
  const caveats = compact([
    evidence.unconfirmed && "unconfirmed",
    evidence.random_weights && "random weights",
    evidence.private && "private",
  ]).join(", ");
  return [`Corrected by ${plural(evidence.setupCount, "setup")} of this chip${caveats && ` (${caveats})`}.`];
}

/** Raises `latency` to what the peak FLOP/s and the bandwidth allow, which a large correction could otherwise pass. */
function applyPhysicalBounds(deployment: Deployment, traffic: Traffic, latency: Latency): Latency {
  const { prompt, output, batch, load, sharedPrefix = 0, reusableTokens = 0 } = traffic;
  const cached = Math.max(sharedPrefix, reusableTokens);
  const bounds = computeLatencyBounds(
    deployment,
    { speculative: deployment.draftTokens > 0, kv_cache: null },
    { cached },
  );
  const timings: Record<LatencyMetric, number> = {
    ttft: Math.max(latency.ttft_ms, bounds.prefill(prompt)),
    tpot: latency.tpot_ms && Math.max(latency.tpot_ms, bounds.tpot(1, prompt + output / 2)),
  };
  // In the time of one request, a sustained closed loop computes `batch` whole requests.
  const minRequestMs =
    load === "closed_loop" && traffic.steadyState ? batch * (bounds.prefill(prompt) + (output - 1) * bounds.token) : 0;
  const scale = Math.max(1, minRequestMs / (timings.ttft + (output - 1) * timings.tpot));
  return { ttft_ms: scale * timings.ttft, tpot_ms: scale * timings.tpot };
}
