import { compact } from "es-toolkit";
import { getMinBytesPerValue } from "#catalog/precision.js";
import { DEFAULT_SPREAD } from "#perf-model/traffic.js";
import { formatPercent, formatTextTable } from "#util/format.js";
import type { PredictionDataset } from "./dataset.js";
import { getCheckpointPrecision } from "./deployments.js";
import {
  formatCautions,
  formatHitRate,
  formatPercentilePair,
  formatWithInterval,
  TAG_MEANINGS,
} from "./estimate-text.js";
import type { PlanQuery, Plans } from "./plan.js";
import { explainMissingDeployment, resolvePlanQuery } from "./plan.js";
import type { Plan } from "./plan-row.js";
import { LIMIT_NAMES } from "./plan-row.js";

export const MAX_ROWS = 10;

/** Returns a sentence that states the load shape and the statistic that the timings assume. */
export function formatPlanAssumptions({ users, percentile, workload, spread = DEFAULT_SPREAD }: PlanQuery): string {
  const traffic = workload
    ? "over the replay"
    : `in the steady state of ${users ? "a closed" : "an open"} loop, with lengths that vary by up to ${formatPercent(spread)}`;
  return `Timings are means ${traffic}${percentile ? `; the targets are held against p${percentile}` : ""}.`;
}

/** Explains why `query` has no candidate deployment at all. */
export function explainMissingPlan(query: PlanQuery, dataset: PredictionDataset): string {
  const resolvedQuery = resolvePlanQuery(query, dataset.catalog);
  return explainMissingDeployment(resolvedQuery, resolvedQuery.cards, dataset);
}

/** Formats the total devices and their range, such as "12 (9-17)". */
export function formatDeviceRange({ devices, replicas, device_range: [low, high], meets_targets }: Plan): string {
  const range = high === null ? ` (${low} or more)` : ` (${low}-${high})`;
  return `${devices * replicas}${low === high || !meets_targets ? "" : range}`;
}

export function listPlanNotes(row: Plan, checkpointPrecision: string): string[] {
  return compact([
    row.limit && `Limited by ${LIMIT_NAMES[row.limit]}.`,
    row.meets_targets &&
      row.device_range[1] === null &&
      "At the slow end of its interval, one request alone misses a target.",
    row.saturated && "Its queue grows during the replay.",
    getMinBytesPerValue(row.weights) < getMinBytesPerValue(checkpointPrecision) && "Quantised.",
    row.kv_cache && `KV cache in ${row.kv_cache}.`,
    row.split === "expert" && "Split by expert.",
    formatHitRate(row),
    formatCautions(row),
    ...row.notes,
  ]);
}

export function formatPlans(
  { plans, closest, unplanned }: Plans,
  query: PlanQuery,
  dataset: PredictionDataset,
  showAll: boolean,
): string[] {
  const checkpointPrecision = getCheckpointPrecision(query.model, dataset.catalog);
  const rows = plans.length > 0 ? plans : closest;
  const reasonLines = unplanned.map(({ silicon, reason }) => `No plan on ${silicon}. ${reason}`);
  if (rows.length === 0) return reasonLines.length > 0 ? reasonLines : [explainMissingPlan(query, dataset)];
  const shownRows = showAll ? rows : rows.slice(0, MAX_ROWS);
  const hasPrices = rows.some((row) => row.cost_per_hour !== null);
  return [
    plans.length > 0
      ? `${hasPrices ? "Cheapest first" : `Fewest devices first${query.silicon || query.class === "home" ? "" : ", starting with measured cards that can be rented"}; --prices FILE ranks by cost`}:`
      : "Nothing meets both targets. These come closest:",
    ...formatTextTable([
      [
        "Silicon",
        "Weights",
        "Server",
        "Total devices",
        "Devices × replicas",
        ...(query.users ? ["Users each"] : ["Requests/s each", "At most"]),
        "TTFT ms",
        "TPOT ms",
        "Tokens/s a user",
        ...(query.percentile ? [`p${query.percentile} ms`] : []),
        ...(hasPrices ? ["Cost/hour"] : []),
        "Basis",
        "Notes",
      ],
      ...shownRows.map((row) => [
        row.silicon,
        row.weights,
        row.server,
        formatDeviceRange(row),
        `${row.devices} × ${row.replicas}`,
        ...(query.users ? [row.batch] : [formatWithInterval(row.rate), formatWithInterval(row.max_rate)]),
        formatWithInterval(row.ttft_ms, row.ttft_interval_ms),
        formatWithInterval(row.tpot_ms, row.tpot_interval_ms),
        formatWithInterval(row.user_tokens_per_second),
        ...(query.percentile ? [formatPercentilePair(row, query.percentile)] : []),
        ...(hasPrices ? [row.cost_per_hour?.toFixed(2) ?? "-"] : []),
        row.setup ? `${row.tag} ${row.setup}` : row.tag,
        listPlanNotes(row, checkpointPrecision).join(" "),
      ]),
    ]),
    ...(rows.length > shownRows.length ? ["… and more cards; --all shows them."] : []),
    ...reasonLines,
    "",
    `${formatPlanAssumptions(query)} ${TAG_MEANINGS}`,
    ...(rows[0]!.launch ? ["To start one replica of the first row:", rows[0]!.launch] : []),
    "To confirm the first row, run this against one replica:",
    rows[0]!.measure,
  ];
}
