// Finds coverage gaps: for each accelerator, the missing measurements that would be the most informative.

import { least } from "d3-array";
import { uniq } from "es-toolkit";
import { hasSufficientOverlap } from "#aggregate/agreement.js";
import { getMinBytesPerValue, normalizePrecision } from "#catalog/precision.js";
import type { Catalog } from "#catalog/types.js";
import { getQuantizedKvCache } from "#dataset/serving/setup-keys.js";
import type { Setup } from "#dataset/serving/types.js";
import type { Deployment } from "#perf-model/deployment.js";
import { resolveDeployment } from "#perf-model/deployment.js";
import { computeKvCapacityBytes, computeMaxContextTokens } from "#perf-model/memory.js";
import type { Silicon } from "#schema/generated-types.js";
import { sortedBy } from "#util/collections.js";
import { plural } from "#util/format.js";
import { formatMeasureCommand } from "./command-lines.js";
import type { SetupSnapshot } from "./dataset.js";
import { getCheckpointPrecision, listFeasibleDeployments } from "./deployments.js";

export interface CoverageGap {
  silicon: string;
  /** The accelerator's first setup; its first above batch 1; a repeat of a stored setup; a popular model that it lacks. */
  kind: "first" | "load" | "reproduce" | "model";
  model: string;
  weights: string;
  server: string;
  /** The id of the setup to repeat; null unless `kind` is "reproduce". */
  setup: string | null;
  /** The number of models whose predictions on this accelerator the measurement would improve. */
  narrows: number;
  why: string;
  command: string;
}

/** The accelerators most often rented or owned, in the maintainers' opinion, with the highest priority first. */
export const POPULAR_ACCELERATORS = [
  "rtx-4090",
  "h100-sxm",
  "rtx-3090",
  "rtx-5090",
  "rtx-3060",
  "a100-80g",
  "l4",
  "l40s",
  "h200-sxm",
  "mi300x",
  "b200",
];
/** Listed as popular after the models that the corpus shows to be popular. */
const DEFAULT_POPULAR_MODELS = [
  "llama3-8b",
  "qwen3-8b",
  "qwen3-30b-a3b",
  "gpt-oss-20b",
  "qwen3-32b",
  "qwen3-4b",
  "qwen3-1.7b",
];
const MAX_POPULAR_MODELS = 12;
const MAX_GAPS_PER_KIND = 3;
/** The KV cache capacity that `measure --quick` needs. */
const QUICK_GRID_KV_TOKENS = 4 * 2112;

/**
 * Returns the keys of the models with at least 3 contributors, sorted by contributor count and then by accelerator
 * count, followed by `DEFAULT_POPULAR_MODELS`.
 */
export function listPopularModels(setups: readonly SetupSnapshot[], catalog: Catalog): string[] {
  const modelCounts = [...Map.groupBy(setups, ({ calibration }) => calibration.model)].map(([model, group]) => ({
    model,
    contributorCount: uniq(group.flatMap(({ calibration }) => calibration.contributors)).length,
    acceleratorCount: uniq(group.map(({ calibration }) => calibration.silicon)).length,
  }));
  const measuredModels = sortedBy(
    modelCounts.filter(({ contributorCount }) => contributorCount > 2),
    ({ contributorCount }) => -contributorCount,
    ({ acceleratorCount }) => -acceleratorCount,
    ({ model }) => model,
  ).map(({ model }) => model);
  return uniq([...measuredModels, ...DEFAULT_POPULAR_MODELS]).filter((model) => catalog.models.has(model));
}

/**
 * Returns the typical deployment of `model` on one device: the narrowest under llama.cpp, or else the widest under
 * another server. Returns undefined if none leaves enough KV cache for `measure --quick`.
 */
function findSingleDeviceDeployment(silicon: Silicon, model: string, catalog: Catalog): Deployment | undefined {
  const candidates = listFeasibleDeployments(silicon, { model }, catalog).filter(
    (deployment) =>
      deployment.devices === 1 &&
      computeMaxContextTokens(deployment) >=
        Math.min(QUICK_GRID_KV_TOKENS, deployment.model.context_tokens ?? QUICK_GRID_KV_TOKENS),
  );
  return candidates.findLast(({ family }) => family === "llama.cpp") ?? candidates[0];
}

