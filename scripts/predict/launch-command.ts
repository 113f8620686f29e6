// Writes the command that starts a server for a deployment. `npm run test:peers` checks its flags against the servers.

import { findPrecisionInName, getMinBytesPerValue } from "#catalog/precision.js";
import type { Deployment } from "#perf-model/deployment.js";
import { countAttentionRanks, countNodes, DEFAULT_MICRO_BATCH_TOKENS } from "#perf-model/deployment.js";
import { quoteShellWord } from "#util/format.js";

/** The quantisations that nearly every GGUF repository has, the widest first. */
export const COMMON_GGUF_QUANTS = ["Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M"];

export interface LaunchLimits {
  tokenBudget: number;
  maxSequences: number;
  /** The prompt plus output tokens of the longest request. */
  contextTokens: number;
}

/** A flag's value. A flag is omitted if it is false or undefined, and has no value if it is true. */
type Flags = Record<string, string | number | boolean | ShellExpansion | undefined>;
/** A value that the shell must expand, and so is not quoted. */
type ShellExpansion = { expansion: string };

function formatFlags(flags: Flags): string {
  return Object.entries(flags)
    .flatMap(([flag, value]) => {
      if (value === undefined || value === false) return [];
      if (typeof value === "object") return `${flag} ${value.expansion}`;
      return value === true ? flag : `${flag} ${quoteShellWord(String(value))}`;
    })
    .join(" ");
}

/** Returns a shell expansion of `variable` that stops the command, with `description` as its advice, if it is unset. */
function formatRequiredVariable(variable: string, description: string): string {
  return `"\${${variable}:?set it to ${description.replace(/[^\w .-]/g, "")}}"`;
}

/** Returns the model's Hugging Face id at `weights`, preferring an instruction-tuned one, or undefined if none is known. */
function findCheckpoint({ model }: Deployment, weights: string): string | undefined {
  const { hf_ids = [], ships = "bf16" } = model;
  const isSamePrecision = (precision: string): boolean =>
    precision === weights || [precision, weights].every((name) => getMinBytesPerValue(name) === 2);
  const ids = hf_ids.filter(
    (id) => id.includes("/") && !/gguf/i.test(id) && isSamePrecision(findPrecisionInName(id) ?? ships),
  );
  const isTunedByOwner = (id: string): boolean =>
    id.startsWith(`${ids[0]!.split("/")[0]}/`) && /-(?:instruct|it)$/i.test(id);
  return ids.findLast(isTunedByOwner) ?? ids[0];
}

/** Returns the checkpoint as a shell word. vLLM and SGLang can quantise a 16-bit one to fp8 as they load it. */
function formatCheckpoint(deployment: Deployment): { checkpoint: string; quantization?: string } {
  const { model, weights, server } = deployment;
  const id = findCheckpoint(deployment, weights);
  if (id) return { checkpoint: quoteShellWord(id) };
  const unquantisedId = weights === "fp8" && ["vllm", "sglang"].includes(server) && findCheckpoint(deployment, "bf16");
  if (unquantisedId) return { checkpoint: quoteShellWord(unquantisedId), quantization: "fp8" };
  return { checkpoint: formatRequiredVariable("CHECKPOINT", `a checkpoint of ${model.key} in ${weights}`) };
}

/** Returns llama-server's flag for the model: a repository of the catalog, from which it downloads, or a local file. */
function formatGgufFlag({ model, weights }: Deployment): string {
  const { gguf_repository: repository, ships } = model;
  // A vision projector would be loaded too, and take memory that the plan does not leave.
  if (repository && COMMON_GGUF_QUANTS.includes(weights)) return `-hf ${repository}:${weights} --no-mmproj`;
  if (repository && weights === "fp4" && ships === "fp4") return `-hf ${repository} --no-mmproj`;
  return `--model ${formatRequiredVariable("GGUF", `a GGUF file of ${model.key} in ${weights}`)}`;
}

function formatLlamaServerCommand(
  deployment: Deployment,
  { tokenBudget, maxSequences, contextTokens }: LaunchLimits,
): string {
  const { devices, split, silicon, shape, offload, draftTokens, kvCache, kvBytes } = deployment;
  const batchSize = Math.max(tokenBudget, offload?.microBatchTokens ?? 0);
  const cacheType = kvBytes < 2 && kvCache?.toLowerCase();
  const hasDraftLayers = Boolean(shape?.mtp_layers);
  // The output head counts as a layer.
  const gpuLayers = offload?.cpuLayers ? shape!.layers + 1 - offload.cpuLayers : 999;
  const flags = formatFlags({
    "--n-gpu-layers": silicon.type === "cpu" ? 0 : gpuLayers,
    "--n-cpu-moe": offload?.cpuMoeLayers || undefined,
    "--split-mode": devices > 1 && split,
    "--parallel": maxSequences,
    // The context is divided among the slots.
    "--ctx-size": maxSequences * contextTokens,
    "--batch-size": batchSize,
    "--ubatch-size": offload?.microBatchTokens !== DEFAULT_MICRO_BATCH_TOKENS && offload?.microBatchTokens,
    "--cache-type-k": cacheType,
    "--cache-type-v": cacheType,
    "--spec-type": draftTokens > 0 && (hasDraftLayers ? "draft-mtp" : "draft-eagle3"),
    "--spec-draft-n-max": draftTokens || undefined,
    "--spec-draft-model": draftTokens > 0 && !hasDraftLayers && formatDrafterVariable(deployment),
  });
  return `llama-server ${formatGgufFlag(deployment)} ${flags}`;
}

