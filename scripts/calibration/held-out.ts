import { shuffler } from "d3-array";
import { mean } from "es-toolkit";
import { filterByMetric, groupLengths, METRICS } from "#dataset/serving/cells.js";
import type { Axis, Cell, CellCoordinates, LatencyMetric, PartialLatency, Setup } from "#dataset/serving/types.js";
import type { Deployment } from "#perf-model/deployment.js";
import { computeAttentionFlops, getActiveExpertFraction } from "#perf-model/flops.js";
import { computeKvCacheBytes, computeMaxKvCapacityBytes } from "#perf-model/memory.js";
import { computeDefaultRooflineLatency } from "#perf-model/roofline.js";
import { createSeededRandom, extent, type Interval, roundToSixDigits } from "#util/statistics.js";
import { fitFormula, type PairIndexedCell } from "./fit.js";
import { fitClosedLoopTtft } from "./fit-closed-loop.js";
import type { FittedFormula } from "./latency-model.js";
import { getFittedTimings, type LatencyModel, type LatencyModelContext } from "./latency-model.js";

/** The mean of |predicted / measured − 1| for each metric. */
export type MeanRelativeErrors = Record<LatencyMetric, number | null>;

export interface LatencyModelFit {
  range: Record<Axis, Interval>;
  latency_model: LatencyModel | null;
  /** Why `latency_model` is null. */
  model_reason: string | null;
  /** The cross-validated error of `latency_model`. */
  fit_error: MeanRelativeErrors | null;
  /** The error of the roofline at its default efficiencies. Despite the name, it is not that of the fitted prior. */
  roofline_error: MeanRelativeErrors | null;
}

/** A metric that was measured at fewer (batch, prompt) pairs gets no formula. */
const MIN_PAIR_COUNT = 3;
/** With more pairs, a fold holds several, so that the run time stays linear in the number of cells. */
const MAX_FOLD_COUNT = 40;
/** A fit samples at most this many cells, since a dozen coefficients gain nothing from more. */
const MAX_FITTED_CELLS = 400;
/** Replaces `MAX_FOLD_COUNT` for a setup with more than `MAX_FITTED_CELLS` cells. */
const LARGE_SWEEP_FOLD_COUNT = 4;

export const OPEN_LOOP_REASON = "In an open loop the batch is an outcome, so nothing is fitted over it.";

const countPairs = (metric: LatencyMetric, cells: readonly PairIndexedCell[]): number =>
  new Set(filterByMetric(metric, cells).map(({ pair }) => pair)).size;

const listFittableMetrics = (cells: readonly PairIndexedCell[]): LatencyMetric[] =>
  METRICS.filter((metric) => countPairs(metric, cells) >= MIN_PAIR_COUNT);

/**
 * Fits the latency model of one setup to all `cells`, and measures its error by grouped k-fold cross-validation.
 *
 * Cells are grouped by (batch, prompt) pair, and pair i belongs to fold i mod k. Up to 40 pairs, that leaves out one
 * pair at a time. Each fold repeats the whole fit without its cells, including the selection of terms and of the token
 * budget. `heldOut` has each cell's prediction by the fit that excluded it, and `fit_error` is their mean error.
 * `heldOut` is undefined if no model can be fitted.
 */
export function crossValidateLatencyModel(
  cells: readonly Cell[],
  setup: Omit<Setup, "id">,
  deployment: Deployment | undefined,
  floorMs?: number,
): { published: LatencyModelFit; heldOut: PartialLatency[] | undefined } {
  const rooflinePredictions = cells.map((cell) =>
    cell.rate ? undefined : deployment && computeDefaultRooflineLatency(deployment, setup, cell, floorMs),
  );
  const common = { range: getCellRanges(cells), roofline_error: computeMeanErrors(cells, rooflinePredictions) };
  const indexedCells = assignPairIndices(cells);
  const metrics = listFittableMetrics(indexedCells);
  if (metrics.length === 0 || setup.load === "open_loop") {
    const maxPairCount = Math.max(...METRICS.map((metric) => countPairs(metric, indexedCells)));
    const model_reason =
      setup.load === "open_loop"
        ? OPEN_LOOP_REASON
        : `A latency model needs ${MIN_PAIR_COUNT} different (batch, prompt) pairs; this setup has ${maxPairCount}.`;
    return { published: { ...common, latency_model: null, model_reason, fit_error: null }, heldOut: undefined };
  }
  const pairCount = new Set(indexedCells.map(({ pair }) => pair)).size;
  const foldCount = Math.min(pairCount, cells.length > MAX_FITTED_CELLS ? LARGE_SWEEP_FOLD_COUNT : MAX_FOLD_COUNT);
  const modelsByFold = Array.from({ length: foldCount }, (_, fold) => {
    const trainingCells = indexedCells.filter(({ pair }) => pair % foldCount !== fold);
    return fitLatencyModel(trainingCells, setup, deployment, { floorMs, metrics });
  });
  const heldOut = indexedCells.map((cell) => getFittedTimings(modelsByFold[cell.pair % foldCount]!, cell));
  return {
    published: {
      ...common,
      latency_model: fitLatencyModel(indexedCells, setup, deployment, { floorMs, intervals: true, metrics }),
      model_reason: null,
      fit_error: computeMeanErrors(cells, heldOut),
    },
    heldOut,
  };
}