/** Returns the typical single-device deployment, or else the one with the fewest devices, or undefined if none fits. */
export function findSmallestDeployment(silicon: Silicon, model: string, catalog: Catalog): Deployment | undefined {
  return (
    findSingleDeviceDeployment(silicon, model, catalog) ??
    least(listFeasibleDeployments(silicon, { model }, catalog), ({ devices }) => devices)
  );
}

/** True if the weights fit on one device at Q4_K_M, or at the checkpoint's precision if that is 4 bits or fewer. */
export function canFitOnOneDevice(silicon: Silicon, model: string, catalog: Catalog): boolean {
  const checkpointPrecision = getCheckpointPrecision(model, catalog);
  const weights = getMinBytesPerValue(checkpointPrecision) <= 0.5 ? checkpointPrecision : "Q4_K_M";
  const deployment = resolveDeployment(
    { silicon: silicon.key, model, devices: 1, weights, kv_cache: null, server: "llama.cpp" },
    catalog,
  );
  return deployment !== undefined && computeKvCapacityBytes(deployment) > 0;
}

export function formatQuickMeasureCommand({ silicon, model, weights, devices, server }: Deployment): string {
  const flags = { silicon: silicon.key, model: model.key, weights, devices: devices > 1 ? devices : undefined };
  return `${formatMeasureCommand(server, flags)} --quick --out run.jsonl`;
}

/** Returns the gaps of one accelerator, with the most informative first. `setups` must all be on `silicon`. */
export function listAcceleratorGaps(
  silicon: Silicon,
  setups: readonly SetupSnapshot[],
  popularModelKeys: readonly string[],
  catalog: Catalog,
): CoverageGap[] {
  if (silicon.variants || silicon.type === "cpu") return [];
  const representativeSetups = setups.filter(({ calibration }) => !calibration.offload && !calibration.random_weights);
  const candidateModels = popularModelKeys
    .slice(0, MAX_POPULAR_MODELS)
    .concat(DEFAULT_POPULAR_MODELS.filter((model) => catalog.models.has(model)));
  const deployments = uniq(candidateModels).flatMap(
    (model) => findSingleDeviceDeployment(silicon, model, catalog) ?? [],
  );
  const createNewSetupGap = (
    kind: CoverageGap["kind"],
    deployment: Deployment,
    narrows: number,
    why: string,
  ): CoverageGap => ({
    silicon: silicon.key,
    kind,
    model: deployment.model.key,
    weights: deployment.weights,
    server: deployment.server,
    setup: null,
    narrows,
    why,
    command: formatQuickMeasureCommand(deployment),
  });

  // The first measurement above batch 1 calibrates the predictions for every model that fits on the accelerator.
  const hasBatchedCell = representativeSetups.some(({ cells }) => cells.some(({ batch }) => batch > 1));
  const baselineDeployments = hasBatchedCell ? [] : deployments.slice(0, 1);
  const baselineGaps = baselineDeployments.map((deployment) => {
    const fittingModelCount = [...catalog.models.keys()].filter((model) =>
      canFitOnOneDevice(silicon, model, catalog),
    ).length;
    if (representativeSetups.length === 0)
      return createNewSetupGap(
        "first",
        deployment,
        fittingModelCount,
        "Nobody has measured this card with real weights and no offload, and one run would calibrate every prediction for it.",
      );
    return createNewSetupGap(
      "load",
      deployment,
      fittingModelCount,
      "This card has been measured for one user only, so nothing checks its predictions for several.",
    );
  });

  const reproductionGaps = sortedBy(
    representativeSetups.filter(canBeReproduced),
    ({ cells }) => -cells.length,
    ({ calibration }) => calibration.setup,
  )
    .slice(0, MAX_GAPS_PER_KIND)
    .map(
      ({ calibration, calibration: { setup, model, weights, server }, cells }): CoverageGap => ({
        silicon: silicon.key,
        kind: "reproduce",
        model,
        weights,
        server,
        setup,
        narrows: 1,
        why: `No second contributor has confirmed its ${cells.length} cells. It needs ${describeReproductionRequirements(calibration)}.`,
        command: formatMeasureCommand(server, { repeat: setup, out: "run.jsonl" }),
      }),
    );

  const modelGaps = deployments
    .filter(({ model }) => !representativeSetups.some(({ calibration }) => calibration.model === model.key))
    .filter((deployment) => !baselineDeployments.includes(deployment))
    .slice(0, MAX_GAPS_PER_KIND)
    .map((deployment) =>
      createNewSetupGap(
        "model",
        deployment,
        1,
        "It is a popular model, so this card could then be ranked beside others.",
      ),
    );
  return [...baselineGaps, ...reproductionGaps, ...modelGaps];
}

