// The options of `measure`, and the cells and conditions that they give.

import { existsSync } from "node:fs";
import { type Command, Option } from "commander";
import type { BenchmarkOptions, LoadSpec, LoadType } from "#benchmark/serving/client.js";
import { DEFAULT_GRID, FIRST_RUN_GRID, listGridCells, QUICK_GRID, type SweepGrid } from "#benchmark/serving/grid.js";
import { requireCatalogKey } from "#catalog/names.js";
import { normalizePrecision, PRECISION_NAMES } from "#catalog/precision.js";
import type { Catalog } from "#catalog/types.js";
import {
  addCorpusOption,
  addNameResolutionHook,
  addPrivateOption,
  type CommonOptions,
  createBaseCommand,
  createListParser,
  parseLogin,
  parseNonNegativeInteger,
  parseNonNegativeNumber,
  parsePositiveInteger,
  parsePositiveNumber,
} from "#cli/support/command.js";
import { type MetadataOptions, parseUserConditions } from "#cli/support/metadata-options.js";
import { addServerOptions, type ServerOptions } from "#cli/support/server-options.js";
import { SERVING_KIND } from "#dataset/kinds.js";
import { MIN_REQUESTS_FOR_PERCENTILE } from "#dataset/serving/requests.js";
import { selectReplicaRequests } from "#perf-model/sessions.js";
import { parseRamBandwidth } from "#predict/deployment-options.js";
import type { WorkloadQuery } from "#predict/query.js";
import { resolveReplay } from "#predict/query.js";
import type { LatencySlo } from "#predict/sizing.js";
import { assertValidSlo } from "#predict/sizing.js";
import { selectReplayWindow } from "#predict/trials.js";
import { describeWorkloadFile } from "#predict/workload.js";
import { assertUsage, UsageError } from "#util/errors.js";
import { compact, getObject } from "#util/fields.js";
import { formatNumber, plural } from "#util/format.js";
import { addServerSettingOptions, readWorkloadFile } from "./query-options.js";

export interface MeasureOptions
  extends CommonOptions,
    ServerOptions,
    MetadataOptions,
    Partial<SweepGrid>,
    Partial<LatencySlo>,
    Pick<
      WorkloadQuery,
      | "spread"
      | "sharedPrefix"
      | "tokenBudget"
      | "maxSequences"
      | "split"
      | "kvCache"
      | "speculativeTokens"
      | "acceptanceLength"
      | "nCpuMoe"
      | "cpuLayers"
      | "ramBandwidth"
    >,
    Omit<BenchmarkOptions, "conditions" | "load"> {
  baseUrl?: string | undefined;
  load?: LoadType | undefined;
  rate?: number[];
  repeat?: string;
  workload?: string;
  replicas?: number;
  out?: string;
  minutes?: number | undefined;
  seed?: number;
  quick?: boolean;
  resume?: boolean;
  mock?: boolean;
  /** The flags of a server that was found on this machine. */
  serverArgs?: string[] | undefined;
}

/** The options that select the cells and their load. */
const GRID_OPTIONS = ["load", "rate", "batches", "prompts", "outputs", "quick"];
const DEFAULT_OUTPUT_FILE = "traces.jsonl";
/** A replay ends this far into `--minutes`, which leaves time for its last responses. */
const REPLAY_TIME_FRACTION = 0.8;