/** Fits TPOT and then TTFT, because the TTFT of a closed loop with a batch above 1 is a function of the fitted TPOT. */
export function fitLatencyModel(
  allCells: readonly PairIndexedCell[],
  setup: Omit<Setup, "id">,
  deployment: Deployment | undefined,
  {
    floorMs,
    intervals = false,
    metrics = listFittableMetrics(allCells),
  }: { floorMs?: number | undefined; intervals?: boolean; metrics?: readonly LatencyMetric[] } = {},
): LatencyModel {
  const context = createModelContext(setup, deployment);
  const cells =
    allCells.length > MAX_FITTED_CELLS
      ? shuffler(createSeededRandom(1))([...allCells]).slice(0, MAX_FITTED_CELLS)
      : allCells;
  const emptyFormula: FittedFormula = { token_budget: null, coefficients: {}, ci95: {} };
  const fitMetric = (metric: LatencyMetric, fixedMs?: number): FittedFormula =>
    metrics.includes(metric) && filterByMetric(metric, cells).length > 0
      ? fitFormula(metric, filterByMetric(metric, cells), context, { fixedMs, intervals })
      : emptyFormula;
  const model = { ...context, ttft: emptyFormula, tpot: fitMetric("tpot") };
  const ttftCells = metrics.includes("ttft") ? filterByMetric("ttft", cells) : [];
  if (context.load !== "closed_loop" || ttftCells.every(({ batch }) => batch === 1))
    return { ...model, ttft: fitMetric("ttft", floorMs) };
  return { ...model, loop_ttft: fitClosedLoopTtft(ttftCells, model, floorMs) };
}

export function getCellRanges(cells: readonly CellCoordinates[]): LatencyModelFit["range"] {
  const getExtent = (axis: Axis): Interval => (cells.length > 0 ? extent(cells.map((cell) => cell[axis])) : [0, 0]);
  return { batch: getExtent("batch"), prompt: getExtent("prompt"), output: getExtent("output") };
}

/** Returns copies of `cells` with `pair` set. Prompt lengths within 2% of each other count as one. */
export function assignPairIndices(cells: readonly Cell[]): PairIndexedCell[] {
  const groupByPrompt = groupLengths(cells.map(({ prompt }) => prompt));
  const pairIndices = new Map<string, number>();
  return cells.map((cell) => {
    const key = `${cell.batch} ${groupByPrompt.get(cell.prompt)}`;
    if (!pairIndices.has(key)) pairIndices.set(key, pairIndices.size);
    return { ...cell, pair: pairIndices.get(key)! };
  });
}

/** Averages over the timings that have both a measurement and a prediction. Returns null if none has. */
export function computeMeanErrors(
  cells: readonly PartialLatency[],
  predictions: readonly (PartialLatency | undefined)[],
): MeanRelativeErrors | null {
  const computeMeanError = (metric: LatencyMetric): number | null => {
    const errors = cells.flatMap((cell, index) => {
      const measured = cell[`${metric}_ms`];
      const predicted = predictions[index]?.[`${metric}_ms`];
      return measured && predicted ? [Math.abs(predicted / measured - 1)] : [];
    });
    return errors.length > 0 ? roundToSixDigits(mean(errors)) : null;
  };
  const ttft = computeMeanError("ttft");
  const tpot = computeMeanError("tpot");
  return ttft === null && tpot === null ? null : { ttft, tpot };
}

function createModelContext(
  { load, ttft_statistic, offload }: Omit<Setup, "id">,
  deployment: Deployment | undefined,
): LatencyModelContext {
  if (!deployment) return { load, ttft_statistic, kv_tokens: null, expert_share: 0, attention_share: 0 };
  const capacityTokens = Math.floor(
    Math.max(0, computeMaxKvCapacityBytes(deployment)) / computeKvCacheBytes(deployment, 1),
  );
  const isCapacityKnown =
    capacityTokens > 0 && Number.isFinite(capacityTokens) && !offload && !deployment.shape?.window;
  return {
    load,
    ttft_statistic,
    kv_tokens: isCapacityKnown ? capacityTokens : null,
    expert_share: roundToSixDigits(getActiveExpertFraction(deployment)),
    attention_share: roundToSixDigits(computeAttentionFlops(deployment, 1) / (2 * deployment.parameters.active)),
  };
}
