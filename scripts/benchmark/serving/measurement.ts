import { sum } from "es-toolkit";
import {
  computeMeanLengths,
  computeRequestLatency,
  RAISE_CONCURRENCY_ADVICE,
  wasServedSequentially,
} from "#dataset/serving/requests.js";
import type { CellCoordinates } from "#dataset/serving/types.js";
import type { BenchmarkResult } from "#importers/result.js";
import { extent } from "#util/statistics.js";
import type { Completion, RequestFailure } from "../client/stream.js";
import type { LoadSpec, LoadType, PassMeasurement } from "./client.js";
import type { RequestLengths, RequestResult } from "./traffic.js";

// Unique prompts can still share a token or two by chance.
const CACHED_TOKEN_TOLERANCE = 4;
/** A prefix of text has only about the intended number of tokens. */
const PREFIX_TOLERANCE = 1.3;
const MIN_CHECKED_REPLAY_OUTPUT = 16;
const MIN_PROMPT_FRACTION = 0.8;

export const SERIAL_EXECUTION_FAILURE = `no two responses overlapped, so the server runs one request at a time; ${RAISE_CONCURRENCY_ADVICE}`;

/**
 * Reduces one pass's `results` to a measurement with its per-request timings. A burst uses the maximum TTFT and the
 * median TPOT; other loads use means. Returns a failure if any request failed or is invalid.
 */
export function computeMeasurement(
  results: readonly RequestResult[],
  cell: LoadSpec,
  overheadTokens: number,
  load: LoadType = "burst",
): PassMeasurement | RequestFailure {
  const failedResult = results.find((result) => "failure" in result);
  if (failedResult) return failedResult;
  const completions = results as Exclude<RequestResult, RequestFailure>[];
  const [, maxOutputTokens] = extent(completions.map(({ outputTokens }) => outputTokens));
  // A short response of a replay can arrive in one piece without any buffering.
  const failure = completions
    .filter(({ lengths }) => !cell.workload || lengths!.output >= MIN_CHECKED_REPLAY_OUTPUT)
    .map((completion) =>
      findCompletionError(
        completion,
        completion.lengths ?? { ...cell, cacheableTokens: 0 },
        overheadTokens,
        load === "burst" && cell.batch > 1 && !cell.spread ? maxOutputTokens : 0,
      ),
    )
    .find(Boolean);
  if (failure) return { failure };
  const roundTo = (value: number, decimals: number): number => Number(value.toFixed(decimals));
  const [startedAt] = extent(completions.map(({ sentAt }) => sentAt));
  const requests = completions.map((completion) => ({
    sent_ms: roundTo(completion.sentAt - startedAt, 4),
    first_token_ms: roundTo(completion.firstTokenAt - startedAt, 4),
    last_token_ms: roundTo(completion.lastTokenAt - startedAt, 4),
    prompt_tokens: completion.promptTokens,
    output_tokens: completion.outputTokens,
    // The number of tokens in the first streamed chunk.
    first_tokens: completion.firstChunkTokens,
  }));
  if (load !== "open_loop" && wasServedSequentially(requests, Math.min(cell.batch, requests.length)))
    return { failure: SERIAL_EXECUTION_FAILURE };
  const { prompt, output } = computeMeanLengths(requests);
  const { ttft_ms, tpot_ms } = computeRequestLatency(requests, load === "burst" ? "tail" : "mean");
  return {
    avg_prompt_tokens: roundTo(prompt, 3),
    avg_output_tokens: roundTo(output, 3),
    measured_ttft_ms: roundTo(ttft_ms, 4),
    measured_tpot_ms: roundTo(tpot_ms, 6),
    requests,
  };
}

/** Returns why `completion` is invalid, if it is. `maxOutputTokens` is the longest output of its burst, or 0. */
function findCompletionError(
  completion: Completion,
  { prompt, output, cacheableTokens }: RequestLengths,
  overheadTokens: number,
  maxOutputTokens: number,
): string | undefined {
  const { promptTokens, outputTokens, cachedTokens = 0 } = completion;
  if (cachedTokens > PREFIX_TOLERANCE * cacheableTokens + overheadTokens + CACHED_TOKEN_TOLERANCE)
    return `${cachedTokens} prompt tokens came from the prefix cache`;
  if (promptTokens < prompt * MIN_PROMPT_FRACTION)
    return `the server shortened the prompt to ${promptTokens} tokens; raise its context length`;
  if (completion.finishReason === "length" && outputTokens < output * 0.98)
    return `the response was truncated at ${outputTokens} tokens; raise the server's context length`;
  if (outputTokens < 2) return "the model stopped after one token";
  if (outputTokens < maxOutputTokens / 2)
    return `one response stopped at ${outputTokens} tokens, so the batch size was not sustained`;
  if (completion.lastTokenAt <= completion.firstTokenAt || outputTokens <= completion.firstChunkTokens)
    return "the whole response arrived at once; something is buffering the stream";
  return undefined;
}

/** Converts a measurement to the type that result validation takes. */
export function measurementToResult(
  { requests = [], ...measurement }: PassMeasurement,
  { batch, rate }: CellCoordinates,
  load: LoadType,
): BenchmarkResult {
  const totalLatencyMs = sum(requests.map((row) => row.last_token_ms - row.sent_ms));
  const medianLatency = computeRequestLatency(requests, "median");
  return {
    line: 1,
    batch: rate ? undefined : batch,
    prompt: measurement.avg_prompt_tokens,
    output: measurement.avg_output_tokens,
    ttftMs: measurement.measured_ttft_ms,
    tpotMs: measurement.measured_tpot_ms,
    requests,
    client: {
      completed: requests.length,
      rate,
      loadType: rate ? undefined : load,
      // Little's law, which applies because the load was sustained before and after the measured requests.
      inFlight: rate === undefined ? undefined : (rate * totalLatencyMs) / 1000 / requests.length,
      medianTtftMs: load === "burst" ? undefined : medianLatency.ttft_ms,
    },
    conditions: {},
    errors: [],
  };
}
