// Finds the measured setups that belong to a deployment.

import {
  applyNominalCpuSpecs,
  resolveLaunchedDeployment,
  resolveSetupModel,
} from "#calibration/prior/measured-setup.js";
import { formatLimitsLabel } from "#dataset/serving/labels.js";
import type { Deployment } from "#perf-model/deployment.js";
import { getChip } from "#perf-model/deployment.js";
import type { EngineSettings } from "#perf-model/scheduler-config.js";
import { memoizeWeak } from "#util/collections.js";
import type { PredictionDataset, SetupSnapshot } from "./dataset.js";
import type { Predictor } from "./predictor.js";
import { createPredictor } from "./predictor.js";

/** Deployments with equal keys differ only in versions, flags or the card of one chip. All 16-bit floats run alike. */
export function getDeploymentKey({ silicon, model, server, weights, weightBytes, devices, split }: Deployment): string {
  return [getChip(silicon), model.key, server, weightBytes === 2 ? 16 : weights, devices, devices > 1 && split].join();
}

/** Groups the setups by deployment. A limit on power or clocks makes a setup no guide to the card. */
const groupSetupsByDeployment = memoizeWeak(({ setups, catalog }: PredictionDataset) =>
  Map.groupBy(setups, ({ calibration }) => {
    const launched = !formatLimitsLabel(calibration) && resolveLaunchedDeployment(calibration, catalog);
    return launched ? getDeploymentKey(launched.deployment) : "";
  }),
);

/** Speculative and offloaded setups correct only such deployments, and only if they can be simulated. */
export function listDeploymentSetups(dataset: PredictionDataset, deployment: Deployment): SetupSnapshot[] {
  return (groupSetupsByDeployment(dataset).get(getDeploymentKey(deployment)) ?? []).filter(({ calibration, cells }) => {
    const { speculative, offload } = calibration;
    if (!speculative && !offload) return true;
    const isSameKind = (!speculative || deployment.draftTokens > 0) && (!offload || deployment.offload !== undefined);
    return isSameKind && resolveSetupModel(calibration, cells, dataset.catalog) !== undefined;
  });
}

/** Returns the predictor of `deployment`, corrected by all its setups, or only by those of the server's `version`. */
export function createDeploymentPredictor(
  dataset: PredictionDataset,
  deployment: Deployment,
  { tokenBudget, maxSequences, version }: EngineSettings & { version?: string | undefined } = {},
): Predictor | undefined {
  const setups = listDeploymentSetups(dataset, deployment).filter(
    ({ calibration }) => !version || calibration.server_version === version,
  );
  // A CPU of unknown specifications can be predicted only from its own setups.
  const simulatedDeployment = setups.length > 0 ? applyNominalCpuSpecs(deployment) : deployment;
  return createPredictor(dataset, simulatedDeployment, { tokenBudget, maxSequences }, setups);
}