const formatDrafterVariable = ({ model }: Deployment): ShellExpansion => ({
  expansion: formatRequiredVariable("DRAFTER", `an EAGLE-3 drafter of ${model.key}`),
});

/** Returns the command of vLLM, SGLang or TensorRT-LLM. */
function formatEngineCommand(
  deployment: Deployment,
  { tokenBudget, maxSequences, contextTokens }: LaunchLimits,
): string {
  const { server, devices, split, weights, silicon, shape, draftTokens, kvCache, kvBytes } = deployment;
  const { checkpoint, quantization } = formatCheckpoint(deployment);
  const [tensorSize, pipelineSize, expertSize] = ["tensor", "layer", "expert"].map(
    (mode) => devices > 1 && split === mode && devices,
  );
  if (server === "tensorrt-llm")
    return `trtllm-serve ${checkpoint} ${formatFlags({
      "--tp_size": tensorSize,
      "--pp_size": pipelineSize,
      "--max_seq_len": contextTokens,
      // Without chunked prefill, a step must hold a whole prompt.
      "--max_num_tokens": Math.max(tokenBudget, contextTokens),
      "--max_batch_size": maxSequences,
    })}`;
  const nodeCount = countNodes(deployment);
  const rankCount = countAttentionRanks(deployment);
  const hasDraftLayers = Boolean(shape?.mtp_layers);
  const drafter = draftTokens > 0 && !hasDraftLayers && formatDrafterVariable(deployment);
  const headAddress = formatRequiredVariable("HEAD_ADDRESS", "the address of the first machine");
  const commonFlags = {
    "--quantization": quantization,
    "--dtype": weights === "f16" && "float16",
    "--kv-cache-dtype":
      kvBytes < 2 && kvCache !== null && (kvBytes < 1 ? "nvfp4" : server === "vllm" ? "fp8" : "fp8_e4m3"),
    "--nnodes": nodeCount > 1 && nodeCount,
    "--node-rank": nodeCount > 1 && {
      expansion: formatRequiredVariable("NODE_RANK", "0 on the first machine and 1 on the second"),
    },
  };
  if (server === "sglang")
    return `sglang serve --model-path ${checkpoint} ${formatFlags({
      ...commonFlags,
      "--dist-init-addr": nodeCount > 1 && { expansion: `${headAddress}:50000` },
      "--tp-size": tensorSize || expertSize,
      "--pp-size": pipelineSize,
      "--attn-dp-size": expertSize,
      "--ep-size": expertSize,
      "--context-length": contextTokens,
      "--chunked-prefill-size": tokenBudget,
      "--max-running-requests": Math.max(rankCount, maxSequences),
      "--speculative-algorithm": draftTokens > 0 && (hasDraftLayers ? "EAGLE" : "EAGLE3"),
      "--speculative-draft-model-path": drafter,
      "--speculative-num-steps": draftTokens || undefined,
      "--speculative-eagle-topk": draftTokens > 0 && 1,
      "--speculative-num-draft-tokens": draftTokens > 0 && draftTokens + 1,
    })}`;
  const flags = formatFlags({
    ...commonFlags,
    "--master-addr": nodeCount > 1 && { expansion: headAddress },
    "--tensor-parallel-size": tensorSize,
    "--pipeline-parallel-size": pipelineSize,
    "--data-parallel-size": expertSize,
    "--enable-expert-parallel": Boolean(expertSize),
    "--max-model-len": contextTokens,
    // Both limits are per rank.
    "--max-num-batched-tokens": Math.ceil(tokenBudget / rankCount),
    "--max-num-seqs": Math.ceil(maxSequences / rankCount),
    // The host uses the same memory.
    "--gpu-memory-utilization": silicon.unified_memory && 0.9,
    "--spec-method": draftTokens > 0 && (hasDraftLayers ? "mtp" : "eagle3"),
    "--spec-model": drafter,
    "--spec-tokens": draftTokens || undefined,
  });
  // Only the first machine serves the API.
  return `vllm serve ${checkpoint} ${flags}${nodeCount > 1 ? ' $([ "$NODE_RANK" = 0 ] || echo --headless)' : ""}`;
}

/** Returns the shell command that starts one replica, or null if the server's flags for it are not known. */
export function formatLaunchCommand(deployment: Deployment, limits: LaunchLimits): string | null {
  const { server, split, kvCache, kvBytes, draftTokens } = deployment;
  if (server.endsWith("llama.cpp")) return formatLlamaServerCommand(deployment, limits);
  if (server === "vllm" || server === "sglang") return formatEngineCommand(deployment, limits);
  if (draftTokens > 0 || split === "expert" || countNodes(deployment) > 1) return null;
  if (server === "ollama") {
    const cacheVariable =
      kvBytes < 2 && kvCache ? `OLLAMA_KV_CACHE_TYPE=${quoteShellWord(kvCache.toLowerCase())} ` : "";
    return `${cacheVariable}OLLAMA_NUM_PARALLEL=${limits.maxSequences} OLLAMA_CONTEXT_LENGTH=${limits.contextTokens} ollama serve`;
  }
  if (kvBytes < 2) return null;
  if (server === "tensorrt-llm") return formatEngineCommand(deployment, limits);
  return server === "mlx-lm" ? `mlx_lm.server --model ${formatCheckpoint(deployment).checkpoint}` : null;
}