/** True if another contributor's run of `tracebank measure` could change the setup's status to "reproduced". */
export function canBeReproduced({ calibration, cells }: SetupSnapshot): boolean {
  // If the TTFT statistic (mean, median or tail) is unknown, only the cells of a single request are comparable.
  const comparableCells = cells.filter(
    ({ batch, rate }) => calibration.ttft_statistic !== "unknown" || (batch === 1 && !rate),
  );
  return (
    calibration.status !== "reproduced" &&
    calibration.clock === "client" &&
    calibration.server_version !== "unknown" &&
    normalizePrecision(calibration.weights) !== undefined &&
    calibration.arrivals === null &&
    !calibration.speculative &&
    !calibration.private &&
    hasSufficientOverlap(comparableCells.length, cells.length)
  );
}

/** Describes the server version, device count and precisions that a run must match to reproduce the setup. */
export function describeReproductionRequirements({
  server,
  server_version,
  weights,
  kv_cache,
  devices,
}: SetupSnapshot["calibration"]): string {
  const kvCacheClause = getQuantizedKvCache(kv_cache) ? ` and a KV cache in ${kv_cache}` : "";
  return `${server} ${server_version} on ${plural(devices, "card")}, with weights in ${weights}${kvCacheClause}`;
}

/** Says what a run of `setup` would add to the corpus. `cardSetups` are the public setups on its accelerator. */
export function describeContribution(
  { silicon, model, weights, server }: Pick<Setup, "silicon" | "model" | "weights" | "server">,
  cardSetups: readonly SetupSnapshot[],
): string {
  const modelSetups = cardSetups.filter(({ calibration }) => calibration.model === model);
  const similarSetups = modelSetups.filter(
    ({ calibration }) => calibration.weights === weights && calibration.server === server,
  );
  if (cardSetups.length === 0)
    return `It would be the first measurement of ${silicon}, and would correct every prediction for it.`;
  if (modelSetups.length === 0) return `It would be the first measurement of ${model} on ${silicon}.`;
  if (similarSetups.length === 0)
    return `It would be the first measurement of ${model} in ${weights} under ${server} on ${silicon}.`;
  const contributorCount = uniq(similarSetups.flatMap(({ calibration }) => calibration.contributors)).length;
  return `So far ${plural(Math.max(1, contributorCount), "contributor")} measured ${model} in ${weights} on ${silicon}. It would be an independent check.`;
}

/** Returns the gaps of every accelerator, sorted by silicon key and then with the most informative first. */
export function listCoverageGaps(setups: readonly SetupSnapshot[], catalog: Catalog): CoverageGap[] {
  const popularModelKeys = listPopularModels(setups, catalog);
  const setupsBySilicon = Map.groupBy(setups, ({ calibration }) => calibration.silicon);
  return sortedBy(catalog.silicon.values(), ({ key }) => key).flatMap((silicon) =>
    listAcceleratorGaps(silicon, setupsBySilicon.get(silicon.key) ?? [], popularModelKeys, catalog),
  );
}
