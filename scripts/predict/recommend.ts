// Lists the models that one machine runs for one user, each at the best precision that fits.

import { least } from "d3-array";
import { compact } from "es-toolkit";
import { getMinBytesPerValue } from "#catalog/precision.js";
import { normalizeServerName } from "#dataset/normalize-names.js";
import { hasBothTimings } from "#dataset/serving/cells.js";
import type { Cell } from "#dataset/serving/types.js";
import type { Deployment } from "#perf-model/deployment.js";
import { DEFAULT_RAM_BANDWIDTH_GBS, getMaker } from "#perf-model/deployment.js";
import { computeMaxContextTokens } from "#perf-model/memory.js";
import type { Model, Silicon } from "#schema/generated-types.js";
import { sortedBy } from "#util/collections.js";
import { assertUsage } from "#util/errors.js";
import { quote, quoteShellWord } from "#util/format.js";
import type { Interval } from "#util/statistics.js";
import { roundToSixDigits } from "#util/statistics.js";
import { formatCliFlags, getDeploymentFlags } from "./command-lines.js";
import type { PredictionDataset } from "./dataset.js";
import type { DeploymentOptions, ResolvedDeploymentOptions } from "./deployment-options.js";
import {
  createDeployment,
  resolveDeploymentOptions,
  resolveQueriedSilicon,
  selectMemorySize,
} from "./deployment-options.js";
import { createDeploymentPredictor } from "./deployment-setups.js";
import { COMMON_GGUF_QUANTS, formatLaunchCommand } from "./launch-command.js";
import { findSmallestOffload } from "./offload.js";
import type { LatencyPrediction } from "./prediction.js";
import { listMeasuredPredictions } from "./prediction.js";
import { computeUserSpeed, REFERENCE_WORKLOAD } from "./rankings.js";

export interface RecommendQuery
  extends Pick<DeploymentOptions, "memoryGb" | "ramGb" | "ramBandwidth" | "kvCache" | "microBatch"> {
  silicon: string;
  /** The number of such cards in the machine. */
  devices?: number | undefined;
  /** The cores of a CPU that the catalog does not describe. */
  cpuCores?: number | undefined;
  /** The context length in tokens that each model must have memory for. */
  context?: number | undefined;
  /** One of `LOCAL_SERVERS`. */
  server?: string | undefined;
  /** If true, every model of the catalog is considered, and not only `CURRENT_MODELS`. */
  all?: boolean | undefined;
}

export interface Recommendation extends Pick<LatencyPrediction, "tag" | "setup" | "cautions" | "extrapolated"> {
  model: string;
  weights: string;
  server: string;
  /** The layers whose experts, and the whole layers, that are in host memory; null if there are none. */
  n_cpu_moe: number | null;
  cpu_layers: number | null;
  /** The longest context that fits without changing the above. */
  max_context_tokens: number;
  user_tokens_per_second: number;
  user_tokens_per_second_interval: Interval | null;
  ttft_ms: number;
  /** The most similar measurement of this model on this card, if there is one. */
  nearest: { setup: string; weights: string; n_cpu_moe: number | null; user_tokens_per_second: number } | null;
  launch: string;
  measure: string;
}

export interface Recommendations {
  /** The machine, with the defaults filled in. */
  machine: { silicon: string; devices: number; memory_gb: number; ram_gb: number; ram_bandwidth_gbs: number };
  context_tokens: number;
  /** Those that reach `COMFORTABLE_SPEED` come first, the largest first. The others follow by speed. */
  models: Recommendation[];
}

/** The latest release of each family that people run at home, in the maintainers' opinion. */
export const CURRENT_MODELS =
  "qwen4-35b-a3b qwen3.8-27b qwen3.8-flash-next qwen3.6-35b-a3b qwen3.5-122b-a10b qwen3.5-9b qwen3.5-4b qwen3.5-2b qwen3-coder-next gemma4-31b gemma4-26b-a4b gemma4-12b gemma4-e4b gemma4-e2b gpt-oss-120b gpt-oss-20b glm-4.7-flash glm-5.3-flash muse-glimmer-30b nemotron-3.5-lightning-30b-a3b nemotron-3-super-120b-a12b mistral-small-4-119b devstral-small-2-24b granite-4.2-8b lfm2.5-8b-a1b minimax-m2.7 deepseek-v4-flash".split(
    " ",
  );
export const LOCAL_SERVERS = ["llama.cpp", "ollama", "mlx-lm"];
/** Tokens per second. It is about four times as fast as people read, which leaves time for a model's reasoning. */
export const COMFORTABLE_SPEED = 20;
export const DEFAULT_CONTEXT_TOKENS = 8192;
const DEFAULT_RAM_GB = 32;
/** The peak per core with which the simulation gives llama.cpp's usual prefill speed on a CPU with AVX2. */
const CPU_TFLOPS_PER_CORE = 0.4;
const DEFAULT_CPU_CORES = 8;

