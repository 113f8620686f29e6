import { cpus } from "node:os";
import { greatest } from "d3-array";
import { parseCpuName } from "#catalog/silicon-names.js";
import type { Catalog } from "#catalog/types.js";
import { parseLaunchSettings } from "#dataset/serving/launch-flags.js";
import type { CellCoordinates } from "#dataset/serving/types.js";
import { compact, getList, getNumber } from "#util/fields.js";
import { type Endpoint, httpGet, isLocalEndpoint } from "../client/http.js";
import { assertMeasurableLaunch, captureServer, parseFingerprintFlags, resolveWeightBytes } from "./capture.js";
import type { BenchmarkClient, BenchmarkOptions, LoadSpec, LoadType } from "./client.js";
import { getHarnessConditions } from "./client.js";
import { runClosedLoop } from "./closed-loop.js";
import { captureHardware } from "./hardware.js";
import { computeMeasurement, SERIAL_EXECUTION_FAILURE } from "./measurement.js";
import { probeOllama, SLOT_PROBE_TOKENS } from "./ollama.js";
import { runOpenLoop } from "./open-loop.js";
import { startPowerSampler } from "./power.js";
import { isContextFull, probePrefixCaching, probeSharedContext } from "./probes.js";
import { runReplay } from "./replay.js";
import type { Requester } from "./requester.js";
import { createRequester } from "./requester.js";
import type { RequestResult } from "./traffic.js";

const MAX_CACHE_PROBE_TOKENS = 2048;
const MIN_CACHE_PROBE_TOKENS = 16;
/** The fraction of the remaining `--minutes` that one probe may use. */
const PROBE_TIME_FRACTION = 0.1;
/** A shorter response may finish before the next long prompt is prefilled, even on a server with several slots. */
const MIN_OUTPUT_TO_INFER_SLOTS = 32;
const OLLAMA_SETTINGS_NOTICE =
  "Ollama does not show its KV cache type or flash attention, which change its speed. State them with --kv-cache f16|q8_0|q4_0 and --flash-attention on|off.";

/**
 * Detects a running server's setup and returns a client that measures it. Throws if the server contradicts a flag,
 * before any GPU time is spent on the sweep.
 */
