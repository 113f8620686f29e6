import { pick } from "es-toolkit";
import { findPrecisionInName, normalizePrecision } from "#catalog/precision.js";
import type { JsonObject } from "#util/fields.js";
import { compact } from "#util/fields.js";
import { SHELL_WORD } from "#util/format.js";
import { groupBySetting, listFlags } from "./flags/index.js";
import type { FlagSetting } from "./flags/types.js";

// Derives conditions from launch flags, by the tables in flags/. All sources of flags share this parser.

/** The settings in a server's launch flags. A setting that the flags do not determine is undefined. */
export interface LaunchSettings {
  devices: number | undefined;
  split: "tensor" | "layer" | "expert" | undefined;
  /** The number of data-parallel copies of the model. */
  replicas: number;
  /** True if prefill and decode run on separate workers. */
  disaggregated: boolean;
  offload: true | undefined;
  /** The layers whose experts are in host memory. */
  n_cpu_moe: number | undefined;
  /** The whole layers in host memory. */
  cpu_layers: number | undefined;
  /** True if the flags determine `n_cpu_moe` or `cpu_layers`, given the model's layer count. */
  statesCpuMoe: boolean;
  statesGpuLayers: boolean;
  /** True if no layer is on a GPU. */
  onCpu: boolean;
  speculative: true | undefined;
  /** The tokens drafted in a step, without the bonus token. */
  speculative_tokens: number | undefined;
  random_weights: true | undefined;
  kv_cache: string | undefined;
  prefix_caching: boolean | undefined;
  quantisation: string | undefined;
  /** The maximum number of concurrently running requests. */
  slots: number | undefined;
  /** The maximum number of prompt tokens in one step. */
  tokenBudget: number | undefined;
  /** The fraction of device memory for the weights and the KV cache. */
  memoryFraction: number | undefined;
  /** llama.cpp's maximum number of tokens in one pass through the model. */
  microBatchTokens: number | undefined;
  /** SGLang looks for new requests only once in this many decode steps. */
  receiveIntervalSteps: number | undefined;
  /** True if devices of other machines held a part of the model. */
  usesRpc: boolean;
  /** For the conditions that a flag sets to a value that cannot be read, such as `-tp $N`: that flag with its value. */
  unreadable: { devices?: string | undefined; kv_cache?: string | undefined };
}

