// Fits the cost constants of the prior, cross-validates them, and with --write stores both in fitted.json.
// Usage: npm run fit-prior -- --table silicon_sample.csv [--data DIRECTORY] [--freeze NAMES] [--write]
//
// Each server family is fitted separately, by optimise.ts. A cell gives three residuals: log(simulated / measured) of
// TTFT, of TPOT, and of the request latency TTFT + (output − 1) × TPOT. If its source has P (silicon, model) pairs, and
// its own pair has n cells, the weight of a residual is
//
//     metric weight × server weight × P^(−1/2) × min(n, 6) / n
//
// A pair thus counts as at most 6 cells, and the total weight of a source grows with the square root of its number of
// pairs, however many rows it has.
//
// The stored constants come from the fit to all sources whose pins are not `held_out`. The stored errors,
// prediction intervals and coverage come from leave-one-source-out cross-validation: starting from that fit, the
// constants are refitted with one source's weight set to 0, and evaluated on that source.

import { parseArgs } from "node:util";
import { mapValues, mean, sum, uniq } from "es-toolkit";
import { FEATURE_PREDICATES } from "#calibration/prior/features.js";
import { getPriorClass } from "#calibration/prior/predict.js";
import { requireDataDirectory } from "#dataset/data-directory.js";
import type { Cell } from "#dataset/serving/types.js";
import { loadPins } from "#dataset/sources.js";
import type { CostConstants } from "#perf-model/constants.js";
import { getMaker, getProductLine } from "#perf-model/deployment.js";
import { writeAtomically } from "#util/atomic.js";
import { sampleEvenly } from "#util/collections.js";
import { formatPercent, formatTextTable } from "#util/format.js";
import { toPrettyJson } from "#util/json.js";
import type { Interval } from "#util/statistics.js";
import { extent, median, quantile } from "#util/statistics.js";
import { requireCorpus } from "#validate/check.js";
import stored from "../../scripts/calibration/prior/fitted.json" with { type: "json" };
import { optimiseConstants } from "./optimise.js";
import type { TrainingSweep } from "./sweeps.js";
import { computeSweepLogErrors, loadTrainingSweeps, MAX_CELLS_PER_SWEEP } from "./sweeps.js";

const OUTPUT_PATH = "scripts/calibration/prior/fitted.json";
const METRICS = ["ttft", "tpot", "request"] as const;
/** TTFT has half weight, because it is the noisiest metric and depends most on settings that sources do not state. */
const METRIC_WEIGHTS = [0.5, 1, 1];
/** vLLM has extra weight, because a query that names no server is predicted as vLLM. */
const VLLM_WEIGHT = 3;
/** Recent builds of llama.cpp have extra weight, because prefill has become much faster and users run those. */
const RECENT_LLAMA_CPP_WEIGHT = 2;
const MIN_RECENT_LLAMA_CPP_BUILD = 8000;
/** The most errors that one source contributes to a prediction interval. */
const MAX_ERRORS_PER_SOURCE = 150;

/** One cell's log(predicted / measured) for each of `METRICS`; NaN if it lacks the metric. */
interface CellErrors {
  sweep: TrainingSweep;
  cell: Cell;
  errors: number[];
}

const { values: options } = parseArgs({
  options: {
    table: { type: "string" },
    data: { type: "string" },
    freeze: { type: "string" },
    write: { type: "boolean" },
  },
});
if (!options.table)
  throw new Error("Give aiconfigurator's silicon_sample.csv, at the commit that its pin names, with --table.");
const dataDirectory = requireDataDirectory(options.data);
const corpus = requireCorpus(dataDirectory);
const pins = loadPins(dataDirectory).valid;
const allSweeps = loadTrainingSweeps(options.table, corpus);
const sweeps = allSweeps.filter(({ source }) => !pins.get(source)?.held_out);

const countCells = (group: readonly TrainingSweep[]): number => sum(group.map(({ cells }) => cells.length));
const getPairKey = ({ source, setup }: TrainingSweep): string => `${source} ${setup.silicon} ${setup.model}`;
const getErrorClass = ({ sweep }: CellErrors) => getPriorClass(sweep.deployment);
const roundToThreeDigits = (value: number): number => Number(value.toPrecision(3));
const evaluateSweep = (sweep: TrainingSweep, constants: CostConstants): CellErrors[] =>
  computeSweepLogErrors(sweep, constants).map((errors, index) => ({ sweep, cell: sweep.cells[index]!, errors }));