export async function createServerClient(
  endpoint: Endpoint,
  options: BenchmarkOptions,
  catalog: Catalog,
  cells: readonly CellCoordinates[],
): Promise<BenchmarkClient> {
  const { identity, server, model, launch, captured } = await captureServer(endpoint, options, catalog);
  const pinsSlots = server === "llama.cpp" && options.load !== "open_loop";
  options.log?.("Warming the server up.");
  const requester = await createRequester(endpoint, server, model, pinsSlots);
  const { sentAt, firstTokenAt, lastTokenAt, promptTokens, outputTokens } = requester.sampleCompletion;
  /** Returns how many items of `itemMs` each fit in one probe's time budget. */
  const countWithinProbeBudget = (itemMs: number): number =>
    (((options.deadline ?? Number.POSITIVE_INFINITY) - performance.now()) * PROBE_TIME_FRACTION) / itemMs;
  const fingerprintFlags = parseFingerprintFlags(requester.sampleCompletion.fingerprint);
  const userFlags = getList(captured.conditions, "server.args").map(String);
  // The fingerprint omits prefill context parallelism, which only the user's flags can show.
  const parallelism = parseLaunchSettings([...userFlags, ...fingerprintFlags]);
  assertMeasurableLaunch(parallelism);
  // Without these flags, the setup would count as tensor parallelism over the same devices.
  const args = fingerprintFlags.includes("-ep") && userFlags.length === 0 ? fingerprintFlags : undefined;
  captured.add({
    server: { args },
    devices: fingerprintFlags.length > 0 ? parallelism.devices : undefined,
    speculative: getNumber(requester.sampleCompletion.timings, "draft_n") !== undefined || undefined,
  });
  const slotProbeRequestMs =
    (SLOT_PROBE_TOKENS.prompt * (firstTokenAt - sentAt)) / promptTokens +
    (SLOT_PROBE_TOKENS.output * (lastTokenAt - firstTokenAt)) / outputTokens;
  const batch = Math.min(
    Math.max(2, ...cells.map((cell) => cell.batch)),
    Math.floor(countWithinProbeBudget(slotProbeRequestMs)),
  );
  const ollama =
    server === "ollama" ? await probeOllama(endpoint, requester, { model, options, catalog, batch }) : undefined;
  captured.add(ollama?.conditions ?? {});
  const hardware = captureHardware(
    isLocalEndpoint(endpoint),
    {
      silicon: options.silicon,
      devices: getNumber(captured.conditions, "devices"),
      onCpu: launch.onCpu || ollama?.onCpu,
    },
    catalog,
  );
  captured.add({
    devices: hardware.devices,
    driver: hardware.driver,
    cpu:
      hardware.cpu ??
      (captured.conditions.offload && isLocalEndpoint(endpoint) ? parseCpuName(cpus()[0]?.model ?? "") : undefined),
    power_limit_w: hardware.powerLimitW,
    harness: { ...getHarnessConditions(options.load), pinned_slots: pinsSlots || undefined },
  });
  const w_bytes = resolveWeightBytes(captured.conditions, options.weightBytes, model.weightBytes);

  let slots = ollama?.slots ?? identity.slots ?? launch.slots ?? Number.POSITIVE_INFINITY;
  let isContextShared = false;
  const contextTokens = ollama?.contextTokens ?? model.contextTokens ?? Number.POSITIVE_INFINITY;
  const maxPromptTokens = identity.maxPromptTokens ?? Number.POSITIVE_INFINITY;
  const findExceededLimit: BenchmarkClient["findExceededLimit"] = ({ batch, spread = 0, workload, ...means }) => {
    const longest = greatest(workload ?? [], (request) => request.prompt_tokens + request.output_tokens);
    const prompt = longest?.prompt_tokens ?? Math.round(means.prompt * (1 + spread));
    const output = longest?.output_tokens ?? Math.round(means.output * (1 + spread));
    if (batch > slots) return `the server runs at most ${slots} requests at once`;
    if (prompt > maxPromptTokens) return `the server takes prompts of at most ${maxPromptTokens} tokens`;
    const tokens = prompt + output + (typeof requester.createPrompt(1) === "string" ? 0 : requester.overheadTokens);
    if (tokens > contextTokens) return `the server's context is ${contextTokens} tokens`;
    return isContextShared && batch * tokens > contextTokens
      ? `the server's slots share one context of ${contextTokens} tokens`
      : undefined;
  };
  if (captured.conditions.prefix_caching === undefined) {
    const tokens = Math.min(
      MAX_CACHE_PROBE_TOKENS,
      Math.floor(Math.min(contextTokens, maxPromptTokens) * 0.8),
      Math.max(...cells.map(({ prompt }) => prompt)),
      Math.floor(countWithinProbeBudget((2 * (firstTokenAt - sentAt)) / promptTokens)),
    );
    options.log?.("Looking for a prefix cache.");
    if (tokens >= MIN_CACHE_PROBE_TOKENS) captured.add({ prefix_caching: await probePrefixCaching(requester, tokens) });
  }
  // With a deadline, skip this probe: the sweep detects a shared context from its first failure.
  if (server === "llama.cpp" && !options.deadline)
    isContextShared = await probeSharedContext(
      requester,
      cells.filter((cell) => !findExceededLimit(cell)),
      contextTokens,
    );

  const powerSampler = startPowerSampler(hardware.sensors);
  const lacksOllamaSettings =
    options.flashAttention === undefined || (captured.conditions.kv_cache ?? options.kvBytes) === undefined;
  return {
    labels: {
      source: "measured",
      silicon: hardware.silicon,
      model_name: model.key,
      silicon_provenance: hardware.provenance,
      ...compact({ w_bytes, kv_bytes: options.kvBytes }),
    },
    conditions: captured.conditions,
    notices: ollama && lacksOllamaSettings ? [OLLAMA_SETTINGS_NOTICE] : [],
    findExceededLimit,
    async measureCell(cell, signal) {
      const startedAt = performance.now();
      const results = await sendPass(requester, cell, options.load, signal);
      const measurement = computeMeasurement(results, cell, requester.overheadTokens, options.load);
      if (!("failure" in measurement)) return { ...measurement, ...powerSampler.getMeanPowerSince(startedAt) };
      if (measurement.failure === SERIAL_EXECUTION_FAILURE && cell.output >= MIN_OUTPUT_TO_INFER_SLOTS) slots = 1;
      if (server === "llama.cpp" && isContextFull(measurement.failure)) isContextShared = true;
      return measurement;
    },
    isAlive: async () => ![0, 502, 503, 504].includes((await httpGet(endpoint, "/v1/models")).status),
    close: powerSampler.stop,
  };
}

function sendPass(requester: Requester, spec: LoadSpec, load: LoadType, signal: AbortSignal): Promise<RequestResult[]> {
  if (spec.workload) return runReplay(requester, spec.workload, spec.sharedPrefix ?? 0, signal);
  if (load !== "burst") return (spec.rate ? runOpenLoop : runClosedLoop)(requester, spec, signal);
  const prompts = Array.from({ length: spec.batch }, () => requester.createPrompt(spec.prompt));
  return requester.send(prompts, spec.output, { signal });
}
