// The options that `estimate` and `plan` share.

import { type Command, Option } from "commander";
import type { Catalog } from "#catalog/types.js";
import type { CommonOptions } from "#cli/support/command.js";
import {
  addCorpusOption,
  addPrivateOption,
  parseNonNegativeInteger,
  parseNonNegativeNumber,
  parsePositiveInteger,
  parsePositiveNumber,
} from "#cli/support/command.js";
import type { PlanQuery } from "#predict/plan.js";
import { parsePrices } from "#predict/prices.js";
import type { WorkloadFile } from "#predict/workload.js";
import { describeWorkloadFile, MAX_WORKLOAD_BYTES, parseWorkloadFile } from "#predict/workload.js";
import { requireBytes } from "#schema/documents.js";
import { MAX_DOCUMENT_BYTES } from "#schema/limits.js";
import { decodeText } from "#util/text.js";

/** The command-line form of `EstimateQuery`, in which `workload` and `prices` are file paths. */
export type QueryOptions<Query> = CommonOptions &
  Omit<Query, "workload" | "prices"> & { workload?: string; prices?: string; all?: boolean };

export function addQueryOptions(command: Command): Command {
  return addMachineOptions(addServerSettingOptions(addCorpusOption(addPrivateOption(command))))
    .requiredOption("--model <name>", "the model's key or name")
    .option("--rate <requests>", "requests per second, with Poisson arrivals", parsePositiveNumber)
    .option(
      "--workload <file>",
      "replay a CSV of sent_ms, prompt_tokens, output_tokens and, optionally, session and prefix_tokens",
    )
    .option("--prompt <tokens>", "prompt length", parsePositiveNumber)
    .option("--output <tokens>", "output length", parsePositiveNumber)
    .option(
      "--spread <fraction>",
      "vary lengths uniformly by plus or minus this fraction, such as 0.2",
      parseNonNegativeNumber,
    )
    .option("--shared-prefix <tokens>", "the length of a prefix that all prompts share", parseNonNegativeInteger)
    .option("--server <name[@version]>", "only this server")
    .option(
      "--micro-batch <tokens>",
      "llama.cpp's --ubatch-size, for an offloaded model (default: 512)",
      parsePositiveInteger,
    )
    .option("--prices <file>", "your prices per device and hour, as CSV or JSON")
    .option("--all", "print every row");
}

/** Adds the options that describe the server's settings. `measure` has them too. */
export function addServerSettingOptions(command: Command): Command {
  return command
    .option("--token-budget <tokens>", "the server's maximum tokens per step, if not its default", parsePositiveInteger)
    .option(
      "--max-sequences <count>",
      "the server's maximum running requests, if not its default",
      parsePositiveInteger,
    )
    .addOption(
      new Option("--split <mode>", "how the model is split across devices, if not the server's default").choices([
        "tensor",
        "layer",
        "expert",
      ]),
    )
    .option("--kv-cache <precision>", "the KV cache's precision, such as fp8 or q8_0")
    .option("--speculative-tokens <count>", "tokens drafted in a step of speculative decoding", parsePositiveInteger)
    .option(
      "--acceptance-length <tokens>",
      "the mean tokens that such a step yields, with the bonus token",
      parsePositiveNumber,
    )
    .option("--n-cpu-moe <layers>", "layers whose experts llama.cpp keeps in host memory", parseNonNegativeInteger)
    .option("--cpu-layers <layers>", "whole layers that llama.cpp keeps in host memory", parseNonNegativeInteger);
}

/** Adds the options that describe a machine's memory. */
export function addMachineOptions(command: Command): Command {
  return command
    .option("--memory-gb <size>", "the device's memory, where it comes in several sizes", parsePositiveNumber)
    .option("--ram-gb <size>", "the host's memory", parsePositiveNumber)
    .option("--ram-bandwidth <speed>", "its peak in GB/s, or its type, such as DDR5-6000 for two channels");
}

export function readWorkloadFile(path: string): WorkloadFile {
  return parseWorkloadFile(decodeText(requireBytes(path, MAX_WORKLOAD_BYTES)), path);
}

/** Returns `options` with the `workload` and `prices` paths replaced by the parsed files. Adds what was read to `notices`. */
export function readQueryFiles<Options extends { workload?: string; prices?: string }>(
  { workload, prices, ...options }: Options,
  catalog: Catalog,
  notices: string[],
): Omit<Options, "workload" | "prices"> & Pick<PlanQuery, "workload" | "workloadFile" | "prices"> {
  const workloadFile = workload === undefined ? undefined : readWorkloadFile(workload);
  if (workloadFile) notices.push(describeWorkloadFile(workloadFile));
  return {
    ...options,
    workload: workloadFile?.requests,
    workloadFile: workload,
    prices:
      prices === undefined
        ? undefined
        : parsePrices(decodeText(requireBytes(prices, MAX_DOCUMENT_BYTES)), prices, catalog),
  };
}
