// Generates the requests of a burst, a closed loop or an open loop. Equal arguments give equal requests.

import { mean, once } from "es-toolkit";
import type { CellCoordinates, LoadShape } from "#dataset/serving/types.js";
import { sortedBy } from "#util/collections.js";
import { createSeededRandom } from "#util/statistics.js";
import type { SimulatedRequest } from "./scheduler.js";

export interface Traffic extends CellCoordinates, LoadShape {
  /** Prompt and output lengths are uniform within ± this fraction of their mean. */
  spread?: number | undefined;
  /** The number of tokens that all prompts begin with. */
  sharedPrefix?: number | undefined;
  /**
   * A closed loop's request count divided by `batch`. The first wave is a burst, and is included, as benchmark tools
   * do.
   */
  waves?: number | undefined;
  /** For a replay with sessions, the mean number of prompt tokens that an unlimited prefix cache would hold. */
  reusableTokens?: number | undefined;
  /** The mean tokens that a step of speculative decoding yields for a sequence, including the bonus token. */
  acceptanceLength?: number | undefined;
  /** True for a closed loop that has run for a long time: it has no opening burst, and `waves` does not apply. */
  steadyState?: boolean | undefined;
  /** "even" spaces an open loop's requests equally. Any other value gives Poisson arrivals. */
  arrivals?: "even" | "bursty" | null | undefined;
  /**
   * A request log to replay. Its lengths are used as they are, and `prompt`, `output` and `rate` are the log's means.
   */
  workload?: readonly SimulatedRequest[] | undefined;
}

/** Unless a query says otherwise, the lengths of sustained traffic vary by this fraction. */
export const DEFAULT_SPREAD = 0.2;

const INTERVALS_PER_BLOCK = 64;
// The increments of the R2 low-discrepancy sequence: their multiples modulo 1 cover the unit square uniformly.
const PROMPT_STRIDE = 0.7548776662466927;
const OUTPUT_STRIDE = 0.5698402909980532;

/**
 * Returns exponentially distributed inter-arrival times with a mean of 1, by stratified sampling: each of 64 blocks is
 * a different seeded permutation of the same 64 quantiles.
 */
const getUnitIntervals = once(() => {
  const random = createSeededRandom(1);
  const quantiles = Array.from(
    { length: INTERVALS_PER_BLOCK },
    (_, index) => -Math.log(1 - (index + 0.5) / INTERVALS_PER_BLOCK),
  );
  const meanInterval = mean(quantiles);
  return quantiles.flatMap(() =>
    sortedBy(
      quantiles.map((interval) => [interval / meanInterval, random()] as const),
      ([, sortKey]) => sortKey,
    ).map(([interval]) => interval),
  );
});

/** Returns `requestCount` requests. Without a `rate`, all have `sent_ms` 0. */
export function generateRequests(
  { prompt, output, rate, spread = 0, arrivals }: Traffic,
  requestCount: number,
): SimulatedRequest[] {
  const requests: SimulatedRequest[] = [];
  const intervals = rate && arrivals !== "even" ? getUnitIntervals() : [1];
  const relativeRange = requestCount > 1 ? 2 * Math.min(1, spread) : 0;
  for (let index = 0, sent_ms = 0; index < requestCount; index++) {
    const promptScale = 1 + relativeRange * (((0.5 + index * PROMPT_STRIDE) % 1) - 0.5);
    const outputScale = 1 + relativeRange * (((0.5 + index * OUTPUT_STRIDE) % 1) - 0.5);
    requests.push({
      sent_ms,
      prompt_tokens: Math.max(1, Math.round(prompt * promptScale)),
      output_tokens: Math.max(2, Math.round(output * outputScale)),
    });
    if (rate) sent_ms += (1000 * intervals[index % intervals.length]!) / rate;
  }
  return requests;
}

/** Returns a copy of `requests` with each `sent_ms` multiplied by `factor`. */
export function scaleArrivalTimes(requests: readonly SimulatedRequest[], factor: number): SimulatedRequest[] {
  return requests.map((request) => ({ ...request, sent_ms: request.sent_ms * factor }));
}
