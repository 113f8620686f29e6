// Scores the predictor on measured cells that it was not given.

import { getComparableTimings } from "#calibration/factors.js";
import { resolveSetupModel, toTraffic } from "#calibration/prior/measured-setup.js";
import { METRICS } from "#dataset/serving/cells.js";
import { formatLimitsLabel } from "#dataset/serving/labels.js";
import type { Cell, LatencyMetric } from "#dataset/serving/types.js";
import { sampleEvenly } from "#util/collections.js";
import type { PredictionDataset, SetupSnapshot } from "../dataset.js";
import { listDeploymentSetups } from "../deployment-setups.js";
import type { LatencyPrediction } from "../prediction.js";
import { createPredictor } from "../predictor.js";

export interface HeldOutTiming {
  calibration: SetupSnapshot["calibration"];
  cell: Cell;
  metric: LatencyMetric;
  measuredMs: number;
  predictedMs: number;
  /** True if the 80% interval contains the measurement. */
  isCovered: boolean;
}

export const MAX_CELLS_PER_SETUP = 6;

export const computeRelativeError = ({ predictedMs, measuredMs }: HeldOutTiming): number =>
  Math.abs(predictedMs / measuredMs - 1);

/** Pairs each timing of `cell` that the simulation can describe with its prediction. */
export function compareTimings(
  { calibration }: SetupSnapshot,
  cell: Cell,
  prediction: LatencyPrediction,
): HeldOutTiming[] {
  return METRICS.flatMap((metric) => {
    const measuredMs = getComparableTimings(cell, calibration)[`${metric}_ms`];
    const predictedMs = prediction[`${metric}_ms`];
    if (!measuredMs || !predictedMs) return [];
    const [low, high] = prediction[`${metric}_interval_ms`]!;
    return [{ calibration, cell, metric, measuredMs, predictedMs, isCovered: low <= measuredMs && measuredMs <= high }];
  });
}

/**
 * Splits the setups into folds by `getFold`, and predicts a sample of each one's cells from the other folds. It skips
 * setups that a limit on power or clocks slowed, and those whose card has no specifications.
 */
export function scoreHeldOutSetups<T extends SetupSnapshot>(
  { catalog, setups }: Pick<PredictionDataset, "catalog"> & { setups: readonly T[] },
  getFold: (setup: T) => string,
): HeldOutTiming[] {
  return [...Map.groupBy(setups, getFold)].flatMap(([fold, heldOutSetups]) => {
    const dataset = { catalog, setups: setups.filter((setup) => getFold(setup) !== fold) };
    return heldOutSetups.flatMap((setup) => {
      const { calibration, cells } = setup;
      const model = resolveSetupModel(calibration, cells, catalog);
      if (!model || formatLimitsLabel(calibration) || !catalog.silicon.get(calibration.silicon)!.bandwidth_gbs)
        return [];
      const { deployment, settings } = model;
      const predictor = createPredictor(dataset, deployment, settings, listDeploymentSetups(dataset, deployment))!;
      return sampleEvenly(model.cells, MAX_CELLS_PER_SETUP).flatMap((cell) =>
        compareTimings(setup, cell, predictor.predict(toTraffic(cell, calibration))),
      );
    });
  });
}
