// A discrete-event simulation of a continuous-batching server.

import FlatQueue from "flatqueue";
import type { Deployment } from "./deployment.js";
import { computeAttentionFlops } from "./flops.js";
import { computeKvCacheBytes, computeSequenceBytes } from "./memory.js";
import { PrefixCache } from "./prefix-cache.js";
import type { SchedulerConfig } from "./scheduler-config.js";
import type { StepCostModel } from "./step-cost.js";

export interface EngineModel {
  deployment: Deployment;
  config: SchedulerConfig;
  costs: StepCostModel;
  kvCapacityBytes: number;
}

export interface SimulatedRequest {
  sent_ms: number;
  prompt_tokens: number;
  output_tokens: number;
  /** Requests of one session begin alike. */
  session?: string | undefined;
  /** The number of leading prompt tokens that it shares with the session's earlier requests and responses. */
  prefix_tokens?: number | undefined;
}

export interface RequestStream {
  /** In the order in which they are sent. */
  requests: readonly SimulatedRequest[];
  /** The concurrency of a closed loop: each request after the first `users` is sent when another finishes. */
  users?: number | undefined;
  /** The number of leading requests whose prompts are already prefilled when the simulation starts. */
  prefilledCount?: number | undefined;
  /** The number of tokens that all prompts begin with. One copy of them is in the KV cache from the start. */
  sharedPrefix?: number | undefined;
  /** The mean tokens that a decode step yields for a sequence: above 1 with speculative decoding. */
  acceptanceLength?: number | undefined;
}

/** The timestamps are in ms, by request index. */
export interface ScheduleResult extends Record<"sent" | "firstToken" | "lastToken", Float64Array> {
  /** The fraction of all prompt tokens that the prefix cache held. */
  prefixHitRate: number;
  preemptionCount: number;
}

/**
 * Simulates continuous batching, and returns when each request is sent and receives its first and its last token. The
 * simulation is deterministic.
 *
 * A request first passes through the front end, which handles one at a time:
 *
 *     ready[i] = max(ready[i − 1], sent[i]) + costs.frontEnd(prompt tokens)
 *
 * Requests are admitted and prefilled first come, first served, so three indices into `requests` give their states:
 *
 *     [0, nextPrefillIndex)                 has its first token: decoding or finished
 *     [nextPrefillIndex, nextWaitingIndex)  admitted, with a partly prefilled prompt (at most one between steps)
 *     [nextWaitingIndex, nextUnsentIndex)   has a send time, but is not admitted
 *     [nextUnsentIndex, requests.length)    closed loop only: will be sent when another request finishes
 *
 * A preemption moves the first two indices back to the preempted request. Finished requests after it are then skipped.
 *
 * Each iteration of the main loop has four phases.
 *
 * 1. Schedule prefill. The step has `tokenBudget` tokens, of which each decoding sequence takes one unless
 * `prefillFirst` is set. Prompts fill the rest in order, without their cached prefix. With `chunkedPrefill`, the last
 * prompt is split at the budget and continues in the next step. Without it, a prompt that exceeds the remaining budget
 * waits, unless it is the first of the step. A request is admitted if it was ready when the step was scheduled, fewer
 * than `maxSequences` are running, and the KV cache has capacity for its prompt plus, unless the server `preempts`,
 * `reservedOutputFraction` of its output.
 * If nothing is running, the last two conditions are waived, so that an oversized request cannot block the queue. With
 * `asyncScheduling`, a step is scheduled when the previous one starts. If there is nothing to prefill or decode, the
 * clock advances to the time at which the next request is ready.
 *
 * 2. Advance the clock by `costs.step`. Every decoding sequence gains `acceptanceLength` tokens, except in a step that prefills under
 * `prefillFirst`. Consecutive decode-only steps are merged, up to the next step at which a request finishes or can be
 * admitted: n such steps cost n times one step at the context length halfway through them. The run time of the
 * simulation therefore depends on the number of requests and prefill chunks, and not on the output lengths. If the
 * server `preempts` and the cache cannot grow by one more step, the newest request is dropped from it instead. That
 * request later recomputes its prompt and its output so far.
 *
 * 3. Start decoding. A request whose prompt is complete has its first token, and enters a min-heap keyed by the decode
 * step at which it will finish: `decodeStepCount` + the steps that its remaining output takes.
 *
 * 4. Finish the requests whose key has been reached. Each frees its KV cache and, in a closed loop, sends the next.
 *
 * `costs.requestOverheadMs` is added to each token timestamp. It delays the client, but does not occupy the engine.
 */
