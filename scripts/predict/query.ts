// Validates the queries of `estimate` and `plan`, and resolves their names to catalog keys.

import { mean } from "es-toolkit";
import { resolveLaunchedDeployment } from "#calibration/prior/measured-setup.js";
import { requireCatalogKey } from "#catalog/names.js";
import { formatBitsLabel, getMinBytesPerValue, normalizePrecision, PRECISION_NAMES } from "#catalog/precision.js";
import type { Catalog } from "#catalog/types.js";
import { normalizeServerName } from "#dataset/normalize-names.js";
import type { LoadShape } from "#dataset/serving/types.js";
import type { Deployment } from "#perf-model/deployment.js";
import type { SimulatedRequest } from "#perf-model/scheduler.js";
import { MIN_TOKEN_BUDGET, resolveSchedulerConfig } from "#perf-model/scheduler-config.js";
import { computeReusableTokens } from "#perf-model/sessions.js";
import type { Traffic } from "#perf-model/traffic.js";
import { sortedBy } from "#util/collections.js";
import { assertUsage, UsageError } from "#util/errors.js";
import { formatNumber, formatPercent, plural, quote } from "#util/format.js";
import { computeRelativeGap, extent } from "#util/statistics.js";
import type { SetupSnapshot } from "./dataset.js";
import type { DeploymentOptions, ResolvedDeploymentOptions } from "./deployment-options.js";
import { resolveDeploymentOptions } from "./deployment-options.js";

/** The query fields that `estimate` and `plan` share. */
export interface WorkloadQuery extends DeploymentOptions {
  model: string;
  /** The prompt and output lengths in tokens. Both are required unless `workload` is set. */
  prompt?: number | undefined;
  output?: number | undefined;
  /** Requests per second, with random (Poisson) arrivals. */
  rate?: number | undefined;
  /** Requests to replay. */
  workload?: readonly SimulatedRequest[] | undefined;
  /** Lengths vary uniformly by this fraction (0 to 1) in both directions. */
  spread?: number | undefined;
  /** The length in tokens of a prefix that all prompts share. It is included in `prompt`. */
  sharedPrefix?: number | undefined;
  /** NAME or NAME@VERSION. */
  server?: string | undefined;
  weights?: string | undefined;
  tokenBudget?: number | undefined;
  maxSequences?: number | undefined;
  split?: Deployment["split"] | undefined;
}

/** The traffic to predict. If `load` is undefined, each setup uses the load shape that it was measured with. */
export type Workload = Omit<Traffic, keyof LoadShape> & { load?: LoadShape["load"] | undefined };

export interface ResolvedQuery
  extends Pick<WorkloadQuery, "model" | "weights" | "server" | "tokenBudget" | "maxSequences" | "split">,
    ResolvedDeploymentOptions {
  version: string | undefined;
  traffic: Workload;
  /** The prompt plus output tokens of the longest request. */
  longest: number;
}

export const MAX_REPLAYED_REQUESTS = 100_000;
const MAX_COUNT = 1e9;

const isCount = (value: number | undefined, minValue = 1): boolean =>
  value === undefined || (Number.isInteger(value) && value >= minValue && value <= MAX_COUNT);

/**
 * Validates `query` and resolves its names to catalog keys. Throws UsageError for an invalid field. `concurrent`
 * describes the concurrency flag: `--batch` for `estimate`, `--users` for `plan`.
 */
