import type { AttentionLayerGroup } from "#catalog/attention.js";
import { listAttentionLayerGroups } from "#catalog/attention.js";
import type { ParameterCounts } from "#catalog/parameters.js";
import { countModelParameters } from "#catalog/parameters.js";
import { getMinBytesPerValue, isGgufQuant } from "#catalog/precision.js";
import type { Catalog } from "#catalog/types.js";
import type { LaunchSettings } from "#dataset/serving/launch-flags.js";
import { parseLaunchSettings } from "#dataset/serving/launch-flags.js";
import type { Setup } from "#dataset/serving/types.js";
import type { Model, ModelShape, Silicon } from "#schema/generated-types.js";
import { memoizeWeak } from "#util/collections.js";

/**
 * Each family has its own cost constants. "llama.cpp" covers the servers for local use, such as Ollama and MLX.
 * "engines" covers all others, such as vLLM, SGLang and TensorRT-LLM.
 */
export type ServerFamily = "llama.cpp" | "engines";

/** A model on its devices, resolved against the catalog: the input of the performance model. */
export interface Deployment {
  silicon: Silicon;
  model: Model;
  parameters: ParameterCounts;
  /** Undefined if the catalog has only published parameter counts. `attention` is then empty and costs nothing. */
  shape: ModelShape | undefined;
  attention: AttentionLayerGroup[];
  devices: number;
  /** The server's name. If a setup or query names none, it is the usual one of `family`. */
  server: string;
  family: ServerFamily;
  /**
   * "tensor" is tensor parallelism. With "layer", each device holds some layers, which adds memory but little speed. With
   * "expert", the routed experts are sharded, and each device runs the rest of the model for its own requests.
   */
  split: "tensor" | "layer" | "expert";
  weights: string;
  /** Minimum bytes per weight at the precision `weights`. */
  weightBytes: number;
  /** The KV cache's precision; null if it is the server's default or unknown. */
  kvCache: string | null;
  /** Bytes per KV cache value; 2 if `kvCache` is null. */
  kvBytes: number;
  /** The fraction of device memory for the weights and the KV cache, if it is not the server's default. */
  memoryFraction: number | undefined;
  /** The tokens drafted in a step of speculative decoding; 0 without it. */
  draftTokens: number;
  /** The part of the model in host memory; undefined if there is none, or if its size is unknown. */
  offload: HostOffload | undefined;
}

export interface HostOffload {
  /** The number of layers, from the first, whose routed experts are in host memory. */
  cpuMoeLayers: number;
  /** The number of whole layers there. */
  cpuLayers: number;
  /** The host memory's peak bandwidth. */
  ramBandwidthGbs: number;
  microBatchTokens: number;
}

export type DeploymentFields = Pick<Setup, "silicon" | "model" | "devices" | "weights" | "kv_cache"> & {
  [Key in "server" | "server_args" | "speculative_tokens" | "n_cpu_moe" | "cpu_layers" | "ram_bandwidth_gbs"]?:
    | Setup[Key]
    | undefined;
} & { split?: Deployment["split"] | undefined; microBatchTokens?: number | undefined };

/** Between the two usual desktops: two channels of DDR4-3200 have 51 GB/s, and two of DDR5-5600 have 90. */
export const DEFAULT_RAM_BANDWIDTH_GBS = 64;
export const DEFAULT_MICRO_BATCH_TOKENS = 512;
/** Assumed for a measured server whose flags give no memory fraction: vLLM's earlier default, and a usual one for SGLang. */
const MEASURED_MEMORY_FRACTION = 0.92;

export const getLaunchSettings: (args: readonly string[]) => LaunchSettings = memoizeWeak((args: readonly string[]) =>
  parseLaunchSettings(args),
);