function getServerWeight({ server, server_version }: TrainingSweep["setup"]): number {
  if (server === "vllm") return VLLM_WEIGHT;
  return Number(/^b(\d+)/.exec(server_version)?.[1]) >= MIN_RECENT_LLAMA_CPP_BUILD ? RECENT_LLAMA_CPP_WEIGHT : 1;
}

const heldOutRows: CellErrors[] = [];
const constantsByFamily: Record<string, object> = {};
for (const [family, familySweeps] of Map.groupBy(sweeps, ({ deployment }) => deployment.family)) {
  const sweepsBySource = Map.groupBy(familySweeps, ({ source }) => source);
  const sweepsByPair = Map.groupBy(familySweeps, getPairKey);
  const computeWeights = (heldOutSource?: string): number[] =>
    familySweeps.flatMap((sweep) => {
      const sourcePairCount = uniq(sweepsBySource.get(sweep.source)!.map(getPairKey)).length;
      const pairCellCount = countCells(sweepsByPair.get(getPairKey(sweep))!);
      const cellWeight = sourcePairCount ** -0.5 * (Math.min(pairCellCount, MAX_CELLS_PER_SWEEP) / pairCellCount);
      const serverWeight = getServerWeight(sweep.setup);
      const weight = sweep.source === heldOutSource ? 0 : cellWeight * serverWeight;
      return sweep.cells.flatMap(() => METRIC_WEIGHTS.map((metricWeight) => metricWeight * weight));
    });
  // The residual of a missing metric is 0 for all constants, so it does not affect the fit.
  const computeResiduals = (constants: CostConstants): number[] =>
    familySweeps.flatMap((sweep) => computeSweepLogErrors(sweep, constants).flat()).map((error) => error || 0);
  const frozen = options.freeze?.split(",") ?? [];
  const solution = optimiseConstants({ family, computeResiduals, weights: computeWeights(), frozen });
  constantsByFamily[family] = Object.fromEntries(
    Object.entries(solution.constants).map(([name, value]) => [name, roundToThreeDigits(value)]),
  );
  for (const [source, sourceSweeps] of sweepsBySource) {
    const { constants } = optimiseConstants({ family, computeResiduals, weights: computeWeights(source) }, solution);
    for (const sweep of sourceSweeps) heldOutRows.push(...evaluateSweep(sweep, constants));
  }
}
const rowsByClass = Map.groupBy(heldOutRows, getErrorClass);

const mapMetrics = <T>(compute: (metricIndex: number) => T): Record<string, T> =>
  Object.fromEntries(METRICS.map((name, metricIndex) => [name, compute(metricIndex)]));
const listErrors = (rows: CellErrors[], metricIndex: number): number[] =>
  rows.map(({ errors }) => errors[metricIndex]!).filter(Number.isFinite);
/** Returns the median of |predicted / measured − 1| for each metric. */
const computeMedianErrors = (rows: CellErrors[]): Record<string, number> =>
  mapMetrics((metricIndex) =>
    roundToThreeDigits(median(listErrors(rows, metricIndex).map((error) => Math.abs(Math.expm1(error))))),
  );
const groupBySource = (rows: CellErrors[]): Map<string, CellErrors[]> => Map.groupBy(rows, ({ sweep }) => sweep.source);

/**
 * Returns the factors on a prediction between which 80% of the measurements lie: exp(±w), where w is the 80th
 * percentile of the absolute log errors. It is symmetric in log space, because a new source may be biased in either
 * direction.
 */
function computeInterval(rows: CellErrors[], metricIndex: number): Interval {
  const errors = [...groupBySource(rows).values()].flatMap((sourceRows) =>
    sampleEvenly(listErrors(sourceRows, metricIndex), MAX_ERRORS_PER_SOURCE),
  );
  const halfWidth = quantile(errors.map(Math.abs), 0.8);
  return [Math.exp(-halfWidth), Math.exp(halfWidth)];
}

/** Returns the fraction of the measurements that lie in the interval computed from the other sources of their class. */
function computeCoverage(rows: CellErrors[], metricIndex: number): number {
  const groups = Map.groupBy(rows, (row) => `${row.sweep.source} ${getErrorClass(row)}`);
  const coverageFlags = [...groups.values()].flatMap((group) => {
    const { source } = group[0]!.sweep;
    const otherSourceRows = rowsByClass.get(getErrorClass(group[0]!))!.filter(({ sweep }) => sweep.source !== source);
    const [low, high] = computeInterval(otherSourceRows, metricIndex);
    return listErrors(group, metricIndex).map((error) => Number(Math.exp(-error) >= low && Math.exp(-error) <= high));
  });
  return roundToThreeDigits(mean(coverageFlags));
}

