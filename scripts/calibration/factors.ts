// Fits the correction factors that adapt the step cost to one setup's cells.

import { clamp, sum } from "es-toolkit";
import { Matrix, solve } from "ml-matrix";
import type { Catalog } from "#catalog/types.js";
import { METRICS } from "#dataset/serving/cells.js";
import type { Cell, LoadShape, PartialLatency, Setup } from "#dataset/serving/types.js";
import {
  type CorrectionFactors,
  createCorrectionFactors,
  FACTOR_NAMES,
  IDENTITY_FACTORS,
} from "#perf-model/constants.js";
import type { EngineModel } from "#perf-model/scheduler.js";
import { simulateTraffic } from "#perf-model/simulation.js";
import type { Traffic } from "#perf-model/traffic.js";
import { sampleEvenly } from "#util/collections.js";
import type { LaunchFields } from "./prior/measured-setup.js";
import { createSetupEngine, resolveSetupModel, toTraffic } from "./prior/measured-setup.js";

/** Measured timings, with the traffic that produced them. */
export type TrafficMeasurement = PartialLatency & { traffic: Traffic };

export interface FactorFit {
  factors: CorrectionFactors;
  /**
   * The inverse covariance of the log factors, in the order of `factors`: how firmly the cells determine each
   * combination of them. It is the lower triangle, by rows.
   */
  factor_precision: number[];
}

/** The most cells that one fit uses. Each is simulated once, and once more per factor. */
export const MAX_FACTOR_FIT_CELLS = 12;
/** The weight of the ridge penalty on each log factor, where one timing has weight 1. */
const DEFAULT_REGULARISATION_WEIGHT = 0.008;
/** The relative change of a factor in the finite differences. */
const FINITE_DIFFERENCE_STEP = 0.2;
/** Log errors well above this have a linear loss instead of a quadratic one. */
const HUBER_SCALE = 0.3;
/** The weight of a TTFT above batch 1, which depends on scheduler settings that few runs state. */
const LOADED_TTFT_WEIGHT = 0.25;
/** The standard deviation of one timing's log error. */
const TIMING_DEVIATION = 0.1;
/** The errors of a setup's timings are correlated, so together they count as at most this many independent ones. */
const MAX_INDEPENDENT_TIMINGS = 6;
const ITERATION_COUNT = 8;
const MAX_LOG_STEP = 1;
const MAX_FACTOR = 20;

/**
 * Returns the correction factors with which the simulation best reproduces `observed`.
 *
 * The unknowns are x[k] = log(factor[k] / start[k]). The residual of each measured TTFT and TPOT is e = log(simulated /
 * measured). The fit minimises Σ loss(e) + λ / 2 × Σ x[k]², where λ is the regularisation weight, so a factor that the
 * cells do not constrain stays at `start`. The loss is pseudo-Huber: a residual has weight 1 / sqrt(1 + (e / 0.3)²).
 *
 * A simulated time is almost a sum of components, each proportional to one factor. The simulation therefore runs
 * only at `start`, giving the residuals e0, and once with each factor raised by 20%. That gives the elasticity s[k] of
 * each timing, which is the fraction of it that factor k scales. The iterations then use the surrogate
 *
 *     e(x) = e0 + log(Σ s[k] × exp(x[k]) / Σ s[k])
 *
 * whose Jacobian is J[k] = s[k] × exp(x[k]) / Σ s[j] × exp(x[j]). Each of 8 Gauss-Newton iterations solves
 * (JᵀWJ + λI) Δx = −(JᵀWe + λx), with the weights W, and clamps each Δx[k] to ±1. The factors are clamped to
 * [1 / 20, 20] and rounded to 4 significant digits. Their precision is JᵀWJ / `TIMING_DEVIATION`².
 */
