// The latency formulas that tracebank itself can evaluate, and whose output could be submitted as a measurement.
//
// The rule `model-output` rejects a run whose RMS log error from a formula is at most that formula's threshold. The
// thresholds are empirical: no real run has been observed within them (`npm run bench:gate` prints the closest). A small
// sweep can be close by chance, so they depend on the number of distinct (batch, prompt length) pairs:
//
//   pairs                      1       2      3 to 5   6 or more
//   mock, roofline             0.02%   0.2%   3%       3%
//   prior                      0.02%   0.2%   0.5%     2%
//   prior with fitted factors  0.01%   0.1%   0.25%    1.5%

import { uniq, uniqBy } from "es-toolkit";
import { fitFactors, MAX_FACTOR_FIT_CELLS } from "#calibration/factors.js";
import { resolveLaunchedDeployment, toTraffic } from "#calibration/prior/measured-setup.js";
import { createPriorEngine } from "#calibration/prior/predict.js";
import type { Catalog } from "#catalog/types.js";
import { hasBothTimings } from "#dataset/serving/cells.js";
import type { Cell, CellCoordinates, LoadShape, Setup } from "#dataset/serving/types.js";
import type { CorrectionFactors } from "#perf-model/constants.js";
import type { Deployment } from "#perf-model/deployment.js";
import { getDefaultServer, resolveDeployment } from "#perf-model/deployment.js";
import type { RooflineParameters } from "#perf-model/roofline.js";
import {
  computeRooflineLatency,
  DEFAULT_EFFICIENCIES,
  MOCK_DEFAULTS,
  MOCK_EFFICIENCIES,
} from "#perf-model/roofline.js";
import type { EngineModel } from "#perf-model/scheduler.js";
import { simulateTraffic } from "#perf-model/simulation.js";
import type { Traffic } from "#perf-model/traffic.js";
import { DEFAULT_SPREAD } from "#perf-model/traffic.js";
import { sampleEvenly } from "#util/collections.js";
import type { LatencyFormula } from "./formula-distance.js";
import { computeFormulaDistance } from "./formula-distance.js";

export interface KnownFormula {
  name: string;
  predict: LatencyFormula;
  /** Returns the RMS log error at or below which a run with `pairCount` (batch, prompt length) pairs is rejected. */
  getThreshold(pairCount: number): number;
  /** True for the mock and the roofline. Real runs are far from both, so the threshold may widen to the run's noise level. */
  isRoofline?: boolean;
}

const getSmallSweepThreshold = (pairCount: number): number => [0.0002, 0.002, 0.005][pairCount - 1] ?? 0.005;

/** Covers the 2% of noise that the mock adds to each record. */
const getRooflineThreshold = (pairCount: number): number => (pairCount < 3 ? getSmallSweepThreshold(pairCount) : 0.03);

/** Tighter than the roofline's, because the prior is fitted to real runs and they lie closer to it. */
const getPriorThreshold = (pairCount: number): number => (pairCount < 6 ? getSmallSweepThreshold(pairCount) : 0.02);

const getFittedPriorThreshold = (pairCount: number): number =>
  pairCount < 6 ? getSmallSweepThreshold(pairCount) / 2 : 0.015;

/** Correction factors are fitted only if the run's rescaled error from the uncorrected prior is at most this. */
const MAX_ERROR_FOR_FACTOR_FIT = 0.3;
/** A regularization weight so small that the fitted factors are effectively unconstrained. */
const NEGLIGIBLE_REGULARIZATION = 1e-5;

/** The threshold for the rescaled error. Fitting a factor removes a degree of freedom, which matters most in a small sweep. */
export function getRescaledThreshold({ getThreshold }: KnownFormula, pairCount: number): number {
  return getThreshold(pairCount) * (pairCount < 9 ? 0.55 : 0.8);
}

