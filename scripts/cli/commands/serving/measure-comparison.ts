// Compares the timings of `measure` with their predictions and with the targets.

import { mean, omitBy, pick } from "es-toolkit";
import type { BenchmarkClient, LoadSpec, LoadType, PassMeasurement } from "#benchmark/serving/client.js";
import { canSimulateCell, getTokenBudgetScale, resolveLaunchedDeployment } from "#calibration/prior/measured-setup.js";
import { METRICS } from "#dataset/serving/cells.js";
import { formatCellLabel } from "#dataset/serving/labels.js";
import { listRequestTpots, listRequestTtfts } from "#dataset/serving/requests.js";
import { getRunSetup } from "#dataset/serving/setup.js";
import type { CellCoordinates, Latency, PartialLatency, Setup } from "#dataset/serving/types.js";
import { describeContribution } from "#predict/coverage.js";
import { createDeploymentPredictor } from "#predict/deployment-setups.js";
import { formatWithInterval } from "#predict/estimate-text.js";
import type { LatencyPrediction } from "#predict/prediction.js";
import type { ServingRecord, Trial } from "#schema/generated-types.js";
import { sortedBy } from "#util/collections.js";
import { compact } from "#util/fields.js";
import { formatNumber, formatTextTable } from "#util/format.js";
import { quantile, roundToSixDigits } from "#util/statistics.js";
import type { LazyDataset } from "./load-dataset.js";
import { getCardSetups } from "./load-dataset.js";
import type { MeasureOptions } from "./measure-options.js";
import { hasTargets, toSlo } from "./measure-options.js";

/** The passes of each cell, without those that only warmed the server up. */
export type PassesByCell = Map<LoadSpec, PassMeasurement[]>;

/** The timings are means or, with `--percentile`, that percentile. */
export interface CellComparison extends CellCoordinates {
  measured: Latency;
  predicted: (PartialLatency & Pick<LatencyPrediction, "tag">) | null;
  /** Null without targets. */
  meets_targets: boolean | null;
}

const SPLIT_FLAGS = { tensor: "--split-mode tensor", layer: "--pipeline-parallel-size 2", expert: "--attn-dp-size 2" };

/** Returns the setup that `client` measures. Its flags include the split that `options` state. */
export function getMeasuredSetup({ labels, conditions }: BenchmarkClient, { split }: MeasureOptions): Setup {
  const setup = getRunSetup({ id: "", conditions, records: [labels as ServingRecord] });
  return split ? { ...setup, server_args: [...(setup.server_args ?? []), SPLIT_FLAGS[split]] } : setup;
}

const computeMeans = (passes: readonly PassMeasurement[]): Latency => ({
  ttft_ms: roundToSixDigits(mean(passes.map(({ measured_ttft_ms }) => measured_ttft_ms))),
  tpot_ms: roundToSixDigits(mean(passes.map(({ measured_tpot_ms }) => measured_tpot_ms))),
});

function summarisePasses(passes: readonly PassMeasurement[], percentile: number | undefined): Latency {
  const requests = passes.flatMap((pass) => pass.requests ?? []);
  if (!percentile || requests.length === 0) return computeMeans(passes);
  const getPercentile = (timings: number[]): number => roundToSixDigits(quantile(timings, percentile / 100));
  return { ttft_ms: getPercentile(listRequestTtfts(requests)), tpot_ms: getPercentile(listRequestTpots(requests)) };
}

