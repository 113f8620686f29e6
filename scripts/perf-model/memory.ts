// The size of the weights and the capacity of the KV cache. No other module computes them.

import { isGgufQuant } from "#catalog/precision.js";
import type { CellCoordinates } from "#dataset/serving/types.js";
import type { ModelShape, Silicon } from "#schema/generated-types.js";
import { findFirstInteger } from "#util/collections.js";
import type { Deployment } from "./deployment.js";
import {
  countAttentionRanks,
  DEFAULT_MICRO_BATCH_TOKENS,
  DEVICES_PER_NODE,
  getHostFractions,
  getMaker,
} from "./deployment.js";
import { computeRecurrentStateBytes } from "./flops.js";
import { getSglangTokenBudget } from "./scheduler-config.js";

/** The context length assumed for a model whose catalog entry has none. */
const MAX_CONTEXT_TOKENS = 2 ** 24;

type BytesPerWeight = Record<"experts" | "layers" | "embeddings", number>;

/**
 * Returns the bits per weight that a GGUF quantisation adds for its scales and for tensors kept at a higher precision.
 */
function getGgufExtraBits(quantisation: string): number {
  if (/^Q2_K|^IQ[12]_M/.test(quantisation)) return 1;
  if (/^IQ|^Q3_K_S/.test(quantisation)) return 0.45;
  return /_K_(?:M|X?L)$|_1$/.test(quantisation) ? 0.9 : 0.6;
}

const toUniformBytes = (bytes: number): BytesPerWeight => ({ experts: bytes, layers: bytes, embeddings: bytes });

/** Returns the typical bytes per weight, with scales, in the routed experts, the other layers and the embeddings. */
export function getTypicalBytesPerWeight({
  weights,
  weightBytes,
  family,
  model,
  parameters,
}: Deployment): BytesPerWeight {
  // An "N-bit" precision was derived from a file's size, so it already includes the scales.
  if (weightBytes >= 2 || weights.endsWith("-bit")) return toUniformBytes(weightBytes);
  if (isGgufQuant(weights)) return toUniformBytes(weightBytes + getGgufExtraBits(weights) / 8);
  const isReleasePrecision = weights === model.ships;
  // Formats below 8 bits add one scale byte per block of weights.
  const blockSize = weights === "fp4" && !isReleasePrecision ? 16 : 32;
  const quantisedBytes = weightBytes + (weightBytes >= 1 ? 0 : 1 / blockSize);
  // Checkpoints in 4-bit floats usually quantise only the experts.
  const quantisesOnlyExperts = parameters.routed > 0 && (weights === "fp4" || (isReleasePrecision && weightBytes < 1));
  if (family === "llama.cpp") {
    if (quantisesOnlyExperts) return { ...toUniformBytes(17 / 16), experts: quantisedBytes };
    return toUniformBytes(weightBytes + 1 / 16);
  }
  const baseBytes = model.ships === "fp8" ? 1 : 2;
  return { experts: quantisedBytes, layers: quantisesOnlyExperts ? baseBytes : quantisedBytes, embeddings: 2 };
}

const countEmbeddingParameters = ({ vocab, hidden, tied }: ModelShape): number => vocab * hidden * (tied ? 1 : 2);

/** Returns a lower bound on the weights in device memory, for validating a run. Lookup tables may be elsewhere. */
export function computeMinWeightBytes({ parameters, shape, weightBytes }: Deployment): number {
  return (parameters.total - (shape?.lookup_parameters ?? 0)) * weightBytes;
}

/** Returns the typical size of a checkpoint at this precision, for predictions. */
export function computeTypicalWeightBytes(deployment: Deployment): number {
  const { parameters, shape } = deployment;
  const { total, routed } = parameters;
  const bytes = getTypicalBytesPerWeight(deployment);
  const embeddings = shape ? countEmbeddingParameters(shape) : 0;
  return routed * bytes.experts + embeddings * bytes.embeddings + (total - routed - embeddings) * bytes.layers;
}

/** Returns the bytes of the routed experts and of the other layers that offload keeps in host memory. */
export function computeHostWeightBytes(deployment: Deployment): number {
  const { parameters, shape, offload } = deployment;
  if (!offload || !shape) return 0;
  const fractions = getHostFractions(deployment);
  const bytes = getTypicalBytesPerWeight(deployment);
  const layerParameters =
    parameters.total - parameters.routed - countEmbeddingParameters(shape) - (shape.lookup_parameters ?? 0);
  return fractions.experts * parameters.routed * bytes.experts + fractions.layers * layerParameters * bytes.layers;
}

