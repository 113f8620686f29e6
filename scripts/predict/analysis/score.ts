// Scores an external predictor on the published cells, with tracebank's prior as the baseline.

import { memoize, uniq } from "es-toolkit";
import { listFeatures } from "#calibration/prior/features.js";
import type { LaunchFields } from "#calibration/prior/measured-setup.js";
import { canSimulateCell, resolveLaunchedDeployment, toTraffic } from "#calibration/prior/measured-setup.js";
import { createPriorEngine } from "#calibration/prior/predict.js";
import type { Catalog } from "#catalog/types.js";
import { METRICS } from "#dataset/serving/cells.js";
import { formatCellLabel } from "#dataset/serving/labels.js";
import type { CellCoordinates, LatencyMetric, LoadShape, PartialLatency, Setup } from "#dataset/serving/types.js";
import { readSheet } from "#parsers/spreadsheet.js";
import type { TableRow } from "#parsers/tables.js";
import type { Deployment } from "#perf-model/deployment.js";
import { computeMaxCachedSequences } from "#perf-model/memory.js";
import type { EngineSettings } from "#perf-model/scheduler-config.js";
import { simulateTraffic } from "#perf-model/simulation.js";
import type { Traffic } from "#perf-model/traffic.js";
import { parseJson } from "#schema/strict-json.js";
import { sortedBy } from "#util/collections.js";
import { DataError } from "#util/errors.js";
import { quote } from "#util/format.js";
import { computeRelativeGap, median, roundToSixDigits } from "#util/statistics.js";
import fitted from "../../calibration/prior/fitted.json" with { type: "json" };

/** Medians of |predicted / measured - 1|; null if the metric has no prediction. */
export interface MedianErrors {
  ttft_error: number | null;
  tpot_error: number | null;
}

export interface GroupScores extends MedianErrors {
  /** The number of cells with a prediction. */
  cells: number;
  /** The number of cells in the file or group. */
  total: number;
  /** `cells / total`. */
  answered: number;
  /** The median over setups of each setup's median, so that a source with many cells cannot dominate. */
  by_setup: MedianErrors;
  /** The errors of tracebank's prior on the same timings, without accelerator corrections. */
  prior: MedianErrors;
}

export interface ScoreReport extends GroupScores {
  groups: (GroupScores & { by: (typeof GROUP_COLUMNS)[number] | "feature"; name: string })[];
  worst: {
    line: number;
    setup: string;
    label: string;
    metric: LatencyMetric;
    measured_ms: number;
    predicted_ms: number;
  }[];
  prior_sources: string[];
}

interface ScoredRow {
  line: number;
  cells: TableRow["cells"];
  point: CellCoordinates;
  measured: PartialLatency;
  predicted: PartialLatency;
  prior: PartialLatency | undefined;
  features: string[];
}

const GROUP_COLUMNS = ["silicon", "server", "load"] as const;
const REQUIRED_COLUMNS = ["setup", ...GROUP_COLUMNS, "batch", "prompt", "output", "ttft_ms", "tpot_ms"];
const PREDICTION_COLUMNS = ["predicted_ttft_ms", "predicted_tpot_ms"];
const FORMAT_HINT = `Give a build's cells.csv with ${PREDICTION_COLUMNS.join(" and ")} added, and leave a cell empty where you have no prediction.`;
const WORST_ERROR_COUNT = 10;

/** Scores `text`, a build's `cells.csv` with prediction columns added. `fileName` is used only in error messages. */
export function scorePredictions(text: string, fileName: string, catalog: Catalog): ScoreReport {
  const rows = parseScoredRows(text, fileName, catalog);
  const timingPairs = rows.flatMap((row) =>
    METRICS.flatMap((metric) => {
      const measured_ms = row.measured[`${metric}_ms`];
      const predicted_ms = row.predicted[`${metric}_ms`];
      const label = `${row.cells.model ?? ""} on ${row.cells.silicon}, ${formatCellLabel(row.point)}`.trim();
      return measured_ms && predicted_ms
        ? [{ line: row.line, setup: row.cells.setup!, label, metric, measured_ms, predicted_ms }]
        : [];
    }),
  );
  if (timingPairs.length === 0)
    throw new DataError(`${fileName}: no measured timing has a prediction beside it. ${FORMAT_HINT}`);
  return {
    ...computeScores(rows),
    groups: ([...GROUP_COLUMNS, "feature"] as const).flatMap((by) => {
      const getNames = (row: ScoredRow): string[] => (by === "feature" ? row.features : [row.cells[by] ?? ""]);
      return uniq(rows.flatMap(getNames))
        .sort()
        .map((name) => ({ by, name, ...computeScores(rows.filter((row) => getNames(row).includes(name))) }));
    }),
    worst: sortedBy(
      timingPairs,
      ({ measured_ms, predicted_ms }) => -computeRelativeGap(measured_ms, predicted_ms),
    ).slice(0, WORST_ERROR_COUNT),
    prior_sources: uniq(Object.values(fitted.classes).flatMap(({ sources }) => sources)).sort(),
  };
}

/** Returns the absolute relative errors of `source`, over the rows where `metric` was both measured and predicted. */
function listRelativeErrors(
  rows: readonly ScoredRow[],
  metric: LatencyMetric,
  source: "predicted" | "prior" = "predicted",
): number[] {
  const key = `${metric}_ms` as const;
  return rows.flatMap((row) => {
    const measuredMs = row.measured[key];
    const sourceMs = row[source]?.[key];
    return measuredMs && row.predicted[key] && sourceMs ? [Math.abs(sourceMs / measuredMs - 1)] : [];
  });
}