/** Returns the formulas of `measure --mock` and of the spec-sheet roofline, each for a burst and for a closed loop. */
export function listRooflineFormulas(deployment: Deployment, catalog: Catalog): KnownFormula[] {
  // A mock run may have been generated for the default deployment and relabelled afterwards.
  const defaultDeployment = resolveDeployment(
    { ...MOCK_DEFAULTS, devices: 1, weights: "bf16", kv_cache: null },
    catalog,
  );
  // The first token waits for the prefill of the entire batch (undefined) in a burst, and of 1 prompt in a closed loop.
  const createFormulas = (name: string, target: Deployment, efficiencies: RooflineParameters): KnownFormula[] =>
    [undefined, 1].map(
      (prefilledPromptCount): KnownFormula => ({
        name,
        predict: (point) => computeRooflineLatency(target, point, efficiencies, prefilledPromptCount),
        getThreshold: getRooflineThreshold,
        isRoofline: true,
      }),
    );
  const mockDeployments = defaultDeployment ? [deployment, defaultDeployment] : [deployment];
  return [
    ...mockDeployments.flatMap((target) => createFormulas("`tracebank measure --mock`", target, MOCK_EFFICIENCIES)),
    ...createFormulas("the spec-sheet roofline", deployment, DEFAULT_EFFICIENCIES),
  ];
}

/**
 * Returns the scheduler simulations that `estimate` could have used for this setup: with and without the server's name,
 * for each plausible load shape. `estimate` may also have applied correction factors, so a variant with factors fitted to
 * `cells` is added where the sweep is large enough.
 */
export function listSchedulerFormulas(
  setup: Omit<Setup, "id">,
  cells: readonly Cell[],
  catalog: Catalog,
): KnownFormula[] {
  const launch = resolveLaunchedDeployment(setup, catalog);
  if (!launch || !createPriorEngine(launch.deployment, launch.settings)) return [];
  const loadShapes = uniqBy<LoadShape & { steadyState?: boolean }, string>(
    [
      setup,
      { load: "burst", ttft_statistic: "tail" },
      { load: "closed_loop", ttft_statistic: "mean", steadyState: true },
    ],
    ({ load, ttft_statistic, steadyState }) => `${load} ${ttft_statistic} ${steadyState}`,
  );
  const sample = sampleEvenly(cells, MAX_FACTOR_FIT_CELLS);
  // Five free factors would fit any smaller sweep, real or not.
  const canFitFactors = sample.length >= 6 && uniq(sample.map(({ batch }) => batch)).length > 1;
  return uniq([getDefaultServer(launch.deployment.family), setup.server]).flatMap((server) =>
    loadShapes.flatMap((loadShape) => {
      const createTraffic = (point: CellCoordinates): Traffic => ({
        ...toTraffic(point, loadShape),
        ...(loadShape.steadyState && { steadyState: true, spread: DEFAULT_SPREAD }),
      });
      const createEngine = (factors?: CorrectionFactors): EngineModel =>
        createPriorEngine({ ...launch.deployment, server }, { ...launch.settings, clock: "client" }, factors)!;
      const createFormula = (
        factors: CorrectionFactors | undefined,
        getThreshold: (pairCount: number) => number,
      ): KnownFormula => {
        const engine = createEngine(factors);
        return {
          name: "the prior of `tracebank estimate`",
          predict: (point) => simulateTraffic(engine, createTraffic(point)),
          getThreshold,
        };
      };
      const uncorrected = createFormula(undefined, getPriorThreshold);
      if (
        !canFitFactors ||
        computeFormulaDistance(sample.filter(hasBothTimings), uncorrected.predict)!.rescaledRmsLogError >
          MAX_ERROR_FOR_FACTOR_FIT
      )
        return [uncorrected];
      const observed = sample.map((cell) => ({ ...cell, traffic: createTraffic(cell) }));
      // The fit linearizes the simulation at its starting point, so a second pass refines the first.
      const { factors: initialFactors } = fitFactors(createEngine, observed, {
        regularisationWeight: NEGLIGIBLE_REGULARIZATION,
      });
      const { factors } = fitFactors(createEngine, observed, {
        regularisationWeight: NEGLIGIBLE_REGULARIZATION,
        start: initialFactors,
      });
      return [uncorrected, createFormula(factors, getFittedPriorThreshold)];
    }),
  );
}