export function fitFactors(
  createEngine: (factors: CorrectionFactors) => EngineModel,
  observed: readonly TrafficMeasurement[],
  {
    regularisationWeight = DEFAULT_REGULARISATION_WEIGHT,
    start = IDENTITY_FACTORS,
  }: { regularisationWeight?: number; start?: CorrectionFactors } = {},
): FactorFit {
  const rowWeights = observed.flatMap((cell) =>
    METRICS.filter((metric) => cell[`${metric}_ms`]).map((metric) =>
      metric === "ttft" && cell.traffic.batch > 1 ? LOADED_TTFT_WEIGHT : 1,
    ),
  );
  const computeLogErrors = (factors: CorrectionFactors): number[] => {
    const engine = createEngine(factors);
    return observed.flatMap((cell) => {
      const simulated = simulateTraffic(engine, cell.traffic);
      return METRICS.flatMap((metric) => {
        const measured = cell[`${metric}_ms`];
        return measured ? [Math.log(simulated[`${metric}_ms`] / measured)] : [];
      });
    });
  };
  const initialErrors = computeLogErrors(start);
  const hasOffload = createEngine(start).deployment.offload !== undefined;
  const perturbedErrors = FACTOR_NAMES.map((name) =>
    name === "host" && !hasOffload
      ? initialErrors
      : computeLogErrors({ ...start, [name]: start[name] * (1 + FINITE_DIFFERENCE_STEP) }),
  );
  const elasticitiesByRow = initialErrors.map((initialError, row) =>
    perturbedErrors.map((errors) => Math.max(0, Math.expm1(errors[row]! - initialError) / FINITE_DIFFERENCE_STEP)),
  );

  let logFactors = FACTOR_NAMES.map(() => 0);
  const normalMatrix = Matrix.eye(logFactors.length);
  for (let iteration = 0; iteration < ITERATION_COUNT; iteration++) {
    normalMatrix.fill(0);
    const negativeGradient = logFactors.map((logFactor) => -regularisationWeight * logFactor);
    for (const [row, elasticities] of elasticitiesByRow.entries()) {
      const components = elasticities.map((elasticity, index) => elasticity * Math.exp(logFactors[index]!));
      const total = sum(components);
      if (total === 0) continue;
      const error = initialErrors[row]! + Math.log(total / sum(elasticities));
      const weight = rowWeights[row]! / Math.hypot(1, error / HUBER_SCALE);
      for (const [i, component] of components.entries()) {
        negativeGradient[i]! -= (weight * error * component) / total;
        for (const [j, otherComponent] of components.entries())
          normalMatrix.set(i, j, normalMatrix.get(i, j) + (weight * component * otherComponent) / total ** 2);
      }
    }
    const step = solve(
      Matrix.eye(logFactors.length).mul(regularisationWeight).add(normalMatrix),
      Matrix.columnVector(negativeGradient),
    ).to1DArray();
    logFactors = logFactors.map((logFactor, index) => logFactor + clamp(step[index]!, -MAX_LOG_STEP, MAX_LOG_STEP));
  }
  const precisionScale = Math.min(1, MAX_INDEPENDENT_TIMINGS / sum(rowWeights)) / TIMING_DEVIATION ** 2;
  return {
    factors: createCorrectionFactors((name, index) =>
      Number(clamp(start[name] * Math.exp(logFactors[index]!), 1 / MAX_FACTOR, MAX_FACTOR).toPrecision(4)),
    ),
    factor_precision: normalMatrix
      .to2DArray()
      .flatMap((row, index) => row.slice(0, index + 1).map((value) => Number((value * precisionScale).toFixed(1)))),
  };
}

/** Expands `factor_precision` to the rows of a symmetric matrix. */
export function expandPrecision(triangle: readonly number[]): number[][] {
  const getEntry = (row: number, column: number): number => triangle[(row * (row + 1)) / 2 + column] ?? 0;
  return FACTOR_NAMES.map((_, i) => FACTOR_NAMES.map((_, j) => getEntry(Math.max(i, j), Math.min(i, j))));
}

/**
 * Returns the timings of `cell` that the simulation can be compared with. Above batch 1, a TTFT of unknown statistic
 * could be the mean, the median or the tail, which differ severalfold.
 */
export function getComparableTimings({ ttft_ms, tpot_ms, batch }: Cell, { ttft_statistic }: LoadShape): PartialLatency {
  return { ttft_ms: ttft_statistic === "unknown" && batch > 1 ? null : ttft_ms, tpot_ms };
}

/** Fits the correction factors of a setup to an evenly spaced sample of `cells`. Both are null if it cannot be simulated. */
export function fitSetupFactors(
  setup: LaunchFields & LoadShape & Pick<Setup, "offload" | "speculative" | "arrivals" | "harness">,
  cells: readonly Cell[],
  catalog: Catalog,
): FactorFit | Record<keyof FactorFit, null> {
  const model = resolveSetupModel(setup, cells, catalog);
  if (!model) return { factors: null, factor_precision: null };
  return fitFactors(
    (factors) => createSetupEngine(model, factors)!,
    sampleEvenly(model.cells, MAX_FACTOR_FIT_CELLS).map((cell) => ({
      ...getComparableTimings(cell, setup),
      traffic: toTraffic(cell, setup),
    })),
  );
}
