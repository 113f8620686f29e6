// Gaussian process regression of one metric's residuals, log(measured / simulated), over workloads.

import { greatest } from "d3-array";
import { clamp, sum } from "es-toolkit";
import { CholeskyDecomposition, Matrix } from "ml-matrix";

/** A workload, scaled so that a Euclidean distance of 1 is the kernel's length. */
export type Position = readonly number[];

export interface Residual {
  position: Position;
  value: number;
  /** False if only contributors other than the reference contributor measured it. */
  isTrusted: boolean;
}

export interface ResidualCurve<T extends Residual> {
  /** Returns the posterior mean at `position`. */
  evaluate(position: Position): number;
  /** Returns the residual nearest to `position`, with its correlation from 0 to 1. */
  findNearest(position: Position): { residual: T; correlation: number } | undefined;
}

/** The prior variances of the part that varies smoothly with the workload, and of a constant offset. */
const SMOOTH_VARIANCE = 0.3 ** 2;
const OFFSET_VARIANCE = 0.1 ** 2;
const UNTRUSTED_NOISE = 0.15;
/** At a trusted residual's position, an untrusted one is clipped to this distance from the curve of the trusted ones. */
const MAX_UNTRUSTED_DEVIATION = 0.15;

/** The Matérn 3/2 kernel. */
function computeCorrelation(a: Position, b: Position): number {
  let squaredDistance = 0;
  for (let axis = 0; axis < a.length; axis++) squaredDistance += (a[axis]! - b[axis]!) ** 2;
  const scaledDistance = Math.sqrt(3 * squaredDistance);
  return (1 + scaledDistance) * Math.exp(-scaledDistance);
}

const computeCovariance = (a: Position, b: Position): number =>
  SMOOTH_VARIANCE * computeCorrelation(a, b) + OFFSET_VARIANCE;

function fitCurve<T extends Residual>(residuals: readonly T[], trustedNoise: number): ResidualCurve<T> {
  const covariances = residuals.map((a) =>
    residuals.map(
      (b) =>
        computeCovariance(a.position, b.position) + (a === b ? (a.isTrusted ? trustedNoise : UNTRUSTED_NOISE) ** 2 : 0),
    ),
  );
  const weights =
    residuals.length === 0
      ? []
      : new CholeskyDecomposition(covariances)
          .solve(Matrix.columnVector(residuals.map(({ value }) => value)))
          .to1DArray();
  return {
    evaluate: (position) =>
      sum(residuals.map((residual, index) => weights[index]! * computeCovariance(residual.position, position))),
    findNearest: (position) =>
      greatest(
        residuals.map((residual) => ({ residual, correlation: computeCorrelation(residual.position, position) })),
        ({ correlation }) => correlation,
      ),
  };
}

/**
 * Fits the curve of `residuals`, whose trusted ones have the standard deviation `trustedNoise`. An untrusted residual
 * is clipped first. The limit widens with its distance from the trusted ones, where it contradicts nothing.
 */
export function fitResidualCurve<T extends Residual>(residuals: readonly T[], trustedNoise: number): ResidualCurve<T> {
  const trustedCurve = fitCurve(
    residuals.filter(({ isTrusted }) => isTrusted),
    trustedNoise,
  );
  if (residuals.every(({ isTrusted }) => isTrusted)) return trustedCurve;
  const clipResidual = (residual: T): T => {
    const expected = trustedCurve.evaluate(residual.position);
    const limit = MAX_UNTRUSTED_DEVIATION / (trustedCurve.findNearest(residual.position)?.correlation ?? 0);
    return { ...residual, value: clamp(residual.value, expected - limit, expected + limit) };
  };
  return fitCurve(
    residuals.map((residual) => (residual.isTrusted ? residual : clipResidual(residual))),
    trustedNoise,
  );
}
