// Converts a measured setup and its cells to the inputs of the simulation.

import type { Catalog } from "#catalog/types.js";
import type { LaunchSettings } from "#dataset/serving/launch-flags.js";
import type { Cell, CellCoordinates, LoadShape, Setup } from "#dataset/serving/types.js";
import type { CorrectionFactors } from "#perf-model/constants.js";
import {
  countAttentionRanks,
  type Deployment,
  type DeploymentFields,
  getLaunchSettings,
  resolveDeployment,
} from "#perf-model/deployment.js";
import { computeSequenceBytes } from "#perf-model/memory.js";
import type { EngineModel } from "#perf-model/scheduler.js";
import type { EngineSettings } from "#perf-model/scheduler-config.js";
import { computeReusableTokens } from "#perf-model/sessions.js";
import type { Traffic } from "#perf-model/traffic.js";
import { extent } from "#util/statistics.js";
import { createPriorEngine } from "./predict.js";

export type LaunchFields = DeploymentFields &
  Pick<Setup, "server" | "server_args" | "clock"> &
  Partial<Pick<Setup, "server_version">>;

/** Returns the ratio of the token budget of all devices to the value of its flag, which in vLLM is per rank. */
export const getTokenBudgetScale = (deployment: Deployment): number =>
  deployment.server === "vllm" ? countAttentionRanks(deployment) : 1;

/** Adds the scheduler's settings in `server_args`. Returns undefined if the catalog cannot resolve `setup`. */
export function resolveLaunchedDeployment(
  setup: LaunchFields,
  catalog: Catalog,
): { deployment: Deployment; settings: EngineSettings } | undefined {
  const deployment = resolveDeployment(setup, catalog);
  if (!deployment) return undefined;
  const { slots, tokenBudget, receiveIntervalSteps } = setup.server_args
    ? getLaunchSettings(setup.server_args)
    : ({} as Partial<LaunchSettings>);
  const settings = {
    clock: setup.clock,
    serverVersion: setup.server_version,
    tokenBudget: tokenBudget && tokenBudget * getTokenBudgetScale(deployment),
    maxSequences: slots,
    receiveIntervalSteps,
  };
  return { deployment, settings };
}

export function toTraffic(
  cell: CellCoordinates & Pick<Cell, "waves" | "length_spread" | "acceptance_length" | "trial">,
  { load, ttft_statistic, arrivals, harness }: LoadShape & Pick<Traffic, "arrivals"> & Partial<Pick<Setup, "harness">>,
): Traffic {
  const { batch, rate, prompt, output, waves, length_spread: spread, acceptance_length: acceptanceLength } = cell;
  // `measure` discards the opening burst. If lengths vary, its users also drift apart.
  const steadyState = load === "closed_loop" && Boolean(spread) && harness?.startsWith("tracebank");
  return {
    batch,
    rate,
    prompt,
    output,
    load,
    ttft_statistic,
    arrivals,
    waves,
    spread,
    steadyState,
    acceptanceLength,
    sharedPrefix: cell.trial?.shared_prefix,
    workload: cell.trial?.requests,
    reusableTokens: cell.trial?.requests && computeReusableTokens(cell.trial.requests),
  };
}

/** False if the setup offloads an unknown amount, or if a speculative `cell` lacks its draft or acceptance length. */
export function canSimulateCell(
  { offload, speculative }: Pick<Setup, "offload" | "speculative">,
  deployment: Deployment,
  cell: Pick<Cell, "acceptance_length">,
): boolean {
  return (
    (!offload || deployment.offload !== undefined) &&
    (!speculative || (deployment.draftTokens > 0 && cell.acceptance_length !== undefined))
  );
}

/** Starting values for a CPU whose specifications are unknown. A setup's factors then scale them to its cells. */
const NOMINAL_CPU_SPECS = { tflops: { f16: 1 }, bandwidth_gbs: 50 };

export function applyNominalCpuSpecs(deployment: Deployment): Deployment {
  const { silicon } = deployment;
  return silicon.type === "cpu" ? { ...deployment, silicon: { ...NOMINAL_CPU_SPECS, ...silicon } } : deployment;
}

/** A measured setup as the simulation describes it. */
export interface SetupModel {
  deployment: Deployment;
  settings: EngineSettings;
  /** The cells that can be simulated. */
  cells: Cell[];
  /** The KV cache usage that the cells imply: a lower bound on the capacity. */
  minKvCapacityBytes: number;
}

/** Returns undefined if no cell can be simulated, or if the catalog lacks a value that the simulation needs. */
export function resolveSetupModel(
  setup: LaunchFields & Pick<Setup, "offload" | "speculative">,
  cells: readonly Cell[],
  catalog: Catalog,
): SetupModel | undefined {
  const launched = resolveLaunchedDeployment(setup, catalog);
  const simulatedCells = launched ? cells.filter((cell) => canSimulateCell(setup, launched.deployment, cell)) : [];
  if (!launched || simulatedCells.length === 0) return undefined;
  const deployment = applyNominalCpuSpecs(launched.deployment);
  const engine = createPriorEngine(deployment, launched.settings);
  if (!engine) return undefined;
  const impliedKvBytes = cells.map(({ batch, prompt, output, ttft_ms, tpot_ms }) => {
    const decodeMs = (tpot_ms ?? 0) * output;
    // The mean number of decoding requests, rounded up, is a lower bound on their peak number.
    const decodingCount = Math.max(1, Math.ceil((batch * decodeMs) / (decodeMs + (ttft_ms ?? 0))));
    return decodingCount * computeSequenceBytes(deployment, prompt + engine.config.reservedOutputFraction * output);
  });
  return {
    deployment,
    settings: launched.settings,
    cells: simulatedCells,
    minKvCapacityBytes: extent(impliedKvBytes)[1],
  };
}

export function createSetupEngine(
  { deployment, settings, minKvCapacityBytes }: Omit<SetupModel, "cells">,
  factors: CorrectionFactors,
): EngineModel | undefined {
  const engine = createPriorEngine(deployment, settings, factors);
  return engine && { ...engine, kvCapacityBytes: Math.max(engine.kvCapacityBytes, minKvCapacityBytes) };
}
