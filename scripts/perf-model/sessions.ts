// The sessions of a request log: what their prefixes can save, and how a load balancer keeps each on one replica.

import { range } from "d3-array";
import { memoizeWeak } from "#util/collections.js";
import { hashInt32 } from "#util/statistics.js";
import type { SimulatedRequest } from "./scheduler.js";

/** Returns the mean number of prompt tokens that a prefix cache of unlimited size would hold. */
export function computeReusableTokens(requests: readonly SimulatedRequest[]): number {
  const tokensBySession = new Map<string, number>();
  let totalTokens = 0;
  for (const { session, prompt_tokens, output_tokens, prefix_tokens = prompt_tokens } of requests) {
    if (session === undefined) continue;
    totalTokens += Math.min(prefix_tokens, prompt_tokens - 1, tokensBySession.get(session) ?? 0);
    tokensBySession.set(session, prompt_tokens + output_tokens);
  }
  return totalTokens / requests.length;
}

const groupBySession = memoizeWeak((requests: readonly SimulatedRequest[]) => [
  ...Map.groupBy(requests, (request) => request.session ?? request).values(),
]);

/** Takes one item from each round of `replicas`. Its position varies, so that no period of the log biases the choice. */
const takeOnePerRound = <T>(items: readonly T[], replicas: number): T[] =>
  range(Math.ceil(items.length / replicas)).flatMap((round) => {
    const index = round * replicas + (hashInt32(round) % replicas);
    return index < items.length ? [items[index]!] : [];
  });

/**
 * Returns the requests that one of `replicas` receives. A session stays on one replica, unless it is so large that it
 * would unbalance them, as a system prompt that many users share does.
 */
export function selectReplicaRequests(
  requests: readonly SimulatedRequest[],
  replicas: number,
): readonly SimulatedRequest[] {
  if (replicas === 1) return requests;
  const maxSessionSize = Math.max(1, requests.length / replicas / 4);
  const sessions = groupBySession(requests);
  const units =
    sessions.length === requests.length
      ? sessions
      : sessions.flatMap((group) => (group.length > maxSessionSize ? group.map((request) => [request]) : [group]));
  const selected = takeOnePerRound(units, replicas)
    .flat()
    .sort((a, b) => a.sent_ms - b.sent_ms);
  return selected.length > 0 ? selected : requests.slice(0, 1);
}
