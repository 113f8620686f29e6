// The scheduler configuration of each server.

import type { Deployment } from "./deployment.js";
import { countAttentionRanks } from "./deployment.js";

export interface SchedulerConfig {
  /** Maximum tokens in one step of all devices together, like vLLM's `max_num_batched_tokens` for one rank. */
  tokenBudget: number;
  /** Maximum running requests, like vLLM's `max_num_seqs`. */
  maxSequences: number;
  /** If true, a step that prefills decodes nothing. If false, prefill and decode share a mixed batch. */
  prefillFirst: boolean;
  /** If true, a prompt may be split across steps. */
  chunkedPrefill: boolean;
  /** If true, the next step is scheduled while the current one runs, so a new request waits one step longer. */
  asyncScheduling: boolean;
  /**
   * The fraction of a request's output tokens for which it holds KV cache on average: 0.5 for a server that allocates
   * on demand, since a running request has produced half of its output.
   */
  reservedOutputFraction: number;
  /** If true, admission needs capacity only for the prompt, and the newest request is preempted if the cache runs out. */
  preempts: boolean;
  /** While it only decodes, the server receives new requests once in this many steps. */
  receiveIntervalSteps: number;
}

/** The server settings that a setup's launch flags or a query specify. */
export interface EngineSettings {
  clock?: "client" | "engine" | undefined;
  tokenBudget?: number | undefined;
  maxSequences?: number | undefined;
  receiveIntervalSteps?: number | undefined;
  /** The version of a measured server, which determines its defaults. If omitted, they are the current ones. */
  serverVersion?: string | undefined;
}

export const MIN_TOKEN_BUDGET = 64;
const MAX_SEQUENCES = 2048;

/** Returns the server's default configuration, overridden by the limits in `settings`. */
export function resolveSchedulerConfig(deployment: Deployment, settings: EngineSettings): SchedulerConfig {
  // An engine's built-in benchmark, such as llama-bench, prefills the whole batch before it starts to time decoding.
  if (settings.clock === "engine")
    return {
      tokenBudget: Number.POSITIVE_INFINITY,
      maxSequences: MAX_SEQUENCES,
      prefillFirst: true,
      chunkedPrefill: true,
      asyncScheduling: false,
      reservedOutputFraction: 1,
      preempts: false,
      receiveIntervalSteps: 1,
    };
  const defaults = getDefaultConfig(deployment, settings);
  const tokenBudget = Math.max(MIN_TOKEN_BUDGET, settings.tokenBudget ?? defaults.tokenBudget);
  return {
    ...defaults,
    tokenBudget,
    receiveIntervalSteps: settings.receiveIntervalSteps ?? 1,
    maxSequences: Math.min(settings.maxSequences ?? defaults.maxSequences, tokenBudget, MAX_SEQUENCES),
  };
}

/** The last release of vLLM that is known to have one set of limits for all devices from 70 GB, as 0.MINOR. */
const LAST_SINGLE_TIER_VLLM_MINOR = 26;

/** The defaults are those of vLLM 0.36 and SGLang 1.0. */
function getDefaultConfig(deployment: Deployment, { serverVersion }: EngineSettings): SchedulerConfig {
  const { server, family, silicon } = deployment;
  const { memory_gb: memoryGb = 0, name, unified_memory } = silicon;
  const base = {
    prefillFirst: false,
    chunkedPrefill: true,
    asyncScheduling: true,
    reservedOutputFraction: 1,
    preempts: false,
    receiveIntervalSteps: 1,
  };

  // Assumes that llama.cpp is launched with a slot for each concurrent request.
  if (family === "llama.cpp") return { ...base, tokenBudget: 2048, maxSequences: 256, asyncScheduling: false };
  // SGLang reserves a part of each response, which falls from 0.7 while nothing is retracted.
  if (server === "sglang")
    return {
      ...base,
      tokenBudget: getSglangTokenBudget(memoryGb),
      maxSequences: MAX_SEQUENCES,
      prefillFirst: true,
      reservedOutputFraction: 0.5,
    };
  if (server === "tensorrt-llm")
    return { ...base, tokenBudget: 8192, maxSequences: MAX_SEQUENCES, chunkedPrefill: false };
  // All other servers get vLLM's limits, which are per rank. It raises them from 70 GB, except on the A100 and the GB10.
  const isCurrent =
    serverVersion === undefined || Number(/^0\.(\d+)/.exec(serverVersion)?.[1]) > LAST_SINGLE_TIER_VLLM_MINOR;
  const isLargeDevice = memoryGb >= 70 && !/a100/i.test(name) && !(isCurrent && unified_memory);
  const largeBudget = isCurrent && memoryGb >= 160 ? 16384 : 8192;
  const rankCount = countAttentionRanks(deployment);
  return {
    ...base,
    tokenBudget: rankCount * (isLargeDevice ? largeBudget : 2048),
    maxSequences: rankCount * (isLargeDevice ? 1024 : 256),
    reservedOutputFraction: 0.5,
    preempts: true,
  };
}

export function getSglangTokenBudget(memoryGb: number): number {
  if (memoryGb < 20) return 2048;
  if (memoryGb < 60) return 4096;
  return memoryGb < 160 ? 8192 : 16384;
}