export function createMeasureOptions(): Command {
  const formatDefault = (key: keyof SweepGrid): string => `(default: ${DEFAULT_GRID[key]})`;
  return addServerSettingOptions(
    addServerOptions(
      addNameResolutionHook(
        addCorpusOption(addPrivateOption(createBaseCommand("measure", "time a running OpenAI-compatible server"))),
      ),
    ),
  )
    .option("--base-url <url>", "the server, such as http://127.0.0.1:8000 (default: look on the usual local ports)")
    .option("--silicon <key>", "the accelerator, if it cannot be detected")
    .option("--model <key>", "the model's catalog key, if it is not recognised")
    .option("--model-id <id>", "the model id, if the server lists several")
    .option("--weights <precision>", "the weight precision, such as bf16, fp8 or Q4_K_M")
    .option("--weight-bytes <bytes>", "bytes per weight, instead of --weights", parsePositiveNumber)
    .option("--kv-bytes <bytes>", "bytes per KV value", parsePositiveNumber)
    .option("--ram-bandwidth <speed>", "the host memory's peak in GB/s, or its type, for an offloaded model")
    .addOption(
      new Option("--flash-attention <state>", "whether flash attention is on, which Ollama does not report").choices([
        "on",
        "off",
      ]),
    )
    .option("--devices <count>", "accelerators serving the model", parsePositiveInteger)
    .option("--server <name@version>", "the server's name and version, if a gateway hides them")
    .option("--contributor <login>", "the GitHub login to credit", parseLogin)
    .option("--conditions <file>", "a JSON file with any other conditions, such as launch flags")
    .option("--out <file>", `the .jsonl file to write (default: ${DEFAULT_OUTPUT_FILE})`)
    .addOption(
      new Option(
        "--load <shape>",
        "burst sends each batch at once; closed_loop replaces each finished request (default: burst)",
      ).choices(["burst", "closed_loop"]),
    )
    .addOption(
      new Option("--rate <list>", "measure open loops at these rates, in requests per second")
        .argParser(createListParser(parsePositiveNumber))
        .conflicts(["load", "batches"]),
    )
    .addOption(
      new Option("--repeat <setup>", "measure the cells and load of a stored setup, to reproduce it").conflicts(
        GRID_OPTIONS,
      ),
    )
    .option(
      "--minutes <budget>",
      "the time limit; the cells that calibration needs most are measured first",
      parsePositiveNumber,
    )
    .option("--batches <list>", `batch sizes ${formatDefault("batches")}`, createListParser(parsePositiveInteger))
    .option("--prompts <list>", `prompt lengths ${formatDefault("prompts")}`, createListParser(parsePositiveInteger))
    .option("--outputs <list>", `output lengths ${formatDefault("outputs")}`, createListParser(parsePositiveInteger))
    .option(
      "--reps <count>",
      `passes per cell, including the first, which is discarded ${formatDefault("reps")}`,
      parsePositiveInteger,
    )
    .option("--spread <fraction>", "vary lengths uniformly by plus or minus this fraction", parseNonNegativeNumber)
    .option(
      "--shared-prefix <tokens>",
      "begin all prompts alike; the timings are judged, but are not a run",
      parseNonNegativeInteger,
    )
    .addOption(
      new Option("--workload <file>", "replay a log; the timings are judged, but are not a run").conflicts([
        ...GRID_OPTIONS,
        "spread",
        "repeat",
      ]),
    )
    .option("--replicas <count>", "send only one replica's part of --workload", parsePositiveInteger)
    .option("--ttft <ms>", "exit with 1 if the time to first token exceeds this", parsePositiveNumber)
    .option("--tpot <ms>", "exit with 1 if the time per output token exceeds this", parsePositiveNumber)
    .option("--percentile <95|99>", "apply --ttft and --tpot to p95 or p99 instead of the mean", parsePositiveNumber)
    .option("--quick", "measure the smallest grid that can be calibrated")
    .option(
      "--seed <number>",
      "seeds the cell order and the mock's noise, but not the prompts",
      parseNonNegativeInteger,
    )
    .option("--resume", "continue the run in --out")
    .option("--mock", "do a dry run without a server; the output can never enter the corpus");
}

/** True if the options describe a plan to confirm. */
export const hasTargets = ({ ttft, tpot }: MeasureOptions): boolean => (ttft ?? tpot) !== undefined;

/** True if the timings would include cache hits or a mix of lengths, so that they cannot be stored as a run. */
export const isTrialOnly = ({ workload, sharedPrefix }: MeasureOptions): boolean => Boolean(workload ?? sharedPrefix);

/** True if nothing says what to measure, or where. */
export function isFirstRun(options: MeasureOptions): boolean {
  const { baseUrl, mock, repeat, quick, batches, rate, prompts, outputs, workload } = options;
  return [baseUrl, mock, repeat, quick, batches, rate, prompts, outputs, workload].every(
    (value) => value === undefined,
  );
}

/** Returns the targets, with no limit for one that is not given. */
export const toSlo = ({ ttft, tpot, percentile }: MeasureOptions): LatencySlo => ({
  ttft: ttft ?? Number.POSITIVE_INFINITY,
  tpot: tpot ?? Number.POSITIVE_INFINITY,
  percentile,
});

export function resolveLoad(options: MeasureOptions): LoadType {
  const { rate, workload, load, spread, sharedPrefix } = options;
  if (rate ?? workload) return "open_loop";
  assertUsage(
    load !== "burst" || !(spread || sharedPrefix),
    "--spread and --shared-prefix need --load closed_loop or --rate; got --load burst.",
  );
  return load ?? (spread || sharedPrefix || hasTargets(options) ? "closed_loop" : "burst");
}