function computeMedianErrors(getErrors: (metric: LatencyMetric) => number[]): MedianErrors {
  const computeMedian = (errors: number[]): number | null =>
    errors.length > 0 ? roundToSixDigits(median(errors)) : null;
  return { ttft_error: computeMedian(getErrors("ttft")), tpot_error: computeMedian(getErrors("tpot")) };
}

function computeScores(rows: readonly ScoredRow[]): GroupScores {
  const setupGroups = [...Map.groupBy(rows, ({ cells }) => cells.setup).values()];
  const predictedCount = rows.filter((row) =>
    METRICS.some((metric) => listRelativeErrors([row], metric).length > 0),
  ).length;
  return {
    cells: predictedCount,
    total: rows.length,
    answered: roundToSixDigits(predictedCount / rows.length),
    ...computeMedianErrors((metric) => listRelativeErrors(rows, metric)),
    by_setup: computeMedianErrors((metric) =>
      setupGroups.map((group) => median(listRelativeErrors(group, metric))).filter(Number.isFinite),
    ),
    prior: computeMedianErrors((metric) => listRelativeErrors(rows, metric, "prior")),
  };
}

function parseScoredRows(text: string, fileName: string, catalog: Catalog): ScoredRow[] {
  const {
    rows,
    throwLineError,
    readNumbers: readNumberColumn,
  } = readSheet(text, fileName, (header) => header.includes("batch") && header.includes("ttft_ms"), FORMAT_HINT);
  const missingColumns = [...REQUIRED_COLUMNS, ...PREDICTION_COLUMNS].filter(
    (name) => !rows.some(({ cells }) => name in cells),
  );
  if (rows.length === 0) throwLineError(1, "No header of cells.csv, or no row under it, was found.");
  if (missingColumns.length > 0) throwLineError(rows[0]!.line - 1, `There is no column ${missingColumns.join(", ")}.`);
  const getColumn = memoize(readNumberColumn);
  return rows.map(({ line, cells }, index) => {
    const getOptionalPositive = (name: string): number | null => {
      const value = getColumn(name)[index] ?? null;
      return value === null || (value > 0 && value < 1e12)
        ? value
        : throwLineError(line, `${name} is ${quote(cells[name])}, but must be above 0.`);
    };
    if (!["burst", "closed_loop", "open_loop"].includes(cells.load ?? ""))
      throwLineError(line, `load is ${quote(cells.load)}, not burst, closed_loop or open_loop.`);
    const getRequiredPositive = (name: string): number =>
      getOptionalPositive(name) ?? throwLineError(line, `${name} is empty.`);
    const point = {
      batch: Math.round(getRequiredPositive("batch")),
      prompt: getRequiredPositive("prompt"),
      output: getRequiredPositive("output"),
      rate: getOptionalPositive("rate") ?? undefined,
    };
    const load = {
      ...point,
      waves: getOptionalPositive("waves") ?? undefined,
      length_spread: getColumn("length_spread")[index] ?? undefined,
      acceptance_length: getOptionalPositive("acceptance_length") ?? undefined,
    };
    const predicted = {
      ttft_ms: getOptionalPositive(PREDICTION_COLUMNS[0]!),
      tpot_ms: getOptionalPositive(PREDICTION_COLUMNS[1]!),
    };
    const setup = {
      ...readSetupText(cells),
      devices: getOptionalPositive("devices") ?? 1,
      speculative_tokens: getOptionalPositive("speculative_tokens"),
      n_cpu_moe: getColumn("n_cpu_moe")[index] ?? null,
      cpu_layers: getColumn("cpu_layers")[index] ?? null,
      ram_bandwidth_gbs: getOptionalPositive("ram_bandwidth_gbs"),
    };
    const launched = resolveLaunchedDeployment(setup, catalog);
    const needsPrior = launched && (predicted.ttft_ms ?? predicted.tpot_ms) !== null;
    const prior =
      needsPrior && canSimulateCell(setup, launched.deployment, load)
        ? predictWithPrior(launched, toTraffic(load, cells as unknown as LoadShape))
        : undefined;
    return {
      line,
      cells,
      point,
      measured: { ttft_ms: getOptionalPositive("ttft_ms"), tpot_ms: getOptionalPositive("tpot_ms") },
      predicted,
      prior,
      features: launched ? listFeatures({ ...setup, deployment: launched.deployment }) : [],
    };
  });
}

function readSetupText(row: TableRow["cells"]): Omit<LaunchFields, "devices"> & Pick<Setup, "offload" | "speculative"> {
  const { silicon = "", model = "", weights = "", server = "", server_args = "", offload = "", speculative = "" } = row;
  const parsedArgs = parseJson(server_args);
  return {
    silicon,
    model,
    weights,
    server,
    server_version: row.server_version ?? "",
    kv_cache: row.kv_cache || null,
    server_args: "value" in parsedArgs && Array.isArray(parsedArgs.value) ? parsedArgs.value.map(String) : null,
    clock: row.clock === "engine" ? "engine" : "client",
    offload: /true/i.test(offload),
    speculative: /true/i.test(speculative),
  };
}

/** Predicts from the same inputs that an external predictor has. Returns undefined if no request fits in the KV cache. */
function predictWithPrior(
  { deployment, settings }: { deployment: Deployment; settings: EngineSettings },
  traffic: Traffic,
): PartialLatency | undefined {
  const engine = createPriorEngine(deployment, settings);
  const fitsKvCache = engine && computeMaxCachedSequences(deployment, traffic.prompt + traffic.output, engine) > 0;
  return fitsKvCache ? simulateTraffic(engine, traffic) : undefined;
}