/** Returns the card with one memory size: the queried one, or else its smallest. A CPU gets the host's memory. */
function resolveMachineSilicon(
  query: RecommendQuery,
  { ramGb, ramBandwidth }: ResolvedDeploymentOptions,
  dataset: PredictionDataset,
): Silicon {
  const silicon = resolveQueriedSilicon(query.silicon, query.memoryGb, dataset.catalog);
  if (silicon.type === "cpu" && !silicon.bandwidth_gbs) {
    const tflops = { f16: CPU_TFLOPS_PER_CORE * (query.cpuCores ?? DEFAULT_CPU_CORES) };
    return {
      ...silicon,
      tflops,
      memory_gb: ramGb ?? DEFAULT_RAM_GB,
      bandwidth_gbs: ramBandwidth ?? DEFAULT_RAM_BANDWIDTH_GBS,
      unified_memory: true,
    };
  }
  // The memory of such a chip is the host's.
  const sizeGb =
    query.memoryGb ??
    (silicon.unified_memory ? ramGb : undefined) ??
    (silicon.memory_sizes_gb && Math.min(...silicon.memory_sizes_gb));
  return selectMemorySize(silicon, sizeGb);
}

/** Lists the precisions in which `server` commonly runs `model`, the widest first. None is wider than its checkpoint. */
function listPrecisions({ ships = "bf16", ollama_tags }: Model, server: string): string[] {
  if (server === "ollama") return ollama_tags ? [ships === "fp4" ? ships : "Q4_K_M"] : [];
  if (ships === "fp4" || getMinBytesPerValue(ships) < 0.5) return [ships];
  const precisions = server === "mlx-lm" ? ["int8", "int6", "int4"] : COMMON_GGUF_QUANTS;
  return precisions.filter((precision) => getMinBytesPerValue(precision) <= getMinBytesPerValue(ships));
}

const hasSingleUserTpot = ({ batch, rate, tpot_ms }: Cell): boolean => batch === 1 && !rate && Boolean(tpot_ms);

function findNearestMeasurement(dataset: PredictionDataset, deployment: Deployment): Recommendation["nearest"] {
  const { silicon, model, devices, weightBytes, offload } = deployment;
  const candidates = dataset.setups.filter(
    ({ calibration, cells }) =>
      calibration.silicon === silicon.key &&
      calibration.model === model.key &&
      calibration.devices === devices &&
      calibration.offload === (offload !== undefined) &&
      !calibration.speculative &&
      silicon.type !== "cpu" &&
      cells.some(hasSingleUserTpot),
  );
  const snapshot = least(
    candidates,
    ({ calibration: { weights, n_cpu_moe } }) =>
      Math.abs(getMinBytesPerValue(weights) - weightBytes) +
      0.02 * Number(weights !== deployment.weights) +
      0.01 * Math.abs((n_cpu_moe ?? 0) - (offload?.cpuMoeLayers ?? 0)),
  );
  if (!snapshot) return null;
  const { setup, weights, n_cpu_moe } = snapshot.calibration;
  const cell = least(snapshot.cells.filter(hasSingleUserTpot), ({ prompt }) =>
    Math.abs(prompt - REFERENCE_WORKLOAD.prompt),
  )!;
  return { setup, weights, n_cpu_moe, user_tokens_per_second: roundToSixDigits(computeUserSpeed(cell.tpot_ms!)) };
}

function formatLocalLaunchCommand(deployment: Deployment, contextTokens: number): string {
  const { server, model } = deployment;
  // Ollama's server usually runs already.
  if (server === "ollama") return `ollama run ${quoteShellWord(model.ollama_tags![0]!)}`;
  return formatLaunchCommand(deployment, { tokenBudget: 2048, maxSequences: 1, contextTokens })!;
}

