// The time that a step spends on weights in host memory, under llama.cpp.

import type { CostConstants } from "./constants.js";
import type { Deployment } from "./deployment.js";
import { getHostFractions } from "./deployment.js";
import { countParametersRead } from "./flops.js";
import { computeHostWeightBytes, computeKvCacheBytes, getTypicalBytesPerWeight } from "./memory.js";

/** From this many tokens in a pass, llama.cpp copies the weights to the device. Below it, the CPU multiplies them. */
const MIN_COPIED_TOKENS = 32;
/** The rate of that copy: 82% of PCIe 4.0 × 16, and at most this fraction of the host memory's bandwidth. */
const MAX_COPY_GBS = 0.82 * 31.5;
const COPY_BANDWIDTH_FRACTION = 0.44;

/**
 * Returns the host's part of a step with `tokenCount` tokens, of which `sequenceCount` sequences decode at
 * `contextTokens`. With n layers that have weights on the host, and its bandwidth B:
 *
 *     few tokens:  (host weights that the tokens use + host KV cache) / (host_bw_eff × B) + n × host_layer_ms
 *     many tokens: micro-batches × host weights that one of them uses / copy rate
 */
export function createHostCost(
  deployment: Deployment,
  constants: CostConstants,
): ((tokenCount: number, sequenceCount: number, contextTokens: number) => number) | undefined {
  const { offload, shape, parameters } = deployment;
  if (!offload || !shape) return undefined;
  const { cpuLayers, cpuMoeLayers, ramBandwidthGbs, microBatchTokens } = offload;
  const fractions = getHostFractions(deployment);
  const expertBytes = fractions.experts * getTypicalBytesPerWeight(deployment).experts;
  const layerBytes = computeHostWeightBytes(deployment) - parameters.routed * expertBytes;
  const computeUsedBytes = (tokenCount: number): number =>
    layerBytes + expertBytes * countParametersRead(deployment, tokenCount ** constants.routing_spread).experts;
  const msPerReadByte = 1 / (constants.host_bw_eff * ramBandwidthGbs * 1e6);
  const msPerCopiedByte = 1 / (Math.min(MAX_COPY_GBS, COPY_BANDWIDTH_FRACTION * ramBandwidthGbs) * 1e6);
  const synchronisationMs = Math.min(shape.layers, Math.max(cpuLayers, cpuMoeLayers)) * constants.host_layer_ms;
  return (tokenCount, sequenceCount, contextTokens) => {
    const kvReadMs = sequenceCount * fractions.layers * computeKvCacheBytes(deployment, contextTokens) * msPerReadByte;
    if (tokenCount < MIN_COPIED_TOKENS)
      return computeUsedBytes(tokenCount) * msPerReadByte + kvReadMs + synchronisationMs;
    const remainingTokens = tokenCount % microBatchTokens;
    const copiedBytes =
      Math.floor(tokenCount / microBatchTokens) * computeUsedBytes(microBatchTokens) +
      (remainingTokens > 0 ? computeUsedBytes(remainingTokens) : 0);
    return copiedBytes * msPerCopiedByte + kvReadMs;
  };
}
