// The second stage of the correction: what the setups of one deployment add to the shared stage. They move its
// factors, and the residuals that remain at their cells are interpolated.

import { memoize, once, uniq } from "es-toolkit";
import { Matrix, solve } from "ml-matrix";
import { selectReferenceContributor } from "#aggregate/reference-contributor.js";
import { getComparableTimings } from "#calibration/factors.js";
import { createSetupEngine, resolveSetupModel, toTraffic } from "#calibration/prior/measured-setup.js";
import type { Catalog } from "#catalog/types.js";
import { METRICS } from "#dataset/serving/cells.js";
import type { Cell, Latency, LatencyMetric } from "#dataset/serving/types.js";
import type { CorrectionFactors } from "#perf-model/constants.js";
import { createCorrectionFactors } from "#perf-model/constants.js";
import { getHostFractions } from "#perf-model/deployment.js";
import type { EngineModel } from "#perf-model/scheduler.js";
import type { SimulatedLatency } from "#perf-model/simulation.js";
import { computeSaturationRate, PERCENTILES, simulateTraffic } from "#perf-model/simulation.js";
import type { Traffic } from "#perf-model/traffic.js";
import { scaleArrivalTimes } from "#perf-model/traffic.js";
import { sampleEvenly } from "#util/collections.js";
import { extent } from "#util/statistics.js";
import type { SetupSnapshot } from "../dataset.js";
import { listCellContributors, PRIVATE_CONTRIBUTOR } from "../dataset.js";
import type { Position, Residual, ResidualCurve } from "./residual-curve.js";
import { fitResidualCurve } from "./residual-curve.js";
import { computeMeanLikelihood } from "./shared.js";

export interface SetupCell {
  setup: SetupSnapshot;
  cell: Cell;
  /** True if the reference contributor measured it, or if two contributors agree on it. */
  isTrusted: boolean;
}

/** The corrected timings of one workload, and the cell nearest to it for each metric. */
export interface CorrectedLatency extends SimulatedLatency {
  nearest: Record<LatencyMetric, (SetupCell & { correlation: number }) | undefined>;
}

export interface LocalCorrection {
  factors: CorrectionFactors;
  /** The highest ratio of a cell's request rate to the simulated capacity, and at least 1. */
  getCapacityFactor(): number;
  simulate(engine: EngineModel, traffic: Traffic): CorrectedLatency;
}

/** The standard deviation of a deployment's log factors around those of the shared stage. */
const FACTOR_DEVIATION = 0.45;
/** The noise of a cell, if the curve has one setup and if it pools several. */
const CELL_NOISE = { single: 0.02, pooled: 0.1 };
const MAX_CELL_COUNT = 160;
/** The kernel's lengths in natural logarithms. */
const KERNEL_LENGTHS = { concurrency: 2, prompt: 2, output: 4 };
/** The distance between a burst and a sustained load, which one user cannot tell apart. */
const BURST_DISTANCE = 0.8;
const SPECULATION_DISTANCE = 0.5;
/** A context that is short beside this hardly affects TPOT. */
const TPOT_CONTEXT_OFFSET = 2048;
/** An open loop that kept up with its rate is assumed to have used at most this fraction of the capacity. */
const MAX_UTILISATION = 0.9;

/**
 * Lists the cells of `setups`. A team's private setups replace the public ones. Cells that only outlier runs measured
 * are omitted.
 */
export function listSetupCells(setups: readonly SetupSnapshot[]): SetupCell[] {
  const entries = setups.flatMap((setup) =>
    setup.cells.map((cell) => ({ setup, cell, contributorIds: listCellContributors(setup, cell) })),
  );
  const contributorsByCell = entries.map(({ contributorIds }) => contributorIds);
  const isPrivate = contributorsByCell.some(([id]) => id === PRIVATE_CONTRIBUTOR);
  const referenceId = isPrivate ? PRIVATE_CONTRIBUTOR : selectReferenceContributor(contributorsByCell);
  return entries
    .filter(({ setup, cell }) => (setup.calibration.private || !isPrivate) && !cell.cautions?.includes("outlier"))
    .map(({ setup, cell, contributorIds }) => ({
      setup,
      cell,
      isTrusted:
        referenceId === undefined ||
        contributorIds.includes(referenceId) ||
        contributorIds.length > 1 ||
        cell.status === "reproduced",
    }));
}

/** Returns the posterior mean of the factors, with `sharedLogFactors` as their prior mean. */
function fitFactors(sharedLogFactors: readonly number[], setups: readonly SetupSnapshot[]): CorrectionFactors {
  const calibrations = setups.map(({ calibration }) => calibration).filter(({ factor_precision }) => factor_precision);
  if (calibrations.length === 0) return createCorrectionFactors((_, index) => Math.exp(sharedLogFactors[index]!));
  const { precision, information } = computeMeanLikelihood(calibrations);
  const priorPrecision = FACTOR_DEVIATION ** -2;
  const logFactors = solve(
    Matrix.eye(information.length).mul(priorPrecision).add(precision),
    Matrix.columnVector(information.map((value, index) => value + priorPrecision * sharedLogFactors[index]!)),
  );
  return createCorrectionFactors((_, index) => Math.exp(logFactors.get(index, 0)));
}