/** Returns undefined if the catalog lacks the silicon or the model's size, or if the precision is unknown. */
export function resolveDeployment(setup: DeploymentFields, catalog: Catalog): Deployment | undefined {
  const silicon = catalog.silicon.get(setup.silicon);
  const model = catalog.models.get(setup.model);
  const parameters = model && countModelParameters(model);
  const weightBytes = getMinBytesPerValue(setup.weights);
  if (!silicon || !parameters || !weightBytes) return undefined;
  const family = getServerFamily(silicon, setup);
  const launch = setup.server_args ? getLaunchSettings(setup.server_args) : undefined;
  const isMeasuredEngine =
    family === "engines" && setup.server_args !== undefined && (setup.server !== "sglang" || !launch);
  // The checkpoints of NVIDIA's Model Optimizer ask for an fp8 KV cache.
  const kvCache = setup.kv_cache ?? (launch?.quantisation?.startsWith("modelopt") ? "fp8" : null);
  const isOffloaded = Boolean(setup.n_cpu_moe || setup.cpu_layers) && family === "llama.cpp";
  return {
    silicon,
    model,
    parameters,
    shape: model.shape,
    attention: model.shape ? listAttentionLayerGroups(model.shape) : [],
    devices: setup.devices,
    server: setup.server ?? getDefaultServer(family),
    family,
    split: setup.split ?? launch?.split ?? (family === "llama.cpp" ? "layer" : "tensor"),
    weights: setup.weights,
    weightBytes,
    kvCache,
    kvBytes: getMinBytesPerValue(kvCache ?? "f16") || 2,
    memoryFraction: launch?.memoryFraction ?? (isMeasuredEngine ? MEASURED_MEMORY_FRACTION : undefined),
    draftTokens: setup.speculative_tokens ?? 0,
    offload: isOffloaded
      ? {
          cpuMoeLayers: setup.n_cpu_moe ?? 0,
          cpuLayers: setup.cpu_layers ?? 0,
          ramBandwidthGbs: setup.ram_bandwidth_gbs ?? DEFAULT_RAM_BANDWIDTH_GBS,
          microBatchTokens: setup.microBatchTokens ?? launch?.microBatchTokens ?? DEFAULT_MICRO_BATCH_TOKENS,
        }
      : undefined,
  };
}

/** Returns the fractions of the routed experts, and of the other layers, that are in host memory. */
export function getHostFractions({ offload, shape }: Deployment): { experts: number; layers: number } {
  if (!offload || !shape) return { experts: 0, layers: 0 };
  const denseLayers = shape.moe?.dense_layers ?? 0;
  const hostLayers = Math.min(shape.layers, Math.max(offload.cpuMoeLayers, offload.cpuLayers));
  return {
    experts: Math.max(0, hostLayers - denseLayers) / Math.max(1, shape.layers - denseLayers),
    layers: Math.min(1, offload.cpuLayers / shape.layers),
  };
}

/** Returns the number of devices that each run attention for their own requests. */
export const countAttentionRanks = ({ split, devices }: Deployment): number => (split === "expert" ? devices : 1);

/** Returns the family of `server`. If it is unknown, GGUF weights and Apple silicon imply llama.cpp. */
export function getServerFamily(
  silicon: Silicon,
  { server, weights }: Pick<DeploymentFields, "server" | "weights">,
): ServerFamily {
  if (server && server !== "unknown")
    return /llama\.cpp|ollama|lm.?studio|llamafile|kobold|mlx/.test(server) ? "llama.cpp" : "engines";
  return isGgufQuant(weights) || getMaker(silicon) === "apple" ? "llama.cpp" : "engines";
}

export const getDefaultServer = (family: ServerFamily): string => (family === "engines" ? "vllm" : "llama.cpp");

/** Returns the key that `silicon` shares with the other cards of the same processor. */
export const getChip = ({ chip, key }: Silicon): string => chip ?? key;

export const getMaker = ({ maker }: Silicon): string | undefined => maker?.toLowerCase();

/** True if the devices have a dedicated interconnect, such as NVLink. Otherwise they communicate over PCIe. */
export const hasFabric = ({ link = "pcie" }: Silicon): boolean => link !== "pcie" && link !== "none";

export const DEVICES_PER_NODE = 8;

/** Returns the number of machines that hold the devices. */
export const countNodes = ({ silicon, devices }: Deployment): number =>
  silicon.link === "none" ? devices : Math.ceil(devices / DEVICES_PER_NODE);

/**
 * True if the attention heads split evenly over the devices, as tensor parallelism needs, or if the shape is unknown.
 */
export function canShardAttentionHeads({ shape, devices }: Deployment): boolean {
  if (!shape) return true;
  const { query_heads, kv_heads, mla } = shape;
  return query_heads % devices === 0 && (mla !== undefined || kv_heads % devices === 0 || devices % kv_heads === 0);
}

export const getProductLine = (silicon: Silicon): string => `${getMaker(silicon)} ${silicon.product_line}`;
