import { METRICS } from "#dataset/serving/cells.js";
import { formatHardwareLabel, formatWeightsLabel } from "#dataset/serving/labels.js";
import type { LatencyMetric } from "#dataset/serving/types.js";
import type { Percentile } from "#perf-model/simulation.js";
import { sortedBy } from "#util/collections.js";
import { formatNumber, formatPercent, formatTextTable, plural } from "#util/format.js";
import type { Interval } from "#util/statistics.js";
import type { Estimate } from "./estimate.js";

export const TAG_MEANINGS =
  "MEASURED was observed on that setup, FITTED is predicted near that setup's own cells, and PRIOR is any other prediction. A range is an 80% interval, or that of a measured cell's records.";
type LatencyPercentiles = Pick<Estimate, `${LatencyMetric}_p${Percentile}_ms`>;

const MAX_ROWS = { priors: 10, measured: 8 };

export function formatWithInterval(value: number | null, interval: Interval | null = null): string {
  if (value === null) return "-";
  return formatNumber(value) + (interval ? ` (${interval.map((end) => formatNumber(end)).join("-")})` : "");
}

export function formatPercentilePair(row: LatencyPercentiles, percentile: Percentile): string {
  return METRICS.map((metric) => formatWithInterval(row[`${metric}_p${percentile}_ms`])).join(" / ");
}

export function formatPriorHeading({ load }: Pick<Estimate, "load">): string {
  return `PRIOR: ${load === "burst" ? "a burst, with the TTFT of its last request" : `means of ${load === "open_loop" ? "an open" : "a closed"} loop`}`;
}

export function formatHitRate({ prefix_hit_rate }: Pick<Estimate, "prefix_hit_rate">): string | undefined {
  return prefix_hit_rate === null ? undefined : `Prefix cache hit rate ${formatPercent(prefix_hit_rate)}.`;
}

export function formatCautions({ cautions }: Pick<Estimate, "cautions">): string | undefined {
  return cautions.length > 0 ? `Cautions: ${cautions.join(", ")}.` : undefined;
}

export function listEstimateNotes({ cell, harness, status, speculative, notes, ...row }: Estimate): string[] {
  return [
    row.private && row.setup && "private",
    cell && plural(cell.repetitions, "record"),
    speculative && "speculative",
    status,
    harness,
    formatHitRate(row),
    formatCautions(row),
    ...notes,
  ].flatMap((note) => (typeof note === "string" ? note.replace(/\.$/, "") : []));
}

/**
 * Formats `estimates` for the terminal. Priors get a separate table, since they are never ranked against measurements.
 */
export function formatEstimates(estimates: readonly Estimate[], showAll: boolean, percentile?: Percentile): string[] {
  const hasPrices = estimates.some((row) => row.cost_per_million_tokens !== null);
  const isOpen = estimates.some(({ load }) => load === "open_loop");
  const shownPercentile = percentile ?? (isOpen ? 95 : undefined);
  const formatValues = (row: Estimate): string[] => [
    formatWithInterval(row.ttft_ms, row.ttft_interval_ms),
    formatWithInterval(row.tpot_ms, row.tpot_interval_ms),
    ...(shownPercentile ? [formatPercentilePair(row, shownPercentile)] : []),
    ...(isOpen ? [formatWithInterval(row.max_rate)] : []),
    formatWithInterval(row.user_tokens_per_second),
    formatWithInterval(row.tokens_per_second),
    ...(hasPrices ? [formatWithInterval(row.cost_per_million_tokens, null)] : []),
    listEstimateNotes(row).join("; "),
  ];
  const headings = [
    "TTFT ms",
    "TPOT ms",
    ...(shownPercentile ? [`p${shownPercentile} ms`] : []),
    ...(isOpen ? ["Most requests/s"] : []),
    "Tokens/s a user",
    "Output tokens/s",
    ...(hasPrices ? ["Cost/M output tokens"] : []),
    "Notes",
  ];
  const formatSection = (title: string, header: string[], rows: string[][], total: number): string[] =>
    total === 0
      ? []
      : [
          "",
          title,
          ...formatTextTable([header, ...rows]),
          ...(total > rows.length ? [`… and ${total - rows.length} more; --all shows them.`] : []),
        ];

  const priors = estimates.filter(({ tag }) => tag === "PRIOR");
  const setupRows = sortedBy(
    estimates.filter(({ tag }) => tag !== "PRIOR"),
    (row) => `${Number(row.tag !== "MEASURED")}${Number(row.extrapolated)} ${row.silicon}`,
  );
  const limitRows = (rows: Estimate[], count: number): Estimate[] => (showAll ? rows : rows.slice(0, count));
  return [
    ...formatSection(
      "From measured setups, each under its own conditions",
      ["Tag", "Setup", "Silicon", "Weights", "Server", ...headings],
      limitRows(setupRows, MAX_ROWS.measured).map((row) => [
        row.extrapolated ? `${row.tag} (extrapolated)` : row.tag,
        row.setup!,
        formatHardwareLabel(row),
        formatWeightsLabel(row),
        row.server!,
        ...formatValues(row),
      ]),
      setupRows.length,
    ),
    ...formatSection(
      priors[0] ? formatPriorHeading(priors[0]) : "",
      ["Silicon", "Weights", ...headings],
      limitRows(priors, MAX_ROWS.priors).map((row) => [formatHardwareLabel(row), row.weights, ...formatValues(row)]),
      priors.length,
    ),
  ];
}
