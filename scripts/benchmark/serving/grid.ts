import { least, shuffler } from "d3-array";
import { uniq } from "es-toolkit";
import type { CellCoordinates, TimedRecord } from "#dataset/serving/types.js";
import { createSeededRandom } from "#util/statistics.js";

export interface SweepGrid {
  batches: number[];
  /** Open-loop request rates, per second. If set, they replace `batches`. */
  rates?: number[];
  prompts: number[];
  outputs: number[];
  /** Passes per cell, including the discarded warm-up pass. */
  reps: number;
}

export const DEFAULT_GRID: SweepGrid = {
  batches: [1, 4, 8, 16, 32],
  prompts: [512, 2048, 7680],
  outputs: [128, 256],
  reps: 3,
};
/**
 * The smallest grid that can be calibrated: three prompt lengths for the TTFT floor, a second batch size for the
 * latency model, and two records per cell for the variance.
 */
export const QUICK_GRID: SweepGrid = { batches: [1, 4], prompts: [256, 1024, 2048], outputs: [64], reps: 3 };

/** For `measure` with no flags. It has the cell that `recommend` predicts, and a home machine finishes most of it in two minutes. */
export const FIRST_RUN_GRID: SweepGrid = { batches: [1, 4], prompts: [128, 512, 2048], outputs: [128], reps: 3 };
export const FIRST_RUN_MINUTES = 2;

/** Returns the grid's cells in random order, so that thermal drift is not mistaken for an effect of batch or length. */
export function listGridCells({ batches, rates, prompts, outputs }: SweepGrid, seed: number): CellCoordinates[] {
  const loads = rates?.map((rate) => ({ batch: 1, rate })) ?? batches.map((batch) => ({ batch }));
  const cells = loads.flatMap((load) =>
    prompts.flatMap((prompt) => outputs.map((output) => ({ ...load, prompt, output }))),
  );
  return shuffler(createSeededRandom(seed))(cells);
}

/**
 * Counts the existing `records` of each cell. Reported lengths differ slightly from the requested ones, so a record is
 * assigned to the nearest cell that has the same load.
 */
export function countRecordsPerCell(
  cells: readonly CellCoordinates[],
  records: readonly TimedRecord[],
): Map<CellCoordinates, number> {
  const recordCounts = new Map(cells.map((cell) => [cell, 0]));
  const logDistance = (a: number, b: number): number => Math.abs(Math.log(a / b));
  for (const { batch, rate, avg_prompt_tokens: prompt, avg_output_tokens: output } of records) {
    const candidateCells = cells.filter(
      (cell) =>
        (rate ? cell.rate === rate : cell.batch === batch) &&
        logDistance(cell.prompt, prompt) < 0.25 &&
        output <= cell.output * 1.02,
    );
    const cell = least(
      candidateCells,
      (candidate) => logDistance(candidate.prompt, prompt) + logDistance(candidate.output, output),
    );
    if (cell) recordCounts.set(cell, recordCounts.get(cell)! + 1);
  }
  return recordCounts;
}

/**
 * Orders `cells` by their value to calibration. First come the shortest, median and longest prompts at the smallest
 * batch and output length, which determine the TTFT floor. The rest are chosen greedily, maximizing (log-space distance
 * to the nearest chosen cell) / sqrt(cost).
 */
export function prioritizeCells<T extends CellCoordinates>(cells: readonly T[]): T[] {
  const [batch, output] = (["batch", "output"] as const).map((axis) => Math.min(...cells.map((cell) => cell[axis])));
  const smallestLoadCells = cells
    .filter((cell) => cell.batch === batch && cell.output === output)
    .sort((a, b) => a.prompt - b.prompt);
  const ordered = uniq(
    [smallestLoadCells[0], smallestLoadCells[smallestLoadCells.length >> 1], smallestLoadCells.at(-1)].filter(
      (cell) => cell !== undefined,
    ),
  );
  const computeDistance = (a: CellCoordinates, b: CellCoordinates): number =>
    Math.hypot(
      Math.log((a.rate ?? a.batch) / (b.rate ?? b.batch)),
      Math.log(a.prompt / b.prompt),
      Math.log(a.output / b.output) / 2,
    );
  while (ordered.length < cells.length) {
    const distanceToNearest = (cell: CellCoordinates): number =>
      Math.min(...ordered.map((other) => computeDistance(cell, other)));
    ordered.push(
      least(
        cells.filter((cell) => !ordered.includes(cell)),
        (cell) => -distanceToNearest(cell) / Math.sqrt(estimateCellCost(cell)),
      )!,
    );
  }
  return ordered;
}

/** Estimates a cell's relative duration. A decode step takes about as long as the prefill of 150 tokens. */
export function estimateCellCost({ batch, rate, prompt, output }: CellCoordinates): number {
  return rate ? 1 / rate : batch * prompt + 150 * output;
}
