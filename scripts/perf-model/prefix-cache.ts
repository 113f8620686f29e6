// The prefixes that a server keeps in the part of its KV cache that no running request uses.

import type { Deployment } from "./deployment.js";
import { computeSequenceBytes } from "./memory.js";

/** Holds one prefix per session, and evicts the least recently used. */
export class PrefixCache {
  readonly #deployment: Deployment;
  /** In the order of last use. */
  readonly #tokensBySession = new Map<string, number>();
  /** The prefix of each session that has a running request, which already accounts for its memory. */
  readonly #activeSessions = new Map<string, { tokens: number; requestCount: number }>();
  #idleBytes = 0;

  constructor(deployment: Deployment) {
    this.#deployment = deployment;
  }

  getCachedTokens(session: string): number {
    return this.#activeSessions.get(session)?.tokens ?? this.#tokensBySession.get(session) ?? 0;
  }

  /** Records that a request of `session` is admitted. Its prompt serves later requests from then on. */
  acquire(session: string, promptTokens: number): void {
    this.#remove(session);
    const requestCount = (this.#activeSessions.get(session)?.requestCount ?? 0) + 1;
    this.#activeSessions.set(session, { tokens: promptTokens, requestCount });
  }

  /** Records that a request of `session` has stopped running, with `tokens` tokens computed. */
  release(session: string, tokens: number): void {
    if (--this.#activeSessions.get(session)!.requestCount > 0) return;
    this.#activeSessions.delete(session);
    this.#tokensBySession.set(session, tokens);
    this.#idleBytes += computeSequenceBytes(this.#deployment, tokens);
  }

  /** Evicts idle prefixes until they take at most `maxBytes`. */
  shrink(maxBytes: number): void {
    for (const session of this.#tokensBySession.keys()) {
      if (this.#idleBytes <= maxBytes) return;
      this.#remove(session);
    }
  }

  #remove(session: string): void {
    const tokens = this.#tokensBySession.get(session);
    if (tokens === undefined) return;
    this.#tokensBySession.delete(session);
    this.#idleBytes -= computeSequenceBytes(this.#deployment, tokens);
  }
}
