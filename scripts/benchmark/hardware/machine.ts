// Describes this machine for `recommend`.

import { availableParallelism, totalmem } from "node:os";
import { greatest, least } from "d3-array";
import { GENERIC_CPU_KEY } from "#catalog/silicon-names.js";
import type { Catalog } from "#catalog/types.js";
import { getMaker } from "#perf-model/deployment.js";
import type { Silicon } from "#schema/generated-types.js";
import { UsageError } from "#util/errors.js";
import { quote } from "#util/format.js";
import { findSiliconKeysForGpu } from "./accelerator.js";
import type { Gpu } from "./gpus.js";
import { filterVisibleGpus, findGpus, runGpuTool } from "./gpus.js";

export interface DetectedMachine {
  silicon: string;
  devices: number;
  /** Undefined if no tool reports it. */
  memoryGb: number | undefined;
  ramGb: number;
  cpuCores: number;
  gpu: Gpu | undefined;
}

/** A driver reports less than a card's nominal size, by up to this fraction. */
const MAX_RESERVED_FRACTION = 0.12;

/** Returns the size of `silicon` that `reportedGb` stands for, or `reportedGb` itself for a card with unusual memory. */
function toNominalSize({ memory_gb, memory_sizes_gb = [memory_gb ?? 0] }: Silicon, reportedGb: number): number {
  const nearestGb = least(memory_sizes_gb, (size) => Math.abs(size - reportedGb))!;
  return Math.abs(reportedGb / nearestGb - 1) <= MAX_RESERVED_FRACTION ? nearestGb : Math.round(reportedGb);
}

/** Detects the card with the most memory, or else the CPU. Throws UsageError if that card is not in the catalog. */
export function detectMachine(catalog: Catalog): DetectedMachine {
  const ramGib = Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY) / 2 ** 30;
  const host = { ramGb: Math.ceil(ramGib), cpuCores: Math.ceil(availableParallelism() / 2) };
  const detected = findGpus();
  const gpus = filterVisibleGpus(detected?.gpus ?? []);
  const query = detected?.tool.totalMemory;
  const mibByIndex = query?.parse(runGpuTool(detected!.tool.program, query.args));
  const gpu = greatest(gpus, ({ index }) => mibByIndex?.get(index) ?? 0);
  if (!gpu) return { ...host, silicon: GENERIC_CPU_KEY, devices: 1, memoryGb: undefined, gpu };
  if (gpu.partitioned)
    throw new UsageError("The card is split into MIG slices. Describe one with --silicon KEY --memory-gb N.");
  const cardGib = (mibByIndex?.get(gpu.index) ?? 0) / 1024;
  const candidates = findSiliconKeysForGpu(catalog, gpu.name, gpu.cores).map((key) => catalog.silicon.get(key)!);
  // Cards with one name differ in their memory.
  const silicon = least(candidates, (card) => Math.abs((card.memory_sizes_gb?.[0] ?? card.memory_gb ?? 0) - cardGib));
  if (!silicon)
    throw new UsageError(
      `The card ${quote(gpu.name)} is not in the catalog. Name a similar one with --silicon, or \`--silicon cpu\`; \`tracebank catalog list\` shows the keys.`,
    );
  // The memory that firmware sets aside for an integrated GPU is not in the system's total.
  const memoryGib = silicon.unified_memory ? ramGib + (getMaker(silicon) === "amd" ? cardGib : 0) : cardGib;
  const devices = gpus.filter(({ name }) => name === gpu.name).length;
  return {
    ...host,
    silicon: silicon.key,
    devices,
    memoryGb: memoryGib > 0 ? toNominalSize(silicon, memoryGib) : undefined,
    gpu,
  };
}
