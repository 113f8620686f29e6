// Finds how much of a model must stay in host memory for the rest to fit on one card.

import type { Deployment, HostOffload } from "#perf-model/deployment.js";
import { DEFAULT_MICRO_BATCH_TOKENS, DEFAULT_RAM_BANDWIDTH_GBS } from "#perf-model/deployment.js";
import {
  computeDeviceWeightBytes,
  computeKvCapacityBytes,
  computeSequenceBytes,
  computeTypicalWeightBytes,
} from "#perf-model/memory.js";
import { findFirstInteger } from "#util/collections.js";
import { formatNumber } from "#util/format.js";
import type { ResolvedDeploymentOptions } from "./deployment-options.js";

/** Left free on the card, because files of one quantisation differ in size and a desktop uses some memory. */
const DEVICE_MARGIN = { gib: 0.5, fraction: 0.1 };
/** The host memory that the system and other programs keep. */
const RESERVED_RAM_GB = 4;
/** If a query does not give the host's memory, this is the most that an offload may need. */
const DEFAULT_MAX_RAM_GB = 128;

/** Returns the GB of host memory that a machine needs for `deployment`. */
function computeRequiredRamGb(deployment: Deployment): number {
  return (computeTypicalWeightBytes(deployment) - computeDeviceWeightBytes(deployment)) / 2 ** 30 + RESERVED_RAM_GB;
}

/**
 * Returns `deployment` with the smallest offload that leaves memory for `sequenceCount` sequences of `contextTokens`:
 * of the experts, or for a dense model of whole layers. Returns undefined if none does, or if the host cannot hold it.
 */
export function findSmallestOffload(
  deployment: Deployment,
  { sequenceCount = 1, contextTokens }: { sequenceCount?: number; contextTokens: number },
  options: ResolvedDeploymentOptions,
): Deployment | undefined {
  const { shape, silicon, server } = deployment;
  if (!shape || server !== "llama.cpp" || silicon.unified_memory || silicon.type === "cpu") return undefined;
  const {
    ramGb = DEFAULT_MAX_RAM_GB,
    ramBandwidth = DEFAULT_RAM_BANDWIDTH_GBS,
    microBatch = DEFAULT_MICRO_BATCH_TOKENS,
  } = options;
  const offloadLayers = (layerCount: number): Deployment => {
    const offload: HostOffload = {
      cpuMoeLayers: shape.moe ? layerCount : 0,
      cpuLayers: shape.moe ? 0 : layerCount,
      ramBandwidthGbs: ramBandwidth,
      microBatchTokens: microBatch,
    };
    return { ...deployment, offload };
  };
  const requiredBytes =
    sequenceCount * computeSequenceBytes(deployment, contextTokens) +
    (DEVICE_MARGIN.gib + DEVICE_MARGIN.fraction * silicon.memory_gb!) * 2 ** 30;
  const layerCount = findFirstInteger(
    1,
    shape.layers,
    (count) => computeKvCapacityBytes(offloadLayers(count)) >= requiredBytes,
  );
  const offloaded = offloadLayers(layerCount);
  return layerCount <= shape.layers && computeRequiredRamGb(offloaded) <= ramGb ? offloaded : undefined;
}

/** Returns a note that says what `deployment` keeps in host memory, or undefined if it keeps nothing there. */
export function describeOffload(deployment: Deployment): string | undefined {
  const { offload } = deployment;
  if (!offload) return undefined;
  const part = offload.cpuLayers ? `${offload.cpuLayers} layers` : `The experts of ${offload.cpuMoeLayers} layers`;
  return `${part} are in host memory, which needs ${Math.ceil(computeRequiredRamGb(deployment))} GB and is taken to have ${formatNumber(offload.ramBandwidthGbs)} GB/s.`;
}
