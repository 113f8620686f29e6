// A trial is the result of `measure` on the traffic of a plan. Its timings may include prefix cache hits, or mix many
// lengths, so it is never a cell of the corpus. In a private directory it corrects that team's predictions.

import { greatest } from "d3-array";
import { fitSetupFactors } from "#calibration/factors.js";
import type { Catalog } from "#catalog/types.js";
import { formatSetupLabel } from "#dataset/serving/labels.js";
import type { Cell } from "#dataset/serving/types.js";
import type { SimulatedRequest } from "#perf-model/scheduler.js";
import type { Trial } from "#schema/generated-types.js";
import { findFirstInteger } from "#util/collections.js";
import { sha256 } from "#util/hash.js";
import type { SetupSnapshot } from "./dataset.js";

/** A stored trial must stay within the size limit of a document. */
const MAX_TRIAL_REQUESTS = 5000;

export const computeTrialId = (trial: Trial): string => `trial-${sha256(JSON.stringify(trial)).slice(0, 10)}`;

export function toTrialSnapshot(trial: Trial, catalog: Catalog): SetupSnapshot {
  const { ttft_ms, tpot_ms, batch, rate, prompt, output, length_spread, acceptance_length, shared_prefix, requests } =
    trial;
  const cell = {
    ...{ batch, rate, prompt, output, length_spread, acceptance_length, ttft_ms, tpot_ms },
    ...{
      ttft_min_ms: ttft_ms,
      ttft_max_ms: ttft_ms,
      tpot_min_ms: tpot_ms,
      tpot_max_ms: tpot_ms,
      repetitions: 1,
      runs: 1,
    },
    trial: { shared_prefix, requests },
  } as Cell;
  const setup = {
    setup: computeTrialId(trial),
    silicon: trial.silicon,
    model: trial.model,
    weights: trial.weights,
    devices: trial.devices,
    server: trial.server,
    server_version: trial.server_version,
    server_args: trial.server_args ?? null,
    kv_cache: trial.kv_cache ?? null,
    speculative: trial.speculative_tokens !== undefined,
    speculative_tokens: trial.speculative_tokens ?? null,
    offload: (trial.n_cpu_moe ?? trial.cpu_layers) !== undefined,
    n_cpu_moe: trial.n_cpu_moe ?? null,
    cpu_layers: trial.cpu_layers ?? null,
    ram_bandwidth_gbs: trial.ram_bandwidth_gbs ?? null,
    load: trial.load,
    ttft_statistic: trial.load === "burst" ? "tail" : "mean",
    harness: "tracebank",
    clock: "client",
    status: "single run",
    private: true,
    random_weights: false,
    weights_variant: null,
    power_limit_w: null,
    clock_limit_mhz: null,
    arrivals: null,
    cpu: null,
    variant: "trial",
  } as const;
  const calibration = { ...setup, contributors: [], label: formatSetupLabel(setup, "trial") };
  return { calibration: { ...calibration, ...fitSetupFactors(calibration, [cell], catalog) }, cells: [cell] };
}

/**
 * Returns the part of `requests` that `measure` replays: the window of `maxDurationMs` with the most tokens. A prefix is
 * cut to the session's previous prompt, since a client cannot send a response back token for token. Sessions are
 * numbered, so that their names are never stored.
 */
export function selectReplayWindow(requests: readonly SimulatedRequest[], maxDurationMs: number): SimulatedRequest[] {
  const cumulativeTokens = [0];
  for (const { prompt_tokens, output_tokens } of requests)
    cumulativeTokens.push(cumulativeTokens.at(-1)! + prompt_tokens + output_tokens);
  const findEnd = (start: number): number =>
    findFirstInteger(
      start + 1,
      Math.min(requests.length, start + MAX_TRIAL_REQUESTS) - 1,
      (index) => requests[index]!.sent_ms > requests[start]!.sent_ms + maxDurationMs,
    );
  const start = greatest(requests.keys(), (index) => cumulativeTokens[findEnd(index)]! - cumulativeTokens[index]!)!;
  const sessions = new Map<string, { name: string; promptTokens: number }>();
  return requests
    .slice(start, findEnd(start))
    .map(({ sent_ms, prompt_tokens, output_tokens, session, prefix_tokens = prompt_tokens }) => {
      const request = { sent_ms: sent_ms - requests[start]!.sent_ms, prompt_tokens, output_tokens };
      if (session === undefined) return request;
      const { name, promptTokens } = sessions.get(session) ?? { name: String(sessions.size), promptTokens: 0 };
      sessions.set(session, { name, promptTokens: prompt_tokens });
      return { ...request, session: name, prefix_tokens: Math.min(prefix_tokens, promptTokens) };
    });
}