export function simulateSchedule(
  { deployment, config, costs, kvCapacityBytes }: EngineModel,
  { requests, users = requests.length, prefilledCount = 0, sharedPrefix = 0, acceptanceLength = 1 }: RequestStream,
): ScheduleResult {
  const sentMs = new Float64Array(requests.length);
  const readyMs = new Float64Array(requests.length);
  const firstTokenMs = new Float64Array(requests.length);
  const lastTokenMs = new Float64Array(requests.length).fill(Number.NaN);
  /** The output tokens that a request had before it was last preempted. */
  const resumedTokens = new Float64Array(requests.length);
  /** The values of `decodeStepCount` at which a request starts and finishes decoding; the latter is -1 once it has stopped. */
  const startSteps = new Float64Array(requests.length);
  const finishSteps = new Float64Array(requests.length);
  /** The KV cache bytes that a request takes at admission, and that it adds in each decode step. */
  const admissionBytes = new Float64Array(requests.length);
  const growthBytes = new Float64Array(requests.length);
  const prefixCache = requests.some(({ session }) => session !== undefined) ? new PrefixCache(deployment) : undefined;
  const getPrefillTokens = (index: number): number => requests[index]!.prompt_tokens + resumedTokens[index]!;
  const isFinished = (index: number): boolean => lastTokenMs[index]! >= 0;

  const updateKvDemand = (index: number): void => {
    const { prompt_tokens, output_tokens } = requests[index]!;
    const prefillTokens = getPrefillTokens(index);
    const sharedBytes =
      sharedPrefix === 0 ? 0 : computeKvCacheBytes(deployment, Math.min(sharedPrefix, prompt_tokens - 1));
    const reservedTokens = config.preempts ? 0 : config.reservedOutputFraction * output_tokens;
    const bytes = computeSequenceBytes(deployment, prefillTokens + reservedTokens);
    admissionBytes[index] = bytes - sharedBytes;
    if (config.preempts)
      growthBytes[index] =
        (acceptanceLength * (computeSequenceBytes(deployment, prompt_tokens + output_tokens) - bytes)) /
        Math.max(1, output_tokens - resumedTokens[index]!);
  };

  let finishedCount = 0;
  let nextPrefillIndex = 0;
  let nextWaitingIndex = 0;
  let nextUnsentIndex = 0;
  const sendNextRequest = (earliestMs: number): void => {
    const index = nextUnsentIndex++;
    const { sent_ms, prompt_tokens } = requests[index]!;
    const frontEndFreeMs = index === 0 ? 0 : readyMs[index - 1]!;
    sentMs[index] = Math.max(sent_ms, earliestMs);
    readyMs[index] =
      index < prefilledCount ? 0 : Math.max(frontEndFreeMs, sentMs[index]!) + costs.frontEnd(prompt_tokens);
    updateKvDemand(index);
  };
  while (nextUnsentIndex < Math.min(users, requests.length)) sendNextRequest(0);

  /** The indices of the decoding requests, keyed by `finishSteps`. An entry of a preempted request stays until it is popped. */
  const decodingHeap = new FlatQueue<number>();
  let decodingCount = 0;
  let runningCount = 0;
  let nowMs = 0;
  let lastStepStartMs = 0;
  let decodeStepCount = 0;
  let stepsSincePrefill = 0;
  /** The sum of the context lengths of the decoding requests, and of their `growthBytes`. */
  let totalContextTokens = 0;
  let totalGrowthBytes = 0;
  let usedKvBytes = computeKvCacheBytes(deployment, sharedPrefix);
  /** The token offset at which a partly prefilled prompt continues, or 0 if there is none. */
  let resumeOffset = 0;
  let preemptionCount = 0;
  let hitTokens = 0;
  let totalPromptTokens = 0;
  const canAdmitNextRequest = (): boolean =>
    runningCount === 0 ||
    (runningCount < config.maxSequences &&
      usedKvBytes + totalGrowthBytes + admissionBytes[nextWaitingIndex]! <= kvCapacityBytes);
  /** The last token of a prompt is always computed, even if the prefix covers it. */
  const getCachedTokens = (index: number): number => {
    const { prompt_tokens, session, prefix_tokens = prompt_tokens } = requests[index]!;
    const sessionTokens = session === undefined ? 0 : Math.min(prefix_tokens, prefixCache!.getCachedTokens(session));
    const isPrefilled = index < prefilledCount && resumedTokens[index] === 0;
    return Math.min(prompt_tokens - 1, isPrefilled ? prompt_tokens : Math.max(sharedPrefix, sessionTokens));
  };
  /** Frees the KV cache of a running request, which has decoded for `stepCount` steps. */
  const stopRequest = (index: number, stepCount: number): void => {
    const { session } = requests[index]!;
    runningCount--;
    usedKvBytes -= admissionBytes[index]! + stepCount * growthBytes[index]!;
    if (session !== undefined) prefixCache!.release(session, getPrefillTokens(index) + stepCount * acceptanceLength);
  };
  const stopDecoding = (index: number): number => {
    const stepCount = decodeStepCount - startSteps[index]!;
    decodingCount--;
    totalContextTokens -= getPrefillTokens(index) + stepCount * acceptanceLength;
    totalGrowthBytes -= growthBytes[index]!;
    stopRequest(index, stepCount);
    return stepCount;
  };
  const preemptNewestRequest = (): void => {
    preemptionCount++;
    if (resumeOffset !== 0) stopRequest(nextPrefillIndex, 0);
    else {
      do nextPrefillIndex--;
      while (isFinished(nextPrefillIndex));
      const stepCount = stopDecoding(nextPrefillIndex);
      resumedTokens[nextPrefillIndex]! += Math.floor(1 + stepCount * acceptanceLength);
      finishSteps[nextPrefillIndex] = -1;
      updateKvDemand(nextPrefillIndex);
    }
    resumeOffset = 0;
    nextWaitingIndex = nextPrefillIndex;
  };
  const peekNextFinishStep = (): number => {
    while (finishSteps[decodingHeap.peek()!] !== decodingHeap.peekValue()) decodingHeap.pop();
    return decodingHeap.peekValue()!;
  };

  while (finishedCount < requests.length) {
    while (runningCount > 1 && usedKvBytes + totalGrowthBytes > kvCapacityBytes && config.preempts)
      preemptNewestRequest();

    // 1. Schedule prefill. The step completes the prompts in [nextPrefillIndex, prefillEndIndex).
    const isReceiving = decodingCount === 0 || stepsSincePrefill % config.receiveIntervalSteps === 0;
    const scheduledAtMs = config.asyncScheduling ? lastStepStartMs : nowMs;
    const prefillBudget = Math.max(
      1,
      config.tokenBudget - (config.prefillFirst ? 0 : decodingCount * (deployment.draftTokens + 1)),
    );
    let prefillTokens = 0;
    let prefillAttentionFlops = 0;
    let promptCount = 0;
    let prefillEndIndex = nextPrefillIndex;
    while (prefillEndIndex < nextUnsentIndex) {
      if (isFinished(prefillEndIndex)) {
        nextWaitingIndex = ++prefillEndIndex;
        continue;
      }
      if (prefillTokens >= prefillBudget) break;
      const computedTokens = resumeOffset || getCachedTokens(prefillEndIndex);
      const remainingTokens = getPrefillTokens(prefillEndIndex) - computedTokens;
      if (prefillEndIndex === nextWaitingIndex) {
        const exceedsBudget =
          !config.chunkedPrefill && prefillTokens > 0 && prefillTokens + remainingTokens > prefillBudget;
        if (!isReceiving || readyMs[nextWaitingIndex]! > scheduledAtMs || !canAdmitNextRequest() || exceedsBudget)
          break;
        const { session, prompt_tokens } = requests[nextWaitingIndex]!;
        usedKvBytes += admissionBytes[nextWaitingIndex++]!;
        runningCount++;
        hitTokens += computedTokens;
        totalPromptTokens += prompt_tokens;
        if (session !== undefined) prefixCache!.acquire(session, prompt_tokens);
        prefixCache?.shrink(kvCapacityBytes - usedKvBytes);
      }
      const chunkTokens = config.chunkedPrefill
        ? Math.min(remainingTokens, prefillBudget - prefillTokens)
        : remainingTokens;
      prefillAttentionFlops +=
        computeAttentionFlops(deployment, computedTokens + chunkTokens) -
        computeAttentionFlops(deployment, computedTokens);
      prefillTokens += chunkTokens;
      promptCount++;
      resumeOffset = chunkTokens < remainingTokens ? computedTokens + chunkTokens : 0;
      if (resumeOffset !== 0) break;
      prefillEndIndex++;
    }
    if (prefillTokens === 0 && decodingCount === 0) {
      nextPrefillIndex = prefillEndIndex;
      nowMs = Math.max(nowMs, readyMs[nextWaitingIndex]!);
      lastStepStartMs = nowMs;
      continue;
    }

    // 2. Advance the clock by one step with prefill, or by several merged decode-only steps.
    const decodeBatchSize = prefillTokens > 0 && config.prefillFirst ? 0 : decodingCount;
    const meanContextTokens = decodeBatchSize === 0 ? 0 : totalContextTokens / decodeBatchSize;
    let stepCount = prefillTokens > 0 ? 1 : peekNextFinishStep() - decodeStepCount;
    if (stepCount > 1 && nextWaitingIndex < nextUnsentIndex && canAdmitNextRequest()) {
      const decodeStepMs = costs.step(decodeBatchSize, meanContextTokens, 0, 0, 0);
      const stepsUntilReady =
        Math.ceil((readyMs[nextWaitingIndex]! - nowMs) / decodeStepMs) + (config.asyncScheduling ? 1 : 0);
      const { receiveIntervalSteps } = config;
      const receivingStep =
        receiveIntervalSteps * Math.ceil((stepsSincePrefill + Math.max(1, stepsUntilReady)) / receiveIntervalSteps);
      stepCount = Math.min(stepCount, receivingStep - stepsSincePrefill);
    }
    if (stepCount > 1 && runningCount > 1 && totalGrowthBytes >= 1)
      stepCount = Math.max(1, Math.min(stepCount, Math.floor((kvCapacityBytes - usedKvBytes) / totalGrowthBytes)));
    const midpointContextTokens = meanContextTokens + (stepCount * acceptanceLength) / 2;
    const stepMs = costs.step(
      decodeBatchSize,
      midpointContextTokens,
      prefillTokens,
      prefillAttentionFlops,
      promptCount,
    );
    nowMs += stepCount * stepMs;
    lastStepStartMs = nowMs - stepMs;
    stepsSincePrefill = prefillTokens > 0 ? 0 : stepsSincePrefill + stepCount;
    if (decodeBatchSize > 0) {
      decodeStepCount += stepCount;
      totalContextTokens += decodeBatchSize * stepCount * acceptanceLength;
      usedKvBytes += stepCount * totalGrowthBytes;
    }

    // 3. Start decoding.
    for (; nextPrefillIndex < prefillEndIndex; nextPrefillIndex++) {
      const index = nextPrefillIndex;
      if (isFinished(index)) continue;
      if (resumedTokens[index] === 0) firstTokenMs[index] = nowMs + costs.requestOverheadMs;
      const remainingTokens = Math.max(0, requests[index]!.output_tokens - 1 - resumedTokens[index]!);
      startSteps[index] = decodeStepCount;
      finishSteps[index] = decodeStepCount + Math.ceil(remainingTokens / acceptanceLength);
      decodingHeap.push(index, finishSteps[index]!);
      decodingCount++;
      totalContextTokens += getPrefillTokens(index);
      totalGrowthBytes += growthBytes[index]!;
    }

    // 4. Finish requests.
    for (; decodingCount > 0 && peekNextFinishStep() <= decodeStepCount; finishedCount++) {
      const index = decodingHeap.pop()!;
      stopDecoding(index);
      finishSteps[index] = -1;
      lastTokenMs[index] = nowMs + costs.requestOverheadMs;
      if (nextUnsentIndex < requests.length) sendNextRequest(nowMs + costs.requestOverheadMs);
    }
  }
  const prefixHitRate = hitTokens / totalPromptTokens;
  return { sent: sentMs, firstToken: firstTokenMs, lastToken: lastTokenMs, prefixHitRate, preemptionCount };
}