function createRecommendation(
  dataset: PredictionDataset,
  deployment: Deployment,
  contextTokens: number,
): Recommendation | undefined {
  const predictor = createDeploymentPredictor(dataset, deployment);
  if (!predictor) return undefined;
  const { model, weights, server, offload, silicon, kvBytes } = deployment;
  // An offloaded cell describes its own host, and a CPU's its own processor.
  const measuredPredictions = predictor.setupCells
    .filter(
      ({ isTrusted, setup: { calibration } }) =>
        isTrusted && calibration.silicon === silicon.key && !calibration.offload,
    )
    .flatMap(({ setup }) =>
      offload || silicon.type === "cpu" || kvBytes < 2
        ? []
        : listMeasuredPredictions(setup, REFERENCE_WORKLOAD).filter(hasBothTimings),
    );
  const predicted = predictor.predict({ ...REFERENCE_WORKLOAD, load: "closed_loop", spread: 0 });
  const prediction = least(measuredPredictions, ({ tpot_ms }) => Math.abs(tpot_ms - predicted.tpot_ms!)) ?? predicted;
  const toSpeed = (tpotMs: number): number => roundToSixDigits(computeUserSpeed(tpotMs));
  const { kvCache, nCpuMoe, cpuLayers, server: serverFlag } = getDeploymentFlags(deployment);
  return {
    model: model.key,
    weights,
    server,
    n_cpu_moe: offload?.cpuMoeLayers || null,
    cpu_layers: offload?.cpuLayers || null,
    max_context_tokens: computeMaxContextTokens(deployment),
    user_tokens_per_second: toSpeed(prediction.tpot_ms!),
    user_tokens_per_second_interval:
      prediction.tpot_interval_ms && (prediction.tpot_interval_ms.toReversed().map(toSpeed) as Interval),
    ttft_ms: prediction.ttft_ms!,
    tag: prediction.tag,
    setup: prediction.setup,
    cautions: prediction.cautions,
    extrapolated: prediction.extrapolated,
    nearest: findNearestMeasurement(dataset, deployment),
    launch: formatLocalLaunchCommand(deployment, contextTokens),
    measure: `tracebank measure${formatCliFlags({ server: serverFlag, kvCache, nCpuMoe, cpuLayers })}`,
  };
}

/** Lists the models that run on the machine of `query`. `dataset` needs only the setups of that card's chip. */
export function recommend(dataset: PredictionDataset, query: RecommendQuery): Recommendations {
  const { catalog } = dataset;
  const { context = DEFAULT_CONTEXT_TOKENS, devices = 1 } = query;
  const options = resolveDeploymentOptions(query);
  const silicon = resolveMachineSilicon(query, options, dataset);
  const server = normalizeServerName(query.server ?? "llama.cpp");
  assertUsage(
    Number.isInteger(context) && context >= 1024 && context <= 1e8,
    `--context must be an integer of 1024 or more tokens; got ${quote(context)}.`,
  );
  assertUsage(
    Number.isInteger(devices) && devices >= 1 && devices <= 16,
    `--devices must be an integer from 1 to 16; got ${quote(devices)}.`,
  );
  assertUsage(
    LOCAL_SERVERS.includes(server),
    `--server must be one of ${LOCAL_SERVERS.join(", ")}; got ${quote(query.server)}.`,
  );
  assertUsage(
    server !== "mlx-lm" || (getMaker(silicon) === "apple" && !options.kvCache),
    "--server mlx-lm needs an Apple chip, and takes no --kv-cache.",
  );
  assertUsage(
    devices === 1 || !(silicon.unified_memory || silicon.link === "none"),
    `A machine holds only one ${silicon.key}; got --devices ${devices}.`,
  );
  assertUsage(
    silicon.memory_gb && silicon.bandwidth_gbs && silicon.tflops?.f16,
    `The catalog lacks the memory, bandwidth or 16-bit peak of ${silicon.key}. See \`tracebank catalog silicon --help\`.`,
  );
  const ramGb = silicon.unified_memory ? silicon.memory_gb : (options.ramGb ?? DEFAULT_RAM_GB);

  const selectDeployment = (model: Model): Deployment | undefined => {
    if ((model.context_tokens ?? context) < context) return undefined;
    const candidates = compact(
      listPrecisions(model, server).map((weights) =>
        createDeployment(silicon, { model: model.key, weights, devices, server }, options, catalog),
      ),
    );
    const narrowest = candidates.at(-1);
    return (
      candidates.find((deployment) => computeMaxContextTokens(deployment) >= context) ??
      (narrowest && findSmallestOffload(narrowest, { contextTokens: context }, { ...options, ramGb }))
    );
  };
  const models = [...catalog.models.values()].filter(
    ({ key, shape }) => shape && (query.all || CURRENT_MODELS.includes(key)),
  );
  const rows = compact(models.map(selectDeployment)).flatMap((deployment) => {
    const row = createRecommendation(dataset, deployment, context);
    return row ? [{ row, parameterCount: deployment.parameters.total }] : [];
  });
  return {
    machine: {
      silicon: silicon.key,
      devices,
      memory_gb: silicon.memory_gb,
      ram_gb: ramGb,
      ram_bandwidth_gbs: options.ramBandwidth ?? DEFAULT_RAM_BANDWIDTH_GBS,
    },
    context_tokens: context,
    models: sortedBy(
      rows,
      ({ row }) => -Math.min(COMFORTABLE_SPEED, row.user_tokens_per_second),
      ({ parameterCount }) => -parameterCount,
      ({ row }) => CURRENT_MODELS.indexOf(row.model),
    ).map(({ row }) => row),
  };
}