export function resolveWorkloadQuery(
  query: WorkloadQuery,
  concurrent: { name: string; count: number | undefined; maxCount?: number },
  catalog: Catalog,
): ResolvedQuery {
  const { rate, workload, spread, sharedPrefix, tokenBudget, maxSequences, split } = query;
  const model = requireCatalogKey(catalog, "model", String(query.model));
  const { name, count, maxCount = MAX_COUNT } = concurrent;
  const loadFlags = Object.entries({ [name]: count, rate, workload })
    .filter(([, value]) => value !== undefined)
    .map(([flag]) => `--${flag}`);
  assertUsage(
    loadFlags.length === 1,
    `Give one of --${name}, --rate and --workload; got ${loadFlags.join(" and ") || "none"}.`,
  );
  assertUsage(
    isCount(count) && (count ?? 1) <= maxCount,
    `--${name} must be an integer from 1 to ${maxCount}; got ${quote(count)}.`,
  );
  assertUsage(
    rate === undefined || (rate >= 1e-6 && rate <= 1e6),
    `--rate must be from 0.000001 to 1000000 requests per second; got ${quote(rate)}.`,
  );
  assertUsage(
    spread === undefined || (spread >= 0 && spread <= 1),
    `--spread must be a fraction from 0 to 1, such as 0.2 for lengths that vary by 20% either way; got ${quote(spread)}.`,
  );
  assertUsage(
    isCount(tokenBudget, MIN_TOKEN_BUDGET),
    `--token-budget must be an integer from ${MIN_TOKEN_BUDGET} to ${MAX_COUNT}; got ${quote(tokenBudget)}.`,
  );
  assertUsage(
    isCount(maxSequences),
    `--max-sequences must be an integer from 1 to ${MAX_COUNT}; got ${quote(maxSequences)}.`,
  );
  assertUsage(
    [undefined, "tensor", "layer", "expert"].includes(split),
    `--split must be tensor, layer or expert; got ${quote(split)}.`,
  );
  const weights = query.weights ? normalizePrecision(query.weights) : undefined;
  assertUsage(weights || !query.weights, `--weights "${query.weights}" is not a precision. Use ${PRECISION_NAMES}.`);
  const { traffic, longest } = workload ? resolveReplay(query, workload) : resolveSyntheticTraffic(query, count ?? 1);
  assertUsage(
    isCount(sharedPrefix, 0) && (sharedPrefix ?? 0) < traffic.prompt,
    `--shared-prefix must be an integer of 0 or more, below the prompt length of ${traffic.prompt} tokens; got ${quote(sharedPrefix)}.`,
  );
  const [server, version] = query.server?.split("@") ?? [];
  const options = resolveDeploymentOptions(query);
  const { shape } = catalog.models.get(model)!;
  for (const [flag, isSet] of Object.entries({ "--split expert": split === "expert", "--n-cpu-moe": options.nCpuMoe }))
    assertUsage(!isSet || !shape || shape.moe, `${flag} needs a mixture-of-experts model, and ${model} is dense.`);
  assertUsage(
    !(options.nCpuMoe || options.cpuLayers) || !server || normalizeServerName(server).endsWith("llama.cpp"),
    `--n-cpu-moe and --cpu-layers are settings of llama.cpp; got --server ${quote(server)}.`,
  );
  return {
    ...options,
    model,
    weights,
    server: server ? normalizeServerName(server) : undefined,
    version,
    tokenBudget,
    maxSequences,
    split,
    traffic: { ...traffic, sharedPrefix, acceptanceLength: options.acceptanceLength },
    longest,
  };
}

function resolveSyntheticTraffic(
  { prompt, output, rate, spread }: WorkloadQuery,
  batch: number,
): Pick<ResolvedQuery, "traffic" | "longest"> {
  assertUsage(prompt !== undefined, "--prompt is required without --workload. Give the prompt length in tokens.");
  assertUsage(output !== undefined, "--output is required without --workload. Give the output length in tokens.");
  assertUsage(
    prompt >= 1 && prompt <= MAX_COUNT,
    `--prompt must be from 1 to ${MAX_COUNT} tokens; got ${quote(prompt)}.`,
  );
  assertUsage(
    output >= 1 && output <= MAX_COUNT,
    `--output must be from 1 to ${MAX_COUNT} tokens; got ${quote(output)}.`,
  );
  return {
    traffic: { batch, prompt, output, rate, spread, ...(rate && { load: "open_loop" }) },
    longest: (prompt + output) * (1 + (spread ?? 0)),
  };
}

export function resolveReplay(
  { prompt, output, spread }: Partial<WorkloadQuery>,
  requests: readonly SimulatedRequest[],
): Pick<ResolvedQuery, "traffic" | "longest"> {
  const lengthFlags = { prompt: prompt ?? undefined, output: output ?? undefined, spread };
  for (const [flag, value] of Object.entries(lengthFlags))
    assertUsage(
      value === undefined,
      `--${flag} must be omitted with --workload, which has its own lengths; got ${quote(value)}.`,
    );
  assertUsage(
    requests.length > 0 && requests.length <= MAX_REPLAYED_REQUESTS,
    `--workload must have from 1 to ${MAX_REPLAYED_REQUESTS} requests; got ${requests.length}.`,
  );
  const invalidIndex = requests.findIndex(
    (row) => !(Number.isFinite(row.sent_ms) && isCount(row.prompt_tokens ?? 0) && isCount(row.output_tokens ?? 0)),
  );
  if (invalidIndex >= 0) {
    const { sent_ms, prompt_tokens, output_tokens } = requests[invalidIndex]!;
    throw new UsageError(
      `Request ${invalidIndex + 1} of --workload must have a finite sent_ms, and integer prompt_tokens and output_tokens from 1 to ${MAX_COUNT}; got ${quote(sent_ms)}, ${quote(prompt_tokens)} and ${quote(output_tokens)}.`,
    );
  }
  const invalidPrefixIndex = requests.findIndex(
    ({ prefix_tokens, prompt_tokens }) => !isCount(prefix_tokens, 0) || (prefix_tokens ?? 0) > prompt_tokens,
  );
  assertUsage(
    invalidPrefixIndex < 0,
    `Request ${invalidPrefixIndex + 1} of --workload must have an integer prefix_tokens from 0 to its prompt_tokens; got ${quote(requests[invalidPrefixIndex]?.prefix_tokens)}.`,
  );
  const sortedRequests = sortedBy(requests, ({ sent_ms }) => sent_ms);
  const workload = sortedRequests.map(({ sent_ms, prompt_tokens, output_tokens, session, prefix_tokens }) => ({
    sent_ms: sent_ms - sortedRequests[0]!.sent_ms,
    prompt_tokens,
    output_tokens,
    // Requests that state a prefix but no session all share it.
    session: session ?? (prefix_tokens ? "" : undefined),
    prefix_tokens,
  }));
  const durationMs = workload.at(-1)!.sent_ms;
  return {
    traffic: {
      batch: 1,
      load: "open_loop",
      prompt: mean(workload.map((row) => row.prompt_tokens)),
      output: mean(workload.map((row) => row.output_tokens)),
      rate: durationMs > 0 ? (1000 * (workload.length - 1)) / durationMs : undefined,
      workload,
      reusableTokens: computeReusableTokens(workload),
    },
    longest: extent(workload.map((row) => row.prompt_tokens + row.output_tokens))[1],
  };
}