/** Returns `--out`. A command that is meant to be repeated as it stands gets a numbered file, if the default exists. */
export function chooseOutputFile(options: MeasureOptions): string {
  if (options.out !== undefined || options.resume || !(hasTargets(options) || isFirstRun(options)))
    return options.out ?? DEFAULT_OUTPUT_FILE;
  let file = DEFAULT_OUTPUT_FILE;
  for (let number = 2; existsSync(file); number++) file = DEFAULT_OUTPUT_FILE.replace(".", `-${number}.`);
  return file;
}

/** Validates the options, and returns the grid. */
export function resolveGrid(options: MeasureOptions): SweepGrid {
  const { batches, prompts, outputs, reps, spread = 0, sharedPrefix = 0 } = options;
  const defaultGrid = isFirstRun(options) ? FIRST_RUN_GRID : DEFAULT_GRID;
  const grid: SweepGrid = {
    ...(options.quick ? QUICK_GRID : defaultGrid),
    ...compact({ batches, rates: options.rate, prompts, outputs, reps }),
  };
  assertUsage(grid.reps >= 2, "--reps must be 2 or more: the first pass of each cell is discarded.");
  assertUsage(!grid.outputs.includes(1), "--outputs must be 2 or more: TPOT needs a second token.");
  if ([options.weightBytes, options.kvBytes].some((bytes = 2) => bytes < 0.125 || bytes > 4))
    throw new UsageError("--weight-bytes and --kv-bytes are bytes per value, from 0.125 to 4: 2 for bf16.");
  assertUsage(spread <= 1, `--spread must be a fraction from 0 to 1; got ${spread}.`);
  assertUsage(
    options.workload || sharedPrefix < Math.min(...grid.prompts),
    `--shared-prefix must be below each of --prompts; got ${sharedPrefix}.`,
  );
  assertUsage(options.replicas === undefined || options.workload, "--replicas needs --workload.");
  assertUsage(options.percentile === undefined || hasTargets(options), "--percentile needs --ttft or --tpot.");
  assertValidSlo(toSlo(options));
  return grid;
}

/** Returns the cells to measure: those of `grid`, or the replay of `--workload`, which `log` describes. */
export function listLoadSpecs(
  options: MeasureOptions,
  grid: SweepGrid,
  seed: number,
  log: (line: string) => void,
): LoadSpec[] {
  const { workload, replicas = 1, minutes = Number.POSITIVE_INFINITY, spread, sharedPrefix, percentile } = options;
  if (workload === undefined) {
    const minRequestCount =
      percentile && Math.ceil((2 * MIN_REQUESTS_FOR_PERCENTILE[`p${percentile}`]) / (grid.reps - 1));
    return listGridCells(grid, seed).map((cell) => ({
      ...cell,
      ...compact({ spread, sharedPrefix, minRequestCount }),
    }));
  }
  const file = readWorkloadFile(workload);
  const replicaRequests = selectReplicaRequests(resolveReplay({}, file.requests).traffic.workload!, replicas);
  const requests = selectReplayWindow(replicaRequests, REPLAY_TIME_FRACTION * minutes * 60_000);
  log(describeWorkloadFile(file));
  log(`Replaying ${plural(requests.length, "request")} over ${formatNumber(requests.at(-1)!.sent_ms / 1000)} s.`);
  return [{ ...resolveReplay({}, requests).traffic, sharedPrefix }];
}

export function parseBenchmarkOptions(options: MeasureOptions, load: LoadType, catalog: Catalog): BenchmarkOptions {
  const { nCpuMoe, cpuLayers, speculativeTokens, ramBandwidth, serverArgs } = options;
  const kvCache = options.kvCache && normalizePrecision(options.kvCache);
  assertUsage(!options.kvCache || kvCache, `--kv-cache ${options.kvCache} is not a precision. Use ${PRECISION_NAMES}.`);
  assertUsage([undefined, "on", "off"].includes(options.flashAttention), "--flash-attention must be on or off.");
  const silicon = requireCatalogKey(catalog, "silicon", options.silicon);
  const model = requireCatalogKey(catalog, "model", options.model);
  const userConditions = parseUserConditions(options, SERVING_KIND, catalog);
  const conditions = compact({
    kv_cache: kvCache,
    offload: Boolean(nCpuMoe || cpuLayers) || undefined,
    n_cpu_moe: nCpuMoe || undefined,
    cpu_layers: cpuLayers || undefined,
    ram_bandwidth_gbs: ramBandwidth === undefined ? undefined : parseRamBandwidth(ramBandwidth),
    speculative: speculativeTokens !== undefined || undefined,
    speculative_tokens: speculativeTokens,
    server: serverArgs?.length ? { args: serverArgs, ...getObject(userConditions, "server") } : undefined,
  });
  return { ...options, load, silicon, model, conditions: { ...userConditions, ...conditions } };
}
