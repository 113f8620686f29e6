// Renders values for table cells, with their intervals and tags.

import type { LatencyMetric } from "#dataset/serving/types.js";
import type { LatencyPrediction } from "#predict/prediction.js";
import type { SetupSpeed, SetupSpeeds } from "#predict/rankings.js";
import { formatNumber } from "#util/format.js";
import { type Child, h, link, mutedBlock, tag } from "./dom.js";
import { createCellHref } from "./links.js";
import { createHref } from "./route.js";
export const formatNumberOrDash = (value: number | null | undefined): string =>
  value === null || value === undefined ? "–" : formatNumber(value);
/** Renders the precision, with tags for random weights, offload, speculative decoding and private data. */
export function renderWeightsCell(setup: {
  weights: string | null;
  random_weights: boolean;
  offload?: boolean;
  speculative?: boolean;
  private?: boolean;
}): Child {
  const marks = [
    setup.random_weights && "random weights",
    setup.offload && "offload",
    setup.speculative && "speculative",
    setup.private && "private",
  ];
  return [setup.weights ?? "unknown", marks.map((mark) => mark && [" ", tag(mark)])];
}

/** Formats 1000 / `tpot_ms`, the tokens per second of one user, or a dash if `tpot_ms` is missing. */
export const formatUserSpeed = (tpot_ms: number | null | undefined): string =>
  formatNumberOrDash(tpot_ms && 1000 / tpot_ms);

/** Renders a timing with its interval below it, and its p95 if `withTail` is set. */
export function renderTimingCell(
  row: Omit<LatencyPrediction, "cell">,
  metric: LatencyMetric,
  withTail: boolean,
): Child {
  const [range, tail] = [row[`${metric}_interval_ms`], row[`${metric}_p95_ms`]];
  return [
    formatNumberOrDash(row[`${metric}_ms`]),
    range && mutedBlock(range.map((end) => formatNumber(end)).join("\u00a0to\u00a0")),
    withTail && tail && mutedBlock(`p95\u00a0${formatNumber(tail)}`),
  ];
}

/** Renders a speed with the workload that it applies to. */
export function renderSpeedCell(name: keyof SetupSpeeds, speed: (SetupSpeed & { low?: number }) | undefined): Child {
  if (!speed) return "–";
  const { value, low = value, setup, batch, prompt, output } = speed;
  const isMeasured = speed.tag === "MEASURED";
  const tokens = Math.round(prompt);
  const place = {
    decode: tokens <= 1 ? "empty context" : `context ${tokens}`,
    prefill: `prompt ${tokens}`,
    throughput: `batch ${batch}, ${tokens} → ${Math.round(output)}`,
  }[name];
  return [
    h(
      "strong",
      {},
      link(isMeasured ? createCellHref(setup, speed) : createHref(`setup/${setup}`), formatNumber(value)),
    ),
    !isMeasured && [" ", tag("FITTED")],
    mutedBlock(low < value && `from ${formatNumber(low)} · `, place),
  ];
}

export const SPEED_TITLES = {
  decode: "Decode, tokens/s for one user",
  prefill: "Prefill, tokens/s",
  throughput: "Throughput, tokens/s",
};
