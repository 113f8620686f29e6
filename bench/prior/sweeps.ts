// The measurements that the prior is fitted to, and its error on each.

import { summariseSetups } from "#aggregate/summary.js";
import { canSimulateCell, resolveLaunchedDeployment, toTraffic } from "#calibration/prior/measured-setup.js";
import type { Cell, CheckedServingRun, PartialLatency } from "#dataset/serving/types.js";
import { getSourceName } from "#dataset/sources.js";
import type { CostConstants } from "#perf-model/constants.js";
import type { Deployment } from "#perf-model/deployment.js";
import { getApplicablePeakTflops } from "#perf-model/roofline.js";
import type { EngineSettings } from "#perf-model/scheduler-config.js";
import { createEngineModel, simulateTraffic } from "#perf-model/simulation.js";
import { sampleEvenly } from "#util/collections.js";
import type { requireCorpus } from "#validate/check.js";
import type { AiconfiguratorSweep } from "../sweeps.js";
import { readAiconfiguratorSweeps } from "../sweeps.js";

export interface TrainingSweep {
  source: string;
  setup: AiconfiguratorSweep["setup"];
  deployment: Deployment;
  settings: EngineSettings;
  cells: Cell[];
}

/** The most cells that the fit samples from one sweep. */
export const MAX_CELLS_PER_SWEEP = 6;

/**
 * Returns the sweeps of aiconfigurator's table and of the corpus, except those that the simulation cannot describe:
 * power-limited or CPU setups, and those whose model shape, silicon specifications or host bandwidth are unknown.
 */
export function loadTrainingSweeps(
  tablePath: string,
  { runs, catalog }: ReturnType<typeof requireCorpus>,
): TrainingSweep[] {
  // The runs harvested from aiconfigurator are a subset of its table, and must not count twice.
  const corpusRuns = runs.filter(
    (run) => run.kind.name === "serving" && getSourceName(run) !== "aiconfigurator",
  ) as CheckedServingRun[];
  return [
    ...readAiconfiguratorSweeps(tablePath, catalog, true).flatMap((sweep) =>
      sweep.source === "InferenceX" ? applyInferenceXSettings(sweep) : sweep,
    ),
    ...summariseSetups(corpusRuns, catalog).map(({ setup, validMeasurements, calibration }) => ({
      setup,
      cells: validMeasurements.cells,
      source: calibration.sources[0]!,
    })),
  ].flatMap(({ source, setup, cells }): TrainingSweep[] => {
    const launched = resolveLaunchedDeployment(setup, catalog);
    if (!launched?.deployment.shape || setup.power_limit_w || (setup.offload && !setup.ram_bandwidth_gbs)) return [];
    const { silicon } = launched.deployment;
    if (
      silicon.type === "cpu" ||
      silicon.variants ||
      !getApplicablePeakTflops(launched.deployment) ||
      !silicon.bandwidth_gbs
    )
      return [];
    // aiconfigurator's own rows do not describe their load, so their lengths are assumed to vary by ±10%.
    const describedCells = cells
      .filter((cell) => canSimulateCell(setup, launched.deployment, cell))
      .map((cell) => (source === "aiconfigurator" ? { ...cell, length_spread: 0.1 } : cell));
    return describedCells.length === 0
      ? []
      : [{ source, setup, ...launched, cells: sampleEvenly(describedCells, MAX_CELLS_PER_SWEEP) }];
  });
}

/**
 * InferenceX sends ten waves, with lengths between 80% and 100% of the nominal ones. Its launch scripts give vLLM 90% of
 * the memory, and let SGLang receive requests every 10 steps, or every 30 from 16 users. With data-parallel attention,
 * TensorRT-LLM holds prompts back for up to 60 steps, to prefill on all ranks at once.
 */
function applyInferenceXSettings(sweep: AiconfiguratorSweep): AiconfiguratorSweep[] {
  const cells = sweep.cells.map((cell) => ({
    ...cell,
    prompt: 0.9 * cell.prompt,
    output: 0.9 * cell.output,
    waves: 10,
    length_spread: 1 / 9,
  }));
  // Its configurations use an fp8 KV cache with quantised weights.
  const kv_cache = sweep.deployment.weightBytes < 2 ? "fp8" : null;
  const getFlags = ({ batch }: Cell): string => {
    if (sweep.deployment.split === "expert") return "--scheduler-recv-interval 60";
    return sweep.setup.server === "sglang"
      ? `--mem-fraction-static 0.85 --scheduler-recv-interval ${batch < 16 ? 10 : 30}`
      : "--gpu-memory-utilization 0.9";
  };
  return [...Map.groupBy(sampleEvenly(cells, MAX_CELLS_PER_SWEEP), getFlags)].map(([flags, group]) => ({
    ...sweep,
    cells: group,
    setup: { ...sweep.setup, kv_cache, server_args: [...(sweep.setup.server_args ?? []), flags] },
  }));
}

/** Returns TTFT, TPOT and the request latency, with NaN for any that is missing. */
const toMetricValues = (output: number, { ttft_ms, tpot_ms }: PartialLatency): number[] =>
  [ttft_ms, tpot_ms, ttft_ms && tpot_ms && ttft_ms + (output - 1) * tpot_ms].map((ms) => ms ?? Number.NaN);

/**
 * Returns log(simulated / measured) by cell, for TTFT, TPOT and the request latency; NaN for a metric that is not used.
 */
export function computeSweepLogErrors(
  { source, setup, deployment, settings, cells }: TrainingSweep,
  constants: CostConstants,
): number[][] {
  const engine = createEngineModel(deployment, settings, constants)!;
  return cells.map((cell) => {
    const measured = toMetricValues(cell.output, cell);
    // TTFT depends on the load and the statistic, and aiconfigurator's own rows state neither.
    if (source === "aiconfigurator") measured[0] = Number.NaN;
    return toMetricValues(cell.output, simulateTraffic(engine, toTraffic(cell, setup))).map((value, index) =>
      Math.log(value / measured[index]!),
    );
  });
}
