// The options of a query that describe the machine and the server, and the deployments that they give.

import { parseMemorySize, requireCatalogKey } from "#catalog/names.js";
import { getMinBytesPerValue, normalizePrecision } from "#catalog/precision.js";
import type { Catalog } from "#catalog/types.js";
import type { Deployment, DeploymentFields, ServerFamily } from "#perf-model/deployment.js";
import { resolveDeployment } from "#perf-model/deployment.js";
import type { Silicon } from "#schema/generated-types.js";
import { assertUsage } from "#util/errors.js";
import { quote } from "#util/format.js";

export interface DeploymentOptions {
  /** The KV cache's precision: f16, bf16, fp8, fp4, q8_0 or q4_0. */
  kvCache?: string | undefined;
  /** The tokens drafted in a step of speculative decoding. It needs `acceptanceLength`. */
  speculativeTokens?: number | undefined;
  /** The mean tokens that such a step yields, including the bonus token. */
  acceptanceLength?: number | undefined;
  /** The memory of one device, where it comes in several sizes. */
  memoryGb?: number | undefined;
  /** The host's memory. */
  ramGb?: number | undefined;
  /** Its peak bandwidth in GB/s, or a type such as "DDR5-6000", which stands for two channels. */
  ramBandwidth?: number | string | undefined;
  /** The layers whose experts llama.cpp keeps in host memory. */
  nCpuMoe?: number | undefined;
  /** The whole layers there. */
  cpuLayers?: number | undefined;
  /** llama.cpp's `--ubatch-size`. It affects only an offloaded deployment. */
  microBatch?: number | undefined;
}

export type ResolvedDeploymentOptions = Omit<DeploymentOptions, "ramBandwidth"> & { ramBandwidth?: number | undefined };

const MAX_SPECULATIVE_TOKENS = 15;
/** The name of a KV cache precision under each family of servers, by its bits. 16 bits are the default. */
const KV_CACHE_NAMES: Record<ServerFamily, Record<number, string>> = {
  engines: { 8: "fp8", 4: "fp4" },
  "llama.cpp": { 8: "Q8_0", 4: "Q4_0" },
};
const KV_CACHE_PRECISIONS = ["f16", "bf16", "fp8", "fp4", "Q8_0", "Q4_0"];

/** Parses GB/s, or a memory type such as DDR5-6000, whose two channels move 16 bytes per transfer. */
export function parseRamBandwidth(value: number | string): number {
  const transferRate = /^(?:LP)?DDR[345]X?[- ](\d{3,5})$/i.exec(String(value).trim())?.[1];
  const bandwidthGbs = transferRate ? (Number(transferRate) * 16) / 1000 : Number(value);
  assertUsage(
    bandwidthGbs >= 1 && bandwidthGbs <= 1500,
    `--ram-bandwidth must be from 1 to 1500 GB/s, or a memory type such as DDR5-6000; got ${quote(value)}.`,
  );
  return bandwidthGbs;
}

function assertRange(flag: string, value: number | undefined, low: number, high: number, isInteger = true): void {
  assertUsage(
    value === undefined || (value >= low && value <= high && (!isInteger || Number.isInteger(value))),
    `--${flag} must be ${isInteger ? "an integer " : ""}from ${low} to ${high}; got ${quote(value)}.`,
  );
}

/** Validates `options`. Throws UsageError for an invalid one. */
export function resolveDeploymentOptions(options: DeploymentOptions): ResolvedDeploymentOptions {
  const { speculativeTokens, acceptanceLength, memoryGb, ramGb, ramBandwidth, nCpuMoe, cpuLayers, microBatch } =
    options;
  const kvCache = options.kvCache === undefined ? undefined : normalizePrecision(options.kvCache);
  assertUsage(
    options.kvCache === undefined || KV_CACHE_PRECISIONS.includes(kvCache ?? ""),
    `--kv-cache must be one of ${KV_CACHE_PRECISIONS.join(", ")}; got ${quote(options.kvCache)}.`,
  );
  assertRange("speculative-tokens", speculativeTokens, 1, MAX_SPECULATIVE_TOKENS);
  assertUsage(
    (speculativeTokens === undefined) === (acceptanceLength === undefined),
    "Give --speculative-tokens and --acceptance-length together. The acceptance length depends on your prompts, so it is never assumed; vLLM and SGLang log it.",
  );
  assertRange("acceptance-length", acceptanceLength, 1, (speculativeTokens ?? 0) + 1, false);
  assertRange("memory-gb", memoryGb, 1, 10_000, false);
  assertRange("ram-gb", ramGb, 1, 100_000, false);
  assertRange("n-cpu-moe", nCpuMoe, 0, 10_000);
  assertRange("cpu-layers", cpuLayers, 0, 10_000);
  assertRange("micro-batch", microBatch, 32, 65_536);
  const ramBandwidthGbs = ramBandwidth === undefined ? undefined : parseRamBandwidth(ramBandwidth);
  return {
    kvCache,
    speculativeTokens,
    acceptanceLength,
    memoryGb,
    ramGb,
    ramBandwidth: ramBandwidthGbs,
    nCpuMoe,
    cpuLayers,
    microBatch,
  };
}

/** Returns `silicon` with `sizeGb` as its only memory size, or unchanged if that is undefined. */
export const selectMemorySize = (silicon: Silicon, sizeGb: number | undefined): Silicon =>
  sizeGb === undefined ? silicon : { ...silicon, memory_gb: sizeGb, memory_sizes_gb: [sizeGb] };

/** Returns the catalog entry that `name` refers to, with the memory size of `memoryGb` or else of the name, if any. */
export function resolveQueriedSilicon(name: string, memoryGb: number | undefined, catalog: Catalog): Silicon {
  const silicon = catalog.silicon.get(requireCatalogKey(catalog, "silicon", name))!;
  const namedGb = parseMemorySize(name);
  const sizeGb = memoryGb ?? silicon.memory_sizes_gb?.find((size) => size === namedGb);
  return selectMemorySize(silicon, sizeGb);
}

/** Returns undefined if the catalog lacks the model's size, or if the precision is unknown. */
export function createDeployment(
  silicon: Silicon,
  fields: Pick<DeploymentFields, "model" | "weights" | "devices" | "server" | "split">,
  options: ResolvedDeploymentOptions,
  catalog: Catalog,
): Deployment | undefined {
  const { kvCache, speculativeTokens, nCpuMoe, cpuLayers, ramBandwidth, microBatch } = options;
  const { model, weights, devices, split, server = nCpuMoe || cpuLayers ? "llama.cpp" : undefined } = fields;
  const deployment = resolveDeployment(
    {
      silicon: silicon.key,
      model,
      weights,
      devices,
      split,
      server,
      kv_cache: kvCache ?? null,
      speculative_tokens: speculativeTokens,
      n_cpu_moe: nCpuMoe,
      cpu_layers: cpuLayers,
      ram_bandwidth_gbs: ramBandwidth,
      microBatchTokens: microBatch,
    },
    catalog,
  );
  return (
    deployment && {
      ...deployment,
      silicon,
      kvCache: KV_CACHE_NAMES[deployment.family][8 * getMinBytesPerValue(kvCache ?? "")] ?? null,
    }
  );
}
