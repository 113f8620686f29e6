// Enumerates the servers, precisions and device counts with which an accelerator can run a model.

import { compact } from "es-toolkit";
import { getMinBytesPerValue, isGgufQuant } from "#catalog/precision.js";
import type { Catalog } from "#catalog/types.js";
import type { CellCoordinates } from "#dataset/serving/types.js";
import type { Deployment, ServerFamily } from "#perf-model/deployment.js";
import {
  canShardAttentionHeads,
  DEVICES_PER_NODE,
  getDefaultServer,
  getMaker,
  getServerFamily,
  hasFabric,
} from "#perf-model/deployment.js";
import { computeKvCapacityBytes, computeMaxCachedSequences, computeMaxContextTokens } from "#perf-model/memory.js";
import { DEFAULT_SPREAD } from "#perf-model/traffic.js";
import type { Silicon } from "#schema/generated-types.js";
import { sortedBy } from "#util/collections.js";
import { createDeployment } from "./deployment-options.js";
import { findSmallestOffload } from "./offload.js";
import type { ResolvedQuery } from "./query.js";

const DEVICE_COUNTS = [1, 2, 4, 8, 16];
/** An NVIDIA GPU without bf16 and below this f16 peak has no tensor cores, which vLLM needs. */
const MIN_TENSOR_CORE_TFLOPS = 30;
const GGUF_QUANTS = ["Q8_0", "Q4_K_M"];

/** Returns the precision of the model's released checkpoint, or bf16 if the catalog does not give one. */
export function getCheckpointPrecision(model: string, catalog: Catalog): string {
  return catalog.models.get(model)?.ships ?? "bf16";
}

/**
 * Lists the deployments of `model` on `silicon` whose weights fit in memory, with the widest precision first and then
 * the fewest devices. Multi-node deployments are listed only if none fits in one node and `silicon` has a fabric.
 */
export function listFeasibleDeployments(
  silicon: Silicon,
  query: Pick<ResolvedQuery, "model"> & Partial<ResolvedQuery>,
  catalog: Catalog,
): Deployment[] {
  const { model, weights, split, server = query.nCpuMoe || query.cpuLayers ? "llama.cpp" : undefined } = query;
  if (server && !isServerSupported(server, silicon)) return [];
  const checkpointPrecision = getCheckpointPrecision(model, catalog);
  const families = server
    ? [getServerFamily(silicon, { server, weights: checkpointPrecision })]
    : listServerFamilies(silicon, weights ?? checkpointPrecision);
  const candidates = families.flatMap((family) =>
    (weights ? [weights] : listCommonPrecisions(silicon, family, checkpointPrecision, server))
      .filter((precision) => family === "llama.cpp" || hasEngineKernels(silicon, precision, checkpointPrecision))
      .flatMap((precision) =>
        DEVICE_COUNTS.flatMap(
          (devices) =>
            createDeployment(
              silicon,
              { model, devices, weights: precision, server: server ?? getDefaultServer(family), split },
              query,
              catalog,
            ) ?? [],
        ),
      ),
  );
  const loadableDeployments = candidates.filter(
    (deployment) => silicon.memory_gb && !findDeploymentError(deployment) && computeKvCapacityBytes(deployment) > 0,
  );
  const singleNodeDeployments = loadableDeployments.filter(({ devices }) => devices <= DEVICES_PER_NODE);
  const isMultiNode = singleNodeDeployments.length === 0 && hasFabric(silicon);
  return sortedBy(isMultiNode ? loadableDeployments : singleNodeDeployments, ({ weightBytes }) => -weightBytes);
}

/** Returns the reason why the server cannot start `deployment`, whatever its memory. */
export function findDeploymentError(deployment: Deployment): string | undefined {
  const { server, silicon, devices, split, family, shape } = deployment;
  if (!isServerSupported(server, silicon)) return `${server} does not run on this chip.`;
  if (devices > getMaxDeviceCount(silicon))
    return silicon.network_gbits ? "At most two such machines are joined." : "A machine holds only one such chip.";
  if (devices > 1 && silicon.network_gbits && family === "llama.cpp") return "Two machines need vLLM or SGLang.";
  if (split === "expert" && (family === "llama.cpp" || devices === 1 || (shape?.moe?.experts ?? 1) % devices !== 0))
    return "A split by expert needs vLLM or SGLang, and two or more devices whose number divides that of the experts.";
  if (split === "tensor" && !canShardAttentionHeads(deployment))
    return `${devices} devices do not divide the attention heads, as tensor parallelism needs. A split by layer works with any number.`;
  return undefined;
}

/** Lists the deployments that keep a part of the model in host memory, at the narrowest common precision or at `query.weights`. */
export function listOffloadedDeployments(
  silicon: Silicon,
  query: ResolvedQuery,
  sequenceCount: number,
  catalog: Catalog,
): Deployment[] {
  const { model, server = "llama.cpp", nCpuMoe, cpuLayers, longest } = query;
  const checkpointPrecision = getCheckpointPrecision(model, catalog);
  const weights = query.weights ?? listCommonPrecisions(silicon, "llama.cpp", checkpointPrecision).at(-1)!;
  if (!isHomeSilicon(silicon) || nCpuMoe !== undefined || cpuLayers !== undefined) return [];
  const deployment = createDeployment(silicon, { model, weights, devices: 1, server }, query, catalog);
  const isServable = query.server !== undefined || !query.weights || isGgufQuant(weights) || weights === "fp4";
  if (!deployment || !isServable || computeMaxContextTokens(deployment) >= longest) return [];
  const contextTokens = longest * (1 + DEFAULT_SPREAD) + 256;
  return compact([findSmallestOffload(deployment, { sequenceCount, contextTokens }, query)]);
}