/**
 * Returns the weights in device memory, summed over the devices. On a discrete card, llama.cpp keeps lookup tables and
 * the input embedding on the host. Data-parallel ranks each hold all but the routed experts. A drafter is one more layer.
 */
export function computeDeviceWeightBytes(deployment: Deployment): number {
  const { shape, family, silicon, parameters, draftTokens } = deployment;
  const bytes = getTypicalBytesPerWeight(deployment);
  const totalBytes = computeTypicalWeightBytes(deployment);
  if (!shape) return totalBytes;
  const hasHostTables = family === "llama.cpp" && !silicon.unified_memory && silicon.type !== "cpu";
  const tableBytes =
    (shape.lookup_parameters ?? 0) * bytes.layers + (shape.tied ? 0 : shape.vocab * shape.hidden * bytes.embeddings);
  const replicatedBytes = (countAttentionRanks(deployment) - 1) * (totalBytes - parameters.routed * bytes.experts);
  const drafterBytes = draftTokens > 0 ? totalBytes / shape.layers : 0;
  return (
    totalBytes + replicatedBytes + drafterBytes - (hasHostTables ? tableBytes : 0) - computeHostWeightBytes(deployment)
  );
}

/**
 * Returns the memory of all devices, or undefined if the catalog lacks it. `memory_gb` is read as GiB, because a card
 * that is sold as 80 GB has 80 GiB.
 */
export function getTotalMemoryBytes({ silicon, devices }: Deployment): number | undefined {
  return silicon.memory_gb === undefined ? undefined : silicon.memory_gb * 2 ** 30 * devices;
}

/** Returns the bytes of one KV cache value. llama.cpp's quantised types add a 16-bit scale to each block of 32. */
export const getKvValueBytes = ({ kvCache, kvBytes }: Deployment): number =>
  kvBytes + (kvCache && isGgufQuant(kvCache) ? 1 / 16 : 0);

/** Returns the KV cache size of one sequence of `tokenCount` tokens, including its replicas on other devices. */
export function computeKvCacheBytes(deployment: Deployment, tokenCount: number): number {
  let valueCount = 0;
  for (const { layers, maxCachedTokens, kvValuesPerToken } of deployment.attention)
    valueCount += layers * Math.min(tokenCount, maxCachedTokens) * kvValuesPerToken;
  return valueCount * getKvValueBytes(deployment) * getKvReplicaCount(deployment);
}

/** Returns the KV cache size of one running sequence, plus the state of its recurrent layers. */
export const computeSequenceBytes = (deployment: Deployment, tokenCount: number): number =>
  computeKvCacheBytes(deployment, tokenCount) + computeRecurrentStateBytes(deployment);

/** Returns the GiB that a driver reports. Error correction takes a part of GDDR memory, and the system a part of a GB10's. */
function getReportedDeviceGib(silicon: Silicon): number {
  const { memory_gb = Number.POSITIVE_INFINITY, product_line, bandwidth_gbs = 0, unified_memory } = silicon;
  const hasEccGddr = product_line === "datacentre" && bandwidth_gbs < 900;
  return memory_gb * (hasEccGddr || (unified_memory && getMaker(silicon) === "nvidia") ? 0.93 : 0.99);
}

/** By default, macOS lets the GPU wire about three quarters of the memory. */
const getUnifiedMemoryFraction = (silicon: Silicon): number => (getMaker(silicon) === "apple" ? 0.75 : 0.9);

/**
 * Returns the GiB of one device that hold weights and KV cache. The rest is for activations, the runtime, communication
 * buffers and, in unified memory, the operating system. The amounts for vLLM and SGLang come from their startup logs.
 */
function getUsableDeviceGib({ family, server, silicon, devices, memoryFraction, offload }: Deployment): number {
  const deviceGib = getReportedDeviceGib(silicon);
  const fraction = memoryFraction ?? (silicon.unified_memory ? getUnifiedMemoryFraction(silicon) : undefined);
  if (family === "llama.cpp") {
    // Its compute buffer grows with the micro-batch.
    const microBatchGib = (0.25 * (offload?.microBatchTokens ?? DEFAULT_MICRO_BATCH_TOKENS)) / 1024;
    return fraction ? fraction * deviceGib : deviceGib - 0.6 - microBatchGib;
  }
  // By default, vLLM sizes its cache from the memory that is left after a profiling run.
  if (server !== "sglang")
    return (fraction ?? 0.97) * deviceGib - 2.25 - Math.log2(Math.min(devices, DEVICES_PER_NODE));
  // SGLang's default fraction leaves 1.5 MiB for each token of its default budget, and more for CUDA graphs.
  const activationGib = (1.5 * getSglangTokenBudget(deviceGib)) / 1024 + (deviceGib > 60 ? 3 : 1);
  return (fraction ? fraction * deviceGib : deviceGib - activationGib) - 1.5;
}

