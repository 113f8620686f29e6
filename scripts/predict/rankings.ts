// Computes a setup's decode, prefill and throughput speeds, and the rows that rank accelerators and models by them.

import { least } from "d3-array";
import { once, pick } from "es-toolkit";
import type { Calibration } from "#aggregate/summary.js";
import { findMeasuredCells } from "#calibration/lookup.js";
import { filterByMetric, hasBothTimings } from "#dataset/serving/cells.js";
import { RANKING_FIELDS } from "#dataset/serving/setup-keys.js";
import type { Cell, CellCoordinates, Latency, LatencyMetric } from "#dataset/serving/types.js";
import { sortedBy } from "#util/collections.js";
import { listSetupCells } from "./correction/local.js";
import type { PredictionDataset, SetupSnapshot } from "./dataset.js";
import { createSetupPredictor, toSetupTraffic } from "./predictor.js";

/** A speed in tokens per second (`value`), with the setup and the workload that it applies to. */
export interface SetupSpeed extends CellCoordinates {
  value: number;
  setup: string;
  /** FITTED if the speed was predicted at `REFERENCE_WORKLOAD` from the other cells of the setup. */
  tag: "MEASURED" | "FITTED";
}

export const SPEED_NAMES = ["decode", "prefill", "throughput"] as const;
export type SetupSpeeds = Partial<Record<(typeof SPEED_NAMES)[number], SetupSpeed>>;

/** The workload at which decode and prefill speeds are compared. */
export const REFERENCE_WORKLOAD = { batch: 1, prompt: 512, output: 128 };
/** A cell whose prompt length is in this inclusive range counts as a measurement of `REFERENCE_WORKLOAD`. */
const REFERENCE_PROMPT_RANGES = { tpot: [0, 1100], ttft: [400, 640] } as const;

/** Returns the output tokens per second that one user receives. */
export const computeUserSpeed = (tpot_ms: number): number => 1000 / tpot_ms;

type ThroughputInput = CellCoordinates & Latency & Pick<Cell, "achieved_rate">;

/** Returns true unless `cell` is an open loop of which only the offered load is known. */
export const hasThroughput = ({ rate, achieved_rate }: ThroughputInput): boolean =>
  !rate || achieved_rate !== undefined;

/** Returns the output tokens per second of all requests together, for a cell that `hasThroughput`. */
export function computeOutputThroughput({ batch, achieved_rate, output, ttft_ms, tpot_ms }: ThroughputInput): number {
  return output * (achieved_rate ?? (batch * 1000) / (ttft_ms + (output - 1) * tpot_ms));
}

/**
 * Returns the speeds of one setup.
 *
 * Decode and prefill come from the batch-1 cell whose prompt is nearest to that of `REFERENCE_WORKLOAD`. If that prompt
 * is outside `REFERENCE_PROMPT_RANGES`, or there is no such cell, they are predicted at the reference workload, provided
 * that the prediction is FITTED. Otherwise the nearest batch-1 cell is used anyway. Throughput is the highest among the cells above batch 1.
 */
export function computeSetupSpeeds(dataset: PredictionDataset, snapshot: SetupSnapshot): SetupSpeeds {
  const { setup } = snapshot.calibration;
  // For a disputed cell, only the slowest side is used.
  const cells = snapshot.cells.filter((cell) => !cell.side || findMeasuredCells(cell, snapshot.cells).at(-1) === cell);
  const createSpeed = (
    { batch, rate, prompt, output }: CellCoordinates,
    tokensPerSecond: number,
    tag: SetupSpeed["tag"] = "MEASURED",
  ): SetupSpeed => ({
    value: Number(tokensPerSecond.toPrecision(4)),
    setup,
    tag,
    batch,
    ...(rate ? { rate } : {}),
    prompt,
    output,
  });
  const predictAtReference = once(() => {
    const prediction = createSetupPredictor(dataset, snapshot)?.predict(toSetupTraffic(REFERENCE_WORKLOAD, snapshot));
    return prediction?.tag === "FITTED" ? prediction : undefined;
  });
  const computeBatchOneSpeed = (
    metric: LatencyMetric,
    toTokensPerSecond: (ms: number, prompt: number) => number,
  ): SetupSpeed | undefined => {
    const metricCells = filterByMetric(metric, cells);
    if (metricCells.length === 0) return undefined;
    const batchOneCells = metricCells.filter(({ batch, rate }) => batch === 1 && !rate);
    const nearestCell = least(batchOneCells, ({ prompt }) => Math.abs(prompt - REFERENCE_WORKLOAD.prompt));
    const [minPrompt, maxPrompt] = REFERENCE_PROMPT_RANGES[metric];
    const isInRange = nearestCell && nearestCell.prompt >= minPrompt && nearestCell.prompt <= maxPrompt;
    const predictedMs = isInRange ? undefined : predictAtReference()?.[`${metric}_ms`];
    if (predictedMs)
      return createSpeed(REFERENCE_WORKLOAD, toTokensPerSecond(predictedMs, REFERENCE_WORKLOAD.prompt), "FITTED");
    return nearestCell && createSpeed(nearestCell, toTokensPerSecond(nearestCell[`${metric}_ms`], nearestCell.prompt));
  };
  const batchedCells = cells.filter(hasBothTimings).filter(({ batch }) => batch > 1);
  const peakCell = least(batchedCells.filter(hasThroughput), (cell) => -computeOutputThroughput(cell));
  return {
    decode: computeBatchOneSpeed("tpot", computeUserSpeed),
    prefill: computeBatchOneSpeed("ttft", (ms, prompt) => (1000 * prompt) / ms),
    throughput: peakCell && createSpeed(peakCell, computeOutputThroughput(peakCell)),
  };
}

/** One row of a ranking: the setups with equal `RANKING_FIELDS`, such as accelerator, model and precision. */
export interface RankingRow extends Pick<Calibration, (typeof RANKING_FIELDS)[number]> {
  setups: number;
  /** The highest speed among the setups. `low` is the lowest one with the same tag. */
  speeds: Partial<Record<keyof SetupSpeeds, SetupSpeed & { low: number }>>;
}

export const getRankingKey = (setup: Pick<RankingRow, (typeof RANKING_FIELDS)[number]>): string =>
  RANKING_FIELDS.map((key) => setup[key] || "").join();

/**
 * Groups `setups` into unsorted ranking rows. A row has the speeds of its reference contributor's setups, so that no
 * other contributor can move it. It uses FITTED speeds only if they have no MEASURED one.
 */
export function createRankingRows(setups: readonly (SetupSnapshot & { speeds: SetupSpeeds })[]): RankingRow[] {
  return [...Map.groupBy(setups, ({ calibration }) => getRankingKey(calibration)).values()].map((group) => {
    const trustedSetups = new Set(listSetupCells(group).flatMap(({ setup, isTrusted }) => (isTrusted ? [setup] : [])));
    const bestSpeeds = SPEED_NAMES.flatMap((name) => {
      const allSpeeds = group.flatMap((setup) => (trustedSetups.has(setup) && setup.speeds[name]) || []);
      const measuredSpeeds = allSpeeds.filter(({ tag }) => tag === "MEASURED");
      const fastestFirst = sortedBy(measuredSpeeds.length > 0 ? measuredSpeeds : allSpeeds, ({ value }) => -value);
      return fastestFirst[0] ? [[name, { ...fastestFirst[0], low: fastestFirst.at(-1)!.value }]] : [];
    });
    return {
      ...pick(group[0]!.calibration, RANKING_FIELDS),
      setups: group.length,
      speeds: Object.fromEntries(bestSpeeds),
    };
  });
}