function toPosition(
  metric: LatencyMetric,
  { deployment }: EngineModel,
  traffic: Traffic,
  { ttft_ms, tpot_ms }: Latency,
): Position {
  const { batch, rate, prompt, output, load } = traffic;
  const concurrency = rate ? Math.max(1, (rate * (ttft_ms + output * tpot_ms)) / 1000) : batch;
  // The output length and the load's shape affect TTFT only through other requests.
  const sharingWeight = 1 - 1 / concurrency;
  return [
    Math.log(concurrency) / KERNEL_LENGTHS.concurrency,
    Math.log(prompt + (metric === "tpot" ? TPOT_CONTEXT_OFFSET : 0)) / KERNEL_LENGTHS.prompt,
    (Math.log(output / 256) * (0.25 + 0.75 * sharingWeight)) / KERNEL_LENGTHS.output,
    load === "burst" ? BURST_DISTANCE * sharingWeight : 0,
    deployment.draftTokens > 0 ? SPECULATION_DISTANCE : 0,
    Math.max(...Object.values(getHostFractions(deployment))),
  ];
}

/** Returns the requests per second that `cell` shows its server to sustain, or 0 for a burst. */
function computeSustainedRate({ setup, cell }: SetupCell): number {
  const { rate, batch, output, ttft_ms, tpot_ms, waves = Number.POSITIVE_INFINITY } = cell;
  if (rate) return rate / MAX_UTILISATION;
  if (setup.calibration.load !== "closed_loop" || !ttft_ms || !tpot_ms) return 0;
  // The first and last requests meet less of a queue, so few waves overstate the rate.
  return ((1000 * batch) / (ttft_ms + (output - 1) * tpot_ms)) * (1 - 0.5 / waves);
}

/** `setupCells` are those that the correction is fitted to. Without any, it is the shared stage alone. */
export function createLocalCorrection(
  sharedLogFactors: readonly number[],
  setupCells: readonly SetupCell[],
  catalog: Catalog,
): LocalCorrection {
  const trustedSetups = uniq(setupCells.filter(({ isTrusted }) => isTrusted).map(({ setup }) => setup));
  const factors = fitFactors(sharedLogFactors, trustedSetups);
  const listSimulatedCells = once(() =>
    [...Map.groupBy(sampleEvenly(setupCells, MAX_CELL_COUNT), ({ setup }) => setup)].flatMap(([setup, group]) => {
      const model = resolveSetupModel(setup.calibration, setup.cells, catalog);
      const engine = model && createSetupEngine(model, factors);
      return engine
        ? group
            .filter(({ cell }) => model.cells.includes(cell))
            .map((entry) => ({ ...entry, engine, traffic: toTraffic(entry.cell, setup.calibration) }))
        : [];
    }),
  );
  const getCapacityFactor = once(() => {
    const ratios = listSimulatedCells()
      .filter(({ isTrusted }) => isTrusted)
      .map((entry) => computeSustainedRate(entry) / computeSaturationRate(entry.engine, entry.traffic));
    return extent([1, ...ratios])[1];
  });
  // A server with more capacity than its simulation is simulated at a proportionally lower rate.
  const simulateUncorrected = (engine: EngineModel, traffic: Traffic): SimulatedLatency => {
    const { rate, workload } = traffic;
    const capacityFactor = rate ? getCapacityFactor() : 1;
    return simulateTraffic(
      engine,
      capacityFactor === 1
        ? traffic
        : {
            ...traffic,
            rate: rate! / capacityFactor,
            workload: workload && scaleArrivalTimes(workload, capacityFactor),
          },
    );
  };
  const listSimulations = once(() =>
    listSimulatedCells().map((entry) => ({ ...entry, simulated: simulateUncorrected(entry.engine, entry.traffic) })),
  );
  /** A TTFT of unknown statistic predicts only others of its kind. */
  const getCurves = memoize((isStatisticUnknown: boolean) => {
    const fitMetric = (metric: LatencyMetric): ResidualCurve<SetupCell & Residual> =>
      fitResidualCurve(
        listSimulations().flatMap((entry) => {
          const { cell, traffic, simulated } = entry;
          const measuredMs = (isStatisticUnknown ? cell : getComparableTimings(cell, traffic))[`${metric}_ms`];
          if (!measuredMs) return [];
          const value = Math.log(measuredMs / simulated[`${metric}_ms`]);
          return [{ ...entry, value, position: toPosition(metric, entry.engine, traffic, simulated) }];
        }),
        CELL_NOISE[trustedSetups.length > 1 ? "pooled" : "single"],
      );
    return { ttft: fitMetric("ttft"), tpot: fitMetric("tpot") };
  });
  return {
    factors,
    getCapacityFactor,
    simulate(engine, traffic) {
      const simulated = simulateUncorrected(engine, traffic);
      const corrected: CorrectedLatency = { ...simulated, nearest: { ttft: undefined, tpot: undefined } };
      if (setupCells.length === 0) return corrected;
      for (const metric of METRICS) {
        const position = toPosition(metric, engine, traffic, simulated);
        const curve = getCurves(traffic.ttft_statistic === "unknown")[metric];
        const multiplier = Math.exp(curve.evaluate(position));
        corrected[`${metric}_ms`] *= multiplier;
        for (const percentile of PERCENTILES) corrected[`${metric}_p${percentile}_ms`] *= multiplier;
        const nearest = curve.findNearest(position);
        corrected.nearest[metric] = nearest && { ...nearest.residual, correlation: nearest.correlation };
      }
      return corrected;
    },
  };
}