/** Returns a warning if the longest request exceeds the model's context length, and otherwise an empty list. */
export function getContextLengthWarnings(
  { model, longest }: Pick<ResolvedQuery, "model" | "longest">,
  catalog: Catalog,
): string[] {
  const contextTokens = catalog.models.get(model)?.context_tokens ?? Number.POSITIVE_INFINITY;
  return longest > contextTokens
    ? [
        `Prompt and output exceed the context of ${model}, which is ${contextTokens} tokens: the longest request has ${Math.round(longest)}.`,
      ]
    : [];
}

const isSameCount = (a: number | undefined, b: number | null): boolean => (a ?? 0) === (b ?? 0);

/** True if `setup` matches the model, server, version, precisions, split, speculation and offload that `query` specifies. */
export function isSetupMatchingQuery(
  setup: SetupSnapshot["calibration"],
  query: ResolvedQuery,
  catalog: Catalog,
): boolean {
  const { model, server, version, weights, split } = query;
  if (setup.model !== model || (server && setup.server !== server) || (version && setup.server_version !== version))
    return false;
  if (weights && setup.weights !== weights && setup.weights !== formatBitsLabel(getMinBytesPerValue(weights)))
    return false;
  const { kvCache, speculativeTokens, nCpuMoe, cpuLayers } = query;
  if (kvCache && getMinBytesPerValue(kvCache) !== getMinBytesPerValue(setup.kv_cache ?? "f16")) return false;
  if (speculativeTokens && setup.speculative_tokens !== speculativeTokens) return false;
  if (
    (nCpuMoe ?? cpuLayers) !== undefined &&
    !(
      isSameCount(nCpuMoe, setup.n_cpu_moe) &&
      isSameCount(cpuLayers, setup.cpu_layers) &&
      setup.offload === Boolean(nCpuMoe || cpuLayers)
    )
  )
    return false;
  return (
    !split || setup.devices === 1 || (resolveLaunchedDeployment(setup, catalog)?.deployment.split ?? split) === split
  );
}

/** True if `setup` was launched with the token budget, sequence limit and host bandwidth that `query` specifies, if any. */
export function hasQueriedSettings(
  setup: SetupSnapshot["calibration"],
  query: ResolvedQuery,
  catalog: Catalog,
): boolean {
  const { tokenBudget, maxSequences, ramBandwidth } = query;
  if (ramBandwidth && setup.offload && computeRelativeGap(ramBandwidth, setup.ram_bandwidth_gbs ?? 0) > 0.05)
    return false;
  const launched = (tokenBudget ?? maxSequences) && resolveLaunchedDeployment(setup, catalog);
  if (!launched) return true;
  const config = resolveSchedulerConfig(launched.deployment, { ...launched.settings, clock: "client" });
  // Two sequence limits are equivalent if the load reaches neither.
  const { rate, batch } = query.traffic;
  const countSlots = (limit: number): number => (rate ? limit : Math.min(limit, batch));
  return (
    (tokenBudget ?? config.tokenBudget) === config.tokenBudget &&
    countSlots(maxSequences ?? config.maxSequences) === countSlots(config.maxSequences)
  );
}

export function formatWorkloadSummary(
  { workload, batch, rate, prompt, output, spread, sharedPrefix }: Workload,
  concurrent = `batch ${batch}`,
): string {
  const rateLabel = rate && `${formatNumber(rate)} requests/s`;
  const load = workload
    ? `${plural(workload.length, "request")} replayed${rateLabel ? ` at ${rateLabel}` : ""}`
    : rateLabel || concurrent;
  const details = [spread && `lengths ±${formatPercent(spread)}`, sharedPrefix && `${sharedPrefix} tokens shared`];
  return [load, `prompt ${Math.round(prompt)}`, `output ${Math.round(output)}`, ...details].filter(Boolean).join(", ");
}

/** Validates `prices` and returns them by silicon key. */
export function resolvePrices(
  prices: Readonly<Record<string, number>> | undefined,
  catalog: Catalog,
): Map<string, number> {
  return new Map(
    Object.entries(prices ?? {}).map(([name, price]) => {
      assertUsage(
        price >= 0 && Number.isFinite(price),
        `--prices: the price of ${name} must be a finite number, 0 or more; got ${quote(price)}.`,
      );
      return [requireCatalogKey(catalog, "silicon", name), price];
    }),
  );
}