/** Checkpoints below 8 bits leave some layers, and any vision tower, at 16 bits. The median in startup logs is this. */
const LOADED_QUANTISED_WEIGHT_SCALE = 1.06;

/** Returns the usable memory minus the weights: negative if they do not fit, and Infinity if the memory is unknown. */
export function computeKvCapacityBytes(deployment: Deployment): number {
  const { family, weightBytes, devices } = deployment;
  const weightScale = family === "engines" && weightBytes < 1 ? LOADED_QUANTISED_WEIGHT_SCALE : 1;
  return getUsableDeviceGib(deployment) * 2 ** 30 * devices - weightScale * computeDeviceWeightBytes(deployment);
}

/** Like `computeKvCapacityBytes` for a server that may be tuned to use more memory. Measured runs are judged by this. */
export function computeMaxKvCapacityBytes(deployment: Deployment): number {
  const { family, silicon, memoryFraction = 0 } = deployment;
  const fraction = Math.max(memoryFraction, family === "llama.cpp" && !silicon.unified_memory ? 0.95 : 0.9);
  return (
    (getTotalMemoryBytes(deployment) ?? Number.POSITIVE_INFINITY) * fraction - computeDeviceWeightBytes(deployment)
  );
}

/** Returns the longest request, in tokens, that both the model's context and `kvCapacityBytes` allow. */
export function computeMaxContextTokens(
  deployment: Deployment,
  kvCapacityBytes = computeKvCapacityBytes(deployment),
): number {
  const exceedsCapacity = (tokenCount: number): boolean =>
    computeMaxCachedSequences(deployment, tokenCount, { kvCapacityBytes }) === 0;
  return findFirstInteger(1, deployment.model.context_tokens ?? MAX_CONTEXT_TOKENS, exceedsCapacity) - 1;
}

/**
 * Returns how many times the KV cache is replicated. Tensor parallelism shards it by KV head, so devices beyond one per
 * head hold replicas. A multi-head latent attention (MLA) cache is replicated on every device.
 */
export function getKvReplicaCount({ shape, devices, split }: Deployment): number {
  if (!shape || split !== "tensor") return 1;
  return Math.max(1, devices / (shape.mla ? 1 : shape.kv_heads));
}

/**
 * Returns how many sequences of `tokenCount` tokens fit in the KV cache, if all begin with the same `shared` tokens.
 */
export function computeMaxCachedSequences(
  deployment: Deployment,
  tokenCount: number,
  {
    kvCapacityBytes = computeMaxKvCapacityBytes(deployment),
    shared = 0,
  }: { kvCapacityBytes?: number; shared?: number | undefined } = {},
): number {
  const rankCount = countAttentionRanks(deployment);
  const sharedBytes = computeKvCacheBytes(deployment, shared);
  const freeBytes = Math.max(0, kvCapacityBytes / rankCount - sharedBytes);
  if (freeBytes === 0) return 0;
  // The epsilon keeps a capacity that was computed as N sequences from rounding down to N - 1.
  return rankCount * Math.floor(freeBytes / (computeSequenceBytes(deployment, tokenCount) - sharedBytes) + 1e-9);
}

export function fitsInKvCache(deployment: Deployment, { batch, prompt, output }: CellCoordinates): boolean {
  return batch <= computeMaxCachedSequences(deployment, prompt + output);
}

/**
 * Returns the smallest device count that holds the weights: a power of 2, or in steps of 10% for a split by layer. It is
 * Infinity if the server's own overhead fills a device.
 */
export function computeMinDeviceCount(deployment: Deployment): number {
  if (getUsableDeviceGib({ ...deployment, devices: DEVICES_PER_NODE }) <= 0) return Number.POSITIVE_INFINITY;
  let devices = 1;
  const split = deployment.split === "expert" ? "tensor" : deployment.split;
  while (computeKvCapacityBytes({ ...deployment, split, devices }) <= 0)
    devices = deployment.split === "layer" ? Math.ceil(devices * 1.1) : devices * 2;
  return devices;
}

/** The fraction of a GGUF file that must fit in device memory. llama.cpp keeps the input embedding in host memory. */
export const MIN_ON_DEVICE_FRACTION = 0.95;
