import { setMaxListeners } from "node:events";
import { setImmediate } from "node:timers/promises";
import type { LoadSpec } from "./client.js";
import type { Requester } from "./requester.js";
import type { RequestResult } from "./traffic.js";
import { createRequestSource, sendPreparedRequest } from "./traffic.js";

const MIN_ROUNDS = 2;
const MIN_REQUESTS = 4;

/**
 * Runs `batch` concurrent users, each sending a new request when its previous one finishes. Each user's first request
 * is ramp-up and is discarded. There is no ramp-down: all users keep sending until the slowest has finished
 * `roundCount` measured requests, and the requests still in flight are then cancelled.
 */
export async function runClosedLoop(
  requester: Requester,
  spec: LoadSpec,
  signal: AbortSignal,
): Promise<RequestResult[]> {
  const { batch, spread, minRequestCount = MIN_REQUESTS } = spec;
  // An even count gives each user's requests the mean lengths.
  const roundCount = 2 * Math.ceil(Math.max(MIN_ROUNDS, minRequestCount / batch) / 2);
  const createUserRequests = createRequestSource(requester, spec);
  // Generate prompts in advance: doing so during the loop would delay the timestamps of other users' tokens.
  const users = Array.from({ length: batch }, (_, slot) => {
    const rampUp = createUserRequests().next().value;
    // Where lengths vary, users also start at different points of a response, as they would after a long time.
    if (spread) rampUp.lengths.output = Math.max(2, Math.round((spec.output * (slot + 1)) / batch));
    const source = createUserRequests();
    return { source, preparedRequests: [rampUp, ...Array.from({ length: roundCount + 1 }, () => source.next().value)] };
  });
  const controller = new AbortController();
  const stopSignal = AbortSignal.any([signal, controller.signal]);
  setMaxListeners(0, stopSignal);
  const results: RequestResult[] = [];
  let unfinishedUserCount = batch;
  const runUser = async (firstSlot: number): Promise<void> => {
    for (let round = 0; !stopSignal.aborted; round++) {
      const { source, preparedRequests } = users[firstSlot]!;
      const request = preparedRequests[round] ?? source.next().value;
      const result = await sendPreparedRequest(requester, request, { firstSlot, signal: stopSignal });
      if (controller.signal.aborted) return;
      if ((round > 0 && (!spread || round <= roundCount)) || "failure" in result) results.push(result);
      if ("failure" in result || (round === roundCount && --unfinishedUserCount === 0)) controller.abort();
      // Yield, so that responses that finished together are all timestamped before any user reconnects.
      await setImmediate();
    }
  };
  await Promise.all(Array.from({ length: batch }, (_, slot) => runUser(slot)));
  return signal.aborted ? [{ failure: "interrupted" }] : results;
}
