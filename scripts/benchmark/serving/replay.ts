import { setMaxListeners } from "node:events";
import { setTimeout } from "node:timers/promises";
import type { SimulatedRequest } from "#perf-model/scheduler.js";
import type { Prompt, Requester } from "./requester.js";
import type { PreparedRequest, RequestResult } from "./traffic.js";
import { extendPrompt, sendPreparedRequest } from "./traffic.js";

/**
 * Sends each of `requests` at its `sent_ms`, and waits for all responses. A request begins with `prefix_tokens` of its
 * session's previous prompt, or else with `sharedPrefix` tokens that all share. The first failure cancels the rest.
 */
export async function runReplay(
  requester: Requester,
  requests: readonly SimulatedRequest[],
  sharedPrefix: number,
  signal: AbortSignal,
): Promise<RequestResult[]> {
  const controller = new AbortController();
  const stopSignal = AbortSignal.any([signal, controller.signal]);
  setMaxListeners(0, stopSignal);
  const common = { prompt: requester.createPrompt(sharedPrefix + 1), tokens: sharedPrefix + 1 };
  if (sharedPrefix > 0) await requester.send([common.prompt], 2, { signal });
  const lastPrompts = new Map<string | undefined, { prompt: Prompt; tokens: number }>();
  const prepareRequest = ({
    session,
    prompt_tokens,
    output_tokens,
    prefix_tokens = prompt_tokens,
  }: SimulatedRequest): PreparedRequest => {
    const previous = lastPrompts.get(session);
    const sessionTokens = Math.min(prefix_tokens, previous?.tokens ?? 0);
    const base = previous && sessionTokens > sharedPrefix ? previous : common;
    const cacheableTokens = Math.min(prompt_tokens - 1, Math.max(sessionTokens, sharedPrefix));
    const prompt = extendPrompt(requester, base.prompt, base.tokens, cacheableTokens, prompt_tokens);
    if (session !== undefined) lastPrompts.set(session, { prompt, tokens: prompt_tokens });
    return { prompt, lengths: { prompt: prompt_tokens, output: Math.max(2, output_tokens), cacheableTokens } };
  };
  const failures: RequestResult[] = [];
  const pendingResults: Promise<RequestResult>[] = [];
  const startedAt = performance.now();
  for (const request of requests) {
    const prepared = prepareRequest(request);
    const delayMs = startedAt + request.sent_ms - performance.now();
    if (delayMs > 0) await setTimeout(delayMs, undefined, { signal: stopSignal }).catch(() => {});
    if (stopSignal.aborted) break;
    pendingResults.push(
      sendPreparedRequest(requester, prepared, { signal: stopSignal }).then((result) => {
        if ("failure" in result && failures.push(result)) controller.abort();
        return result;
      }),
    );
  }
  const results = await Promise.all(pendingResults);
  if (signal.aborted) return [{ failure: "interrupted" }];
  return failures.length > 0 ? failures : results;
}
