// The prior: the simulation with the constants that bench/prior/fit.ts has written to fitted.json.

import type { CellCoordinates, LatencyMetric } from "#dataset/serving/types.js";
import type { CorrectionFactors } from "#perf-model/constants.js";
import type { Deployment } from "#perf-model/deployment.js";
import { getMaker, getProductLine, hasFabric } from "#perf-model/deployment.js";
import type { EngineModel } from "#perf-model/scheduler.js";
import type { EngineSettings } from "#perf-model/scheduler-config.js";
import { createEngineModel } from "#perf-model/simulation.js";
import type { Interval } from "#util/statistics.js";
import { roundToSixDigits } from "#util/statistics.js";
import fitted from "./fitted.json" with { type: "json" };

/**
 * The prior's error differs between these classes, so each has its own prediction intervals. "datacentre" is an NVIDIA
 * card with NVLink, under any server but llama.cpp and SGLang.
 */
export function getPriorClass(deployment: Deployment): keyof typeof fitted.classes {
  if (deployment.family === "llama.cpp") return "llama.cpp";
  if (deployment.server === "sglang") return "sglang";
  return hasFabric(deployment.silicon) && getMaker(deployment.silicon) === "nvidia" ? "datacentre" : "other cards";
}

/**
 * Returns the engine model with the fitted constants, or undefined if the catalog lacks the peak TFLOP/s, the memory
 * bandwidth or the model's shape. Without a shape, the cost of the context is unknown.
 */
export function createPriorEngine(
  deployment: Deployment,
  settings: EngineSettings,
  factors?: CorrectionFactors,
): EngineModel | undefined {
  return createEngineModel(deployment, settings, fitted.constants[deployment.family], factors);
}

/**
 * Returns the 80% prediction interval around `predictedMs`, from the errors on sources that were held out of the fit.
 * `widthScale` multiplies its width in log space.
 */
export function computePriorInterval(
  deployment: Deployment,
  metric: LatencyMetric,
  predictedMs: number,
  widthScale = 1,
): Interval {
  return fitted.classes[getPriorClass(deployment)].interval_80[metric].map((factor) =>
    roundToSixDigits(predictedMs * factor ** widthScale),
  ) as Interval;
}

/**
 * Returns one note that names each input outside the ranges that the prior was tested on, or no note if there is none.
 */
export function describeUntestedInputs(deployment: Deployment, { batch, prompt, output }: CellCoordinates): string[] {
  const { tested } = fitted.classes[getPriorClass(deployment)];
  const { silicon, devices, parameters, server } = deployment;
  const isOutOfRange = (value: number, [low, high]: number[], toleranceFactor = 1): boolean =>
    value < low! / toleranceFactor || value > high! * toleranceFactor;
  const isUntestedByInput = {
    "this kind of chip":
      silicon.type === "cpu" ||
      !tested.product_lines.includes(getProductLine(silicon)) ||
      isOutOfRange(silicon.bandwidth_gbs!, tested.bandwidth_gbs, 1.5),
    "this server": !tested.servers.includes(server),
    "a model of this size": isOutOfRange(parameters.active, tested.active_parameters, 1.5),
    "this many devices": isOutOfRange(devices, tested.devices),
    "this batch": isOutOfRange(batch, tested.batch),
    "this prompt length": isOutOfRange(prompt, tested.prompt, 1.5),
    "this output length": isOutOfRange(output, tested.output, 2),
  };
  const untested = Object.entries(isUntestedByInput).flatMap(([input, isUntested]) => (isUntested ? [input] : []));
  return untested.length > 0 ? [`The prior is untested on ${untested.join(", ")}.`] : [];
}