/** A prediction is for the largest of a chip's memory sizes. Returns a note if `workload` needs more than the smallest. */
export function describeMemorySize(deployment: Deployment, workload: CellCoordinates): string | undefined {
  const { silicon } = deployment;
  const sizesGb = sortedBy(silicon.memory_sizes_gb ?? [], (size) => size);
  const fitsIn = (memory_gb: number): boolean => {
    const resized = { ...deployment, silicon: { ...silicon, memory_gb } };
    return (
      computeMaxCachedSequences(resized, workload.prompt + workload.output, {
        kvCapacityBytes: computeKvCapacityBytes(resized),
      }) >= workload.batch
    );
  };
  const requiredGb = sizesGb.find(fitsIn) ?? sizesGb.at(-1);
  return requiredGb === sizesGb[0] ? undefined : `It needs the chip with ${requiredGb} GB.`;
}

/** A model cannot be split over several unified-memory chips, CPUs or devices with no link, unless a network joins two. */
export function getMaxDeviceCount({ unified_memory, type, link, network_gbits }: Silicon): number {
  if (network_gbits) return 2;
  return unified_memory || type === "cpu" || link === "none" ? 1 : Number.POSITIVE_INFINITY;
}

/** The servers that `plan` accepts even if the corpus has no measurement of them. */
export const COMMON_SERVERS = ["vllm", "sglang", "tensorrt-llm", "tgi", "lmdeploy", "llama.cpp", "ollama", "mlx-lm"];

export function isServerSupported(server: string, silicon: Silicon): boolean {
  const vendor = getMaker(silicon);
  if (server === "tensorrt-llm") return vendor === "nvidia";
  if (server.includes("mlx")) return vendor === "apple";
  return vendor !== "apple" || getServerFamily(silicon, { server, weights: "" }) === "llama.cpp";
}

/** False for an accelerator with no `product_line`, which is treated as datacentre hardware. */
export const isHomeSilicon = ({ product_line }: Silicon): boolean =>
  product_line !== undefined && product_line !== "datacentre";

/** Returns the server families that are commonly run on `silicon`. "engines" is vLLM, SGLang and similar servers. */
function listServerFamilies(silicon: Silicon, weights: string): ServerFamily[] {
  if (isGgufQuant(weights)) return ["llama.cpp"];
  if (getMaker(silicon) === "nvidia" && silicon.bf16 === false && (silicon.tflops?.f16 ?? 0) < MIN_TENSOR_CORE_TFLOPS)
    return ["llama.cpp"];
  // GPUs without bf16 are too old for the engines' quantised kernels, so llama.cpp is listed as well.
  if (!isHomeSilicon(silicon)) return silicon.bf16 === false ? ["engines", "llama.cpp"] : ["engines"];
  return getMaker(silicon) === "nvidia" && silicon.bf16 !== false ? ["engines", "llama.cpp"] : ["llama.cpp"];
}

/** Returns `checkpointPrecision` or its equivalent in `family`, followed by the common narrower quantisations. */
function listCommonPrecisions(
  silicon: Silicon,
  family: ServerFamily,
  checkpointPrecision: string,
  server = "",
): string[] {
  const filterNarrower = (precisions: string[]): string[] =>
    precisions.filter((precision) => getMinBytesPerValue(precision) < getMinBytesPerValue(checkpointPrecision));
  if (family === "engines")
    return [
      checkpointPrecision === "bf16" && silicon.bf16 === false ? "f16" : checkpointPrecision,
      ...filterNarrower(["fp8", isHomeSilicon(silicon) && !silicon.tflops?.fp4 ? "int4" : "fp4"]),
    ];
  if (server.includes("mlx"))
    return [checkpointPrecision === "fp8" ? "int8" : checkpointPrecision, ...filterNarrower(["int8", "int4"])];
  // GGUF has no 8-bit floats, and uses its own quantisation types for integers.
  const ggufPrecision =
    { bf16: "f16", fp8: "Q8_0", int8: "Q8_0", int4: "Q4_K_M" }[checkpointPrecision] ?? checkpointPrecision;
  return [ggufPrecision, ...filterNarrower(GGUF_QUANTS)];
}

/** True if the "engines" family can run `weights` on `silicon`. */
function hasEngineKernels(silicon: Silicon, weights: string, checkpointPrecision: string): boolean {
  // From Ampere on, NVIDIA GPUs have weight-only kernels that dequantise precisions without native arithmetic.
  const canDequantise = getMaker(silicon) === "nvidia" && silicon.bf16 !== false;
  if (weights === "bf16") return silicon.bf16 !== false;
  if (weights === "fp8" || weights === "int8") return canDequantise || silicon.tflops?.[weights] !== undefined;
  return (
    weights !== "fp4" ||
    silicon.tflops?.fp4 !== undefined ||
    (checkpointPrecision === "fp4" && (canDequantise || silicon.tflops?.fp8 !== undefined))
  );
}
