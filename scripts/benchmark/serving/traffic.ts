// Generates the requests of one pass: their lengths, and prompts that share only the prefixes that they should.

import { randomInt } from "node:crypto";
import type { Completion, RequestFailure } from "../client/stream.js";
import type { LoadSpec } from "./client.js";
import type { Prompt, Requester } from "./requester.js";

/** The lengths that a request asks for, and how many of its prompt's tokens the prefix cache may hold. */
export interface RequestLengths {
  prompt: number;
  output: number;
  cacheableTokens: number;
}

export interface PreparedRequest {
  prompt: Prompt;
  lengths: RequestLengths;
}

export type RequestResult = (Completion & { lengths?: RequestLengths }) | RequestFailure;

/** Returns a prompt of about `tokenCount` tokens that begins with `prefixTokens` tokens of `base`, which has `baseTokens`. */
export function extendPrompt(
  requester: Requester,
  base: Prompt,
  baseTokens: number,
  prefixTokens: number,
  tokenCount: number,
): Prompt {
  const prefix = base.slice(0, Math.round((base.length * prefixTokens) / baseTokens));
  const suffix = requester.createPrompt(tokenCount - prefixTokens);
  return typeof prefix === "string" ? `${prefix} ${suffix}` : [...prefix, ...(suffix as number[])];
}

/**
 * Returns a function that creates the generator of one user's requests. Consecutive requests lie on opposite sides of
 * the mean lengths, so that a few of them already have those means.
 */
export function createRequestSource(requester: Requester, spec: LoadSpec): () => Generator<PreparedRequest, never> {
  const { spread = 0, sharedPrefix = 0 } = spec;
  const prefix = sharedPrefix > 0 ? requester.createPrompt(sharedPrefix) : undefined;
  const drawDeviation = (): number => (spread * randomInt(-1000, 1001)) / 1000;
  return function* () {
    for (;;) {
      const [promptDeviation, outputDeviation] = [drawDeviation(), drawDeviation()];
      for (const sign of [1, -1]) {
        const promptTokens = Math.max(1, Math.round(spec.prompt * (1 + sign * promptDeviation)));
        const output = Math.max(2, Math.round(spec.output * (1 + sign * outputDeviation)));
        const cacheableTokens = Math.min(sharedPrefix, promptTokens - 1);
        yield {
          prompt: prefix
            ? extendPrompt(requester, prefix, sharedPrefix, cacheableTokens, promptTokens)
            : requester.createPrompt(promptTokens),
          lengths: { prompt: promptTokens, output, cacheableTokens },
        };
      }
    }
  };
}

export async function sendPreparedRequest(
  requester: Requester,
  { prompt, lengths }: PreparedRequest,
  options: Parameters<Requester["send"]>[2],
): Promise<RequestResult> {
  const [result] = await requester.send([prompt], lengths.output, options);
  return "failure" in result! ? result : { ...result!, lengths };
}