/** Returns one entry of `classes` in fitted.json. */
function summariseClass(rows: CellErrors[]): object {
  const getRange = (getValue: (row: CellErrors) => number): Interval =>
    extent(rows.map(getValue)).map(Math.round) as Interval;
  return {
    cells: rows.length,
    sources: [...groupBySource(rows).keys()].sort(),
    median_error: computeMedianErrors(rows),
    interval_80: mapMetrics((metricIndex) => computeInterval(rows, metricIndex).map(roundToThreeDigits)),
    coverage: mapMetrics((metricIndex) => computeCoverage(rows, metricIndex)),
    tested: {
      product_lines: uniq(rows.map(({ sweep }) => getProductLine(sweep.deployment.silicon))).sort(),
      servers: uniq(rows.map(({ sweep }) => sweep.setup.server)).sort(),
      batch: getRange(({ cell }) => cell.batch),
      prompt: getRange(({ cell }) => cell.prompt),
      output: getRange(({ cell }) => cell.output),
      devices: getRange(({ sweep }) => sweep.setup.devices),
      bandwidth_gbs: getRange(({ sweep }) => sweep.deployment.silicon.bandwidth_gbs!),
      active_parameters: getRange(({ sweep }) => sweep.deployment.parameters.active),
    },
  };
}

const fitted = {
  method:
    "Fitted by bench/prior/fit.ts to the log errors of TTFT, TPOT and whole requests, with a robust loss. Errors, intervals and coverage are those of each source when it was left out. constants.ts says what each constant means.",
  credit: [
    "The tracebank contributors",
    "SemiAnalysis (InferenceX), through aiconfigurator's table",
    ...uniq(corpus.sources.map(({ credit }) => credit)),
  ],
  constants: constantsByFamily,
  classes: Object.fromEntries([...rowsByClass].map(([name, rows]) => [name, summariseClass(rows)])),
};

const REPORTED_SUBSETS: Record<string, (sweep: TrainingSweep) => boolean> = {
  "SGLang, MoE of over 100B": ({ deployment: { server, parameters } }) =>
    server === "sglang" && parameters.routed > 100e9,
  ...mapValues(
    FEATURE_PREDICATES,
    (hasFeature) =>
      ({ setup, deployment }: TrainingSweep) =>
        hasFeature({ ...setup, deployment }),
  ),
  "recent llama-bench, one NVIDIA card": ({ setup, deployment }) =>
    setup.clock === "engine" &&
    getServerWeight(setup) > 1 &&
    setup.devices === 1 &&
    getMaker(deployment.silicon) === "nvidia",
};
const reportGroups = [
  ...rowsByClass,
  ...Map.groupBy(heldOutRows, ({ sweep: { setup } }) => `${setup.server}, ${setup.load}`),
  ...Object.entries(REPORTED_SUBSETS).map(
    ([name, isInSubset]) => [name, heldOutRows.filter(({ sweep }) => isInSubset(sweep))] as const,
  ),
  ...Map.groupBy(heldOutRows, ({ sweep }) => `${sweep.source}, ${sweep.setup.server}`),
];
const formatFraction = (fraction: number): string => (Number.isFinite(fraction) ? formatPercent(fraction) : "-");
const reportRows = reportGroups.map(([name, rows]) => [
  name,
  rows.length,
  ...Object.values(computeMedianErrors(rows)).map(formatFraction),
  ...[0, 1].map((metricIndex) => formatFraction(computeCoverage(rows, metricIndex))),
  ...[0, 1].map((metricIndex) => formatFraction(Math.expm1(median(listErrors(rows, metricIndex))))),
]);
const header = [
  "With each source left out",
  "Cells",
  "TTFT",
  "TPOT",
  "Request",
  "TTFT coverage",
  "TPOT coverage",
  "TTFT bias",
  "TPOT bias",
];
console.log(formatTextTable([header, ...reportRows]).join("\n"));

// On a source that the stored constants were not fitted to, their error is a true out-of-sample error.
const storedConstantRows = allSweeps.flatMap((sweep) =>
  evaluateSweep(sweep, stored.constants[sweep.deployment.family]),
);
const newSourceRows = [...groupBySource(storedConstantRows)]
  .filter(([source]) => !Object.values(stored.classes).some(({ sources }) => sources.includes(source)))
  .map(([source, rows]) => [source, rows.length, ...Object.values(computeMedianErrors(rows)).map(formatFraction)]);
if (newSourceRows.length > 0)
  console.log(
    `\n${formatTextTable([["New sources, before this fit", "Cells", "TTFT", "TPOT", "Request"], ...newSourceRows]).join("\n")}`,
  );
if (options.write) writeAtomically(OUTPUT_PATH, toPrettyJson(fitted));
