import { setMaxListeners } from "node:events";
import { setTimeout } from "node:timers/promises";
import { shuffle } from "d3-array";
import { mean } from "es-toolkit";
import type { LoadSpec } from "./client.js";
import type { Requester } from "./requester.js";
import type { PreparedRequest, RequestResult } from "./traffic.js";
import { createRequestSource, sendPreparedRequest } from "./traffic.js";

const MIN_REQUESTS = 24;
/** A pass lasts at least this many request latencies, so that a growing queue becomes visible. */
const MIN_DURATION_IN_LATENCIES = 4;
const MAX_IN_FLIGHT = 1024;
const INTERVALS_PER_BLOCK = 8;

/**
 * Yields exponential inter-arrival times by stratified sampling: each block is a shuffled set of evenly spaced
 * quantiles, scaled so that its mean is exactly `1000 / rate` ms.
 */
function* generateIntervalsMs(rate: number): Generator<number, never> {
  const quantiles = Array.from(
    { length: INTERVALS_PER_BLOCK },
    (_, index) => -Math.log(1 - (index + 0.5) / INTERVALS_PER_BLOCK),
  );
  for (;;) yield* shuffle(quantiles.map((quantile) => (1000 * quantile) / mean(quantiles) / rate));
}

/**
 * Sends `rate` requests per second, regardless of how fast the server responds. Requests sent before the first response
 * finishes are ramp-up and are discarded. Sending continues until the last measured request has finished, and the
 * requests still in flight are then cancelled.
 */
export async function runOpenLoop(requester: Requester, spec: LoadSpec, signal: AbortSignal): Promise<RequestResult[]> {
  const { rate, minRequestCount = 0 } = spec;
  const source = createRequestSource(requester, spec)();
  const controller = new AbortController();
  const stopSignal = AbortSignal.any([signal, controller.signal]);
  setMaxListeners(0, stopSignal);
  const results: RequestResult[] = [];
  const intervalsMs = generateIntervalsMs(rate!);
  // The number of requests to measure. It is 0 until the first response gives a latency.
  let targetCount = 0;
  let measuredCount = 0;
  let inFlightCount = 0;
  const sendRequest = async (request: PreparedRequest): Promise<void> => {
    const isMeasured = measuredCount < targetCount;
    if (isMeasured) measuredCount++;
    inFlightCount++;
    const result = await sendPreparedRequest(requester, request, { signal: stopSignal });
    inFlightCount--;
    if (stopSignal.aborted) return;
    if (isMeasured || "failure" in result) results.push(result);
    if ("failure" in result || (isMeasured && results.length === targetCount)) return controller.abort();
    const requestsForMinDuration = (MIN_DURATION_IN_LATENCIES * rate! * (result.lastTokenAt - result.sentAt)) / 1000;
    if (targetCount === 0)
      targetCount =
        INTERVALS_PER_BLOCK *
        Math.ceil(Math.max(MIN_REQUESTS, minRequestCount, requestsForMinDuration) / INTERVALS_PER_BLOCK);
  };
  for (let nextSendAt = performance.now(); !stopSignal.aborted; nextSendAt += intervalsMs.next().value) {
    const request = source.next().value;
    await setTimeout(Math.max(0, nextSendAt - performance.now()), undefined, { signal: stopSignal }).catch(() => {});
    if (inFlightCount >= MAX_IN_FLIGHT) {
      controller.abort();
      return [
        {
          failure: `its queue grew until ${inFlightCount} requests were in flight, so it has no steady latency; use a lower rate`,
        },
      ];
    }
    if (!stopSignal.aborted) void sendRequest(request);
  }
  return signal.aborted ? [{ failure: "interrupted" }] : results;
}