export const stripQuotes = (word: string): string => word.replace(/^(["'])(.*)\1$/s, "$2");

/**
 * Maps each flag or environment variable in `args` to its value, or to "" if it has none. Underscores in a flag's name
 * become hyphens.
 */
export function parseFlagValues(args: readonly string[]): Map<string, string> {
  const words = args.flatMap((arg) => (/^["']?[{[]/.test(arg) ? [arg] : (arg.match(SHELL_WORD) ?? [])));
  const isFlag = (word: string): boolean => /^--?[a-z]/i.test(word);
  const flags = new Map<string, string>();
  for (const [index, word] of words.entries()) {
    const [, name, inlineValue] = /^(--?[a-z][\w.-]*|[A-Z][A-Z0-9_]+(?==))(?:=(.*))?$/s.exec(word) ?? [];
    if (!name) continue;
    const next = words[index + 1] ?? "";
    // llama.cpp also accepts each flag as an LLAMA_ARG_* environment variable.
    const key = name.replace(/^LLAMA_ARG_(.*)/, (_, flag) => `--${flag.toLowerCase()}`).replace(/(?<=^-.*)_/g, "-");
    const value = stripQuotes(inlineValue ?? (isFlag(next) ? "" : next));
    // Repeated --override-tensor values accumulate. For any other flag, the last value applies.
    flags.set(key, flags.has(key) && listFlags("tensorOverride").includes(key) ? `${flags.get(key)};${value}` : value);
  }
  return flags;
}

/** Returns `args`, followed by those flags of `extraArgs` that `args` lacks, with their values. */
export function appendMissingFlags(args: readonly string[], extraArgs: readonly string[]): string[] {
  const existingFlags = parseFlagValues(args);
  let isNew = true;
  return [
    ...args,
    ...extraArgs.filter((word) => {
      const [name] = parseFlagValues([word]).keys();
      if (name) isNew = !existingFlags.has(name);
      return isNew;
    }),
  ];
}

const PARALLEL_SIZES: FlagSetting[] = ["tensorParallel", "pipelineParallel", "contextParallel", "dataParallel"];

export const isOffValue = (value: string): boolean => /^(?:0(?:\.0)?|-1|false|off|none|null)$/i.test(value);

/** Parses a count as vLLM does: "16k" is 16,000, and "16K" is 16,384. Returns undefined unless it is positive. */
function parseCount(text = ""): number | undefined {
  const [, digits, suffix = ""] = /^(\d+(?:\.\d+)?)([kKmM]?)$/.exec(text) ?? [];
  return Number(digits) * ({ k: 1e3, K: 2 ** 10, m: 1e6, M: 2 ** 20 }[suffix] ?? 1) || undefined;
}

/** Returns the precision of a KV cache type. A scheme such as "turboquant_4bit_nc" counts by its bits. */
const parseKvCacheType = (type: string): string | undefined => normalizePrecision(type) ?? findPrecisionInName(type);

/** Parses launch flags. `layerCount` is the model's; an `-ngl` from 1 to `layerCount` means partial CPU offload. */
export function parseLaunchSettings(args: readonly string[], layerCount = 0): LaunchSettings {
  const flags = parseFlagValues(args);
  const entriesBySetting = groupBySetting(flags);
  /** Reads a flag that affects only predictions. It sets no condition, so the tables list it as neutral. */
  const getTuningValue = (...names: string[]): number | undefined =>
    parseCount(names.map((name) => flags.get(name)).find(Boolean));
  const listEntries = (...settings: FlagSetting[]): [flag: string, value: string][] =>
    settings.flatMap(
      (setting) => entriesBySetting.get(setting)?.map(({ flag, value }): [string, string] => [flag, value]) ?? [],
    );
  const getValue = (setting: FlagSetting): string | undefined => entriesBySetting.get(setting)?.[0]?.value;
  const getCount = (setting: FlagSetting): number | undefined => parseCount(getValue(setting));
  const isOn = (...settings: FlagSetting[]): boolean =>
    settings.some((setting) => entriesBySetting.get(setting)?.some(({ value }) => !isOffValue(value)));

  const [tensorParallel, pipelineParallel = 1, contextParallel = 1, dataParallel = 1] = PARALLEL_SIZES.map(getCount);
  const worldSize =
    (tensorParallel ?? 1) * pipelineParallel * contextParallel * (isOn("attentionDataParallel") ? 1 : dataParallel);
  const splitMode = getValue("splitMode") ?? "";
  const unreadableSize = listEntries(...PARALLEL_SIZES).find(([, value]) => !parseCount(value) && !isOffValue(value));
  let devices =
    getValue("tensorSplit")?.split(/[,/]/).filter(Number).length || getValue("deviceList")?.match(/[a-z]\d/gi)?.length;
  if (tensorParallel !== undefined || worldSize > 1) devices = worldSize;
  else if (splitMode === "none") devices = 1;

  let split: LaunchSettings["split"];
  const attentionRankCount = isOn("attentionDataParallel", "expertParallel") ? dataParallel : 1;
  if (Math.max(attentionRankCount, getTuningValue("--attn-dp-size", "--attention-data-parallel-size") ?? 1) > 1)
    split = "expert";
  else if (/^(?:row|tensor|graph)$/.test(splitMode)) split = "tensor";
  else if (pipelineParallel > 1 && (tensorParallel ?? 1) === 1) split = "layer";

  const gpuLayers = Number(getValue("gpuLayers") || Number.NaN);
  const hasCpuLayers = gpuLayers > 0 && gpuLayers <= layerCount;
  const cpuMoeLayers = isOn("cpuMoe") ? layerCount : getCount("cpuMoeLayers");
  const movesTensorsToHost = /=(?:CPU|\w+_Host)\b/i.test(getValue("tensorOverride") ?? "");

  const speculativeConfig = listEntries("speculative").flat().join(" ");
  const draftWindow = getCount("draftWindow");
  const draftTokens =
    parseCount(/num[_-]spec(?:ulative)?[_-]tokens\W+(\d+)/.exec(speculativeConfig)?.[1]) ??
    (draftWindow ? draftWindow - 1 : getCount("draftTokens"));

  const cacheType =
    getValue("kvCache") ?? (getValue("keyCache") === getValue("valueCache") ? getValue("keyCache") : "");
  const unreadableCacheType = listEntries("kvCache", "keyCache", "valueCache").find(
    ([, type]) => type !== "auto" && !isOffValue(type) && !parseKvCacheType(type),
  );
  const slotsPerRank = getCount("slotsPerRank");
  return {
    devices: unreadableSize ? undefined : devices,
    split,
    replicas: isOn("attentionDataParallel", "expertParallel") ? 1 : dataParallel,
    disaggregated: isOn("disaggregation") || /kv_(?:producer|consumer)/.test(getValue("kvTransferConfig") ?? ""),
    offload: isOn("offload", "cpuMoeLayers", "cpuMoe") || movesTensorsToHost || hasCpuLayers || undefined,
    n_cpu_moe: cpuMoeLayers ? Math.min(cpuMoeLayers, layerCount || cpuMoeLayers) : undefined,
    // The output head counts as a layer, and is the first to go to the device.
    cpu_layers: hasCpuLayers ? layerCount + 1 - gpuLayers : undefined,
    statesCpuMoe: isOn("cpuMoe", "cpuMoeLayers"),
    statesGpuLayers: gpuLayers > 0,
    onCpu: gpuLayers === 0 || getValue("deviceList") === "none",
    speculative: isOn("speculative") || undefined,
    speculative_tokens: (isOn("speculative") && draftTokens) || undefined,
    random_weights: getValue("loadFormat") === "dummy" || undefined,
    kv_cache: parseKvCacheType(cacheType ?? ""),
    prefix_caching: isOn("prefixCachingOff") ? false : isOn("prefixCachingOn") || undefined,
    quantisation: isOn("quantisation") ? getValue("quantisation") : undefined,
    slots: slotsPerRank ? slotsPerRank * dataParallel : getCount("slots"),
    tokenBudget: getCount("tokenBudget"),
    memoryFraction: getTuningValue("--gpu-memory-utilization", "--mem-fraction-static"),
    microBatchTokens: getTuningValue("-ub", "--ubatch-size"),
    receiveIntervalSteps: getTuningValue("--scheduler-recv-interval"),
    usesRpc: isOn("rpc"),
    unreadable: { devices: unreadableSize?.join(" "), kv_cache: unreadableCacheType?.join(" ") },
  };
}

/** The settings that are conditions under the same name. */
export const LAUNCH_CONDITION_KEYS = [
  "devices",
  "offload",
  "n_cpu_moe",
  "cpu_layers",
  "speculative",
  "speculative_tokens",
  "random_weights",
  "kv_cache",
  "prefix_caching",
] as const;

/** Returns the conditions that `launch` implies. */
export function toLaunchConditions(launch: LaunchSettings): JsonObject {
  return compact({ ...pick(launch, LAUNCH_CONDITION_KEYS), weights: normalizePrecision(launch.quantisation ?? "") });
}

/** Returns the reason why a setup cannot describe a server with these settings, or undefined if it can. */
export function findUnsupportedLaunchReason({ replicas, disaggregated }: LaunchSettings): string | undefined {
  if (disaggregated) return "prefill and decode ran on different workers, which a setup cannot describe";
  return replicas > 1
    ? `${replicas} replicas shared its requests, so their number is not any replica's batch; time one replica`
    : undefined;
}