export function compareCells(
  passesByCell: PassesByCell,
  setup: Setup,
  options: MeasureOptions,
  lazyDataset: LazyDataset | undefined,
): CellComparison[] {
  const { percentile, acceptanceLength } = options;
  const launched = lazyDataset && resolveLaunchedDeployment(setup, lazyDataset.catalog);
  const predictor =
    launched && canSimulateCell(setup, launched.deployment, compact({ acceptance_length: acceptanceLength }))
      ? createDeploymentPredictor({ ...lazyDataset, setups: lazyDataset.getSetups(setup.model) }, launched.deployment, {
          ...launched.settings,
          ...compact(pick(options, ["tokenBudget", "maxSequences"])),
        })
      : undefined;
  const slo = toSlo(options);
  const suffix = percentile ? (`_p${percentile}_ms` as const) : "_ms";
  return sortedBy(
    passesByCell,
    ([{ rate, batch }]) => rate ?? batch,
    ([{ prompt }]) => prompt,
  ).map(([spec, passes]) => {
    const measured = summarisePasses(passes, percentile);
    const prediction = predictor?.predict({ spread: 0, ...spec, load: setup.load, acceptanceLength });
    return {
      ...pick(spec, ["batch", "rate", "prompt", "output"]),
      measured,
      predicted: prediction
        ? { tag: prediction.tag, ttft_ms: prediction[`ttft${suffix}`], tpot_ms: prediction[`tpot${suffix}`] }
        : null,
      meets_targets: hasTargets(options) ? METRICS.every((metric) => measured[`${metric}_ms`] <= slo[metric]) : null,
    };
  });
}

export function formatComparisons(comparisons: readonly CellComparison[], options: MeasureOptions): string[] {
  const statistic = options.percentile ? `p${options.percentile} ` : "";
  const slo = toSlo(options);
  const formatVerdict = ({ measured }: CellComparison): string => {
    const missedMetrics = METRICS.filter((metric) => measured[`${metric}_ms`] > slo[metric]);
    return (
      missedMetrics.map((metric) => `MISSES ${metric.toUpperCase()} ${slo[metric]} ms`).join(", ") ||
      "meets the targets"
    );
  };
  return formatTextTable([
    ["", `${statistic}TTFT ms`, "predicted", `${statistic}TPOT ms`, "predicted", "Tokens/s a user", "Basis", ""],
    ...comparisons.map((row) => [
      formatCellLabel(row),
      ...METRICS.flatMap((metric) => [
        formatNumber(row.measured[`${metric}_ms`]),
        formatWithInterval(row.predicted?.[`${metric}_ms`] ?? null),
      ]),
      formatNumber(1000 / row.measured.tpot_ms),
      row.predicted?.tag ?? "no prediction",
      row.meets_targets === null ? "" : formatVerdict(row),
    ]),
  ]);
}

export function describeGap(setup: Setup, dataset: LazyDataset): string {
  return describeContribution(
    setup,
    getCardSetups(dataset, [setup.silicon]).filter(({ calibration }) => !calibration.private),
  );
}

export function createTrial(
  spec: LoadSpec,
  passes: readonly PassMeasurement[],
  setup: Setup,
  load: LoadType,
  options: MeasureOptions,
  dataset: LazyDataset,
): Trial {
  const { tokenBudget, maxSequences, acceptanceLength } = options;
  const deployment = resolveLaunchedDeployment(setup, dataset.catalog)?.deployment;
  const budgetScale = deployment ? getTokenBudgetScale(deployment) : 1;
  const limitFlags = [
    ...(tokenBudget ? [`--max-num-batched-tokens ${Math.ceil(tokenBudget / budgetScale)}`] : []),
    ...(maxSequences ? [`--max-running-requests ${maxSequences}`] : []),
  ];
  const fields = pick(setup, [
    "silicon",
    "model",
    "weights",
    "devices",
    "server",
    "server_version",
    "kv_cache",
    "speculative_tokens",
    "n_cpu_moe",
    "cpu_layers",
    "ram_bandwidth_gbs",
  ]);
  return compact({
    format: 1,
    ...omitBy(fields, (value) => value === null),
    server_args: [...(setup.server_args ?? []), ...limitFlags],
    acceptance_length: acceptanceLength,
    load,
    ...pick(spec, ["batch", "rate", "prompt", "output"]),
    length_spread: spec.spread,
    shared_prefix: spec.sharedPrefix,
    requests: spec.workload,
    ...computeMeans(passes),
  }) as unknown as Trial;
}
