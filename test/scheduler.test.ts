import { describe, expect, it } from "vitest";
import { loadCatalog } from "#catalog/load.js";
import { estimate } from "#index.js";
import { COST_CONSTANT_SPECS, LLAMA_CPP_CONSTANT_OVERRIDES } from "#perf-model/constants.js";
import { resolveDeployment } from "#perf-model/deployment.js";
import { computeKvCacheBytes } from "#perf-model/memory.js";
import { simulateSchedule } from "#perf-model/scheduler.js";
import { computeRelativeGap } from "#util/statistics.js";
import fitted from "../scripts/calibration/prior/fitted.json" with { type: "json" };

const catalog = loadCatalog(undefined);
const estimatePrior = (query) =>
  estimate({ catalog, setups: [] }, { model: "llama3-8b", silicon: "h100-sxm", ...query }).estimates[0];
const LENGTHS = { prompt: 2048, output: 128 };

describe("a server whose step takes 10 ms, and 1 ms more for each prompt token", () => {
  const deployment = resolveDeployment(
    { silicon: "h100-sxm", model: "llama3-8b", weights: "bf16", devices: 1 },
    catalog,
  );
  const costs = { step: (_sequences, _context, tokens) => 10 + tokens, requestOverheadMs: 0, frontEnd: () => 0 };
  const CONFIG = {
    tokenBudget: 100,
    maxSequences: 8,
    prefillFirst: false,
    chunkedPrefill: true,
    asyncScheduling: false,
    reservedOutputFraction: 1,
    receiveIntervalSteps: 1,
  };
  const createRequest = (sent_ms = 0, prompt_tokens = 80) => ({ sent_ms, prompt_tokens, output_tokens: 3 });
  const simulateTokenTimes = ({
    requests = [createRequest(), createRequest()],
    users,
    sharedPrefix,
    acceptanceLength,
    kvCapacityBytes = Number.POSITIVE_INFINITY,
    ...configChanges
  }) => {
    const { firstToken, lastToken } = simulateSchedule(
      { deployment, costs, kvCapacityBytes, config: { ...CONFIG, ...configChanges } },
      { requests, users, sharedPrefix, acceptanceLength },
    );
    return requests.flatMap((_, index) => [firstToken[index], lastToken[index]]);
  };

  it.each([
    ["chunks the second prompt at the token budget, and decodes in the same step", {}, [110, 190, 180, 200]],
    // The second step has a budget of 99 prompt tokens after one decode, so the last token needs a third step.
    [
      "counts decodes against the token budget",
      { requests: [createRequest(0, 100), createRequest(0, 100)] },
      [110, 230, 230, 250],
    ],
    ["runs every prefill before any decode with prefillFirst", { prefillFirst: true }, [110, 200, 180, 200]],
    ["does not split a prompt without chunkedPrefill", { chunkedPrefill: false }, [90, 190, 180, 200]],
    ["admits no more than maxSequences", { maxSequences: 1 }, [90, 110, 200, 220]],
    [
      "admits no more than the KV cache holds",
      { kvCapacityBytes: computeKvCacheBytes(deployment, 100) },
      [90, 110, 200, 220],
    ],
    [
      "reserves KV cache for the full output",
      { kvCapacityBytes: computeKvCacheBytes(deployment, 164) },
      [90, 110, 200, 220],
    ],
    [
      "reserves KV cache for half of the output with reservedOutputFraction 0.5",
      { kvCapacityBytes: computeKvCacheBytes(deployment, 164), reservedOutputFraction: 0.5 },
      [110, 190, 180, 200],
    ],
    ["sends a closed loop's next request when one ends", { users: 1 }, [90, 110, 200, 220]],
    ["needs fewer steps if each yields two tokens", { acceptanceLength: 2, maxSequences: 1 }, [90, 100, 190, 200]],
    [
      "preempts the newest request if the cache cannot grow, and recomputes its prompt and output",
      { kvCapacityBytes: computeKvCacheBytes(deployment, 163), preempts: true, tokenBudget: 200 },
      // Both prompts take 170 ms. After one decode step, the second is dropped, and later prefills 82 tokens.
      [170, 190, 170, 282],
    ],
    [
      "does not prefill the prefix of a session again",
      { requests: [0, 500].map((sent_ms) => ({ ...createRequest(sent_ms), session: "a", prefix_tokens: 70 })) },
      [90, 110, 520, 540],
    ],
    [
      "evicts a session's prefix when another request needs the memory",
      {
        requests: ["a", "b", "a"].map((session, index) => ({ ...createRequest(500 * index), session })),
        kvCapacityBytes: computeKvCacheBytes(deployment, 100),
      },
      [90, 110, 590, 610, 1090, 1110],
    ],
    [
      "receives a request only once in receiveIntervalSteps",
      { requests: [{ ...createRequest(), output_tokens: 9 }, createRequest(95)], receiveIntervalSteps: 4 },
      [90, 250, 220, 240],
    ],
    ["does not prefill a shared prefix", { sharedPrefix: 70 }, [30, 50, 30, 50]],
    ["idles until a request arrives", { requests: [createRequest(), createRequest(500)] }, [90, 110, 590, 610]],
    [
      "admits a request in the step after it arrives",
      { requests: [createRequest(), createRequest(85)] },
      [90, 190, 180, 200],
    ],
    [
      "admits a request one step later with asyncScheduling",
      { requests: [createRequest(), createRequest(85)], asyncScheduling: true },
      [90, 190, 190, 210],
    ],
  ])("%s", (_name, changes, expected) => expect(simulateTokenTimes(changes)).toEqual(expected));
});

it("keeps every fitted constant within its bounds", () => {
  for (const [family, values] of Object.entries(fitted.constants)) {
    for (const [name, value] of Object.entries(values)) {
      const [, low, high] =
        (family === "llama.cpp" && LLAMA_CPP_CONSTANT_OVERRIDES[name]) || COST_CONSTANT_SPECS[name].slice(1);
      expect(value, name).toSatisfy((actual) => actual >= low && actual <= high);
    }
  }
});

it("sizes a closed loop in its steady state, in which a small spread changes little", () => {
  const closedLoop = { ...LENGTHS, output: 512, batch: 32, load: "closed_loop" };
  const getTtftMs = (spread) => estimatePrior({ ...closedLoop, spread }).ttft_ms;
  expect(computeRelativeGap(getTtftMs(0), getTtftMs(0.06))).toBeLessThan(0.15);
  expect(getTtftMs(undefined)).toBe(getTtftMs(0.2));
  expect(getTtftMs(0.2)).toBeLessThan(2 * estimatePrior({ ...closedLoop, batch: 1 }).ttft_ms);
});

it("gains memory but no decode speed from a split by layer", () => {
  const estimate70b = (changes) =>
    estimatePrior({
      model: "llama3-70b",
      silicon: "rtx-4090",
      weights: "Q4_K_M",
      batch: 1,
      prompt: 512,
      output: 128,
      ...changes,
    });
  expect(estimate70b({ devices: 1, cpuLayers: 0 }).weights_fit).toBe(false);
  expect(estimate70b({ devices: 4 }).tpot_ms).toBe(estimate70b({ devices: 2 }).tpot_ms);
  expect(computeRelativeGap(estimate70b({ devices: 4 }).user_tokens_per_second, 19)).toBeLessThan(0.15);
  expect(estimate70b({ devices: 4, split: "tensor" }).tpot_ms).toBeLessThan(estimate70b({ devices: 4 }).tpot_ms);
});

it("applies maxSequences, tokenBudget and sharedPrefix", () => {
  const burst = { ...LENGTHS, batch: 16 };
  expect(estimatePrior({ ...burst, maxSequences: 2 }).ttft_ms).toBeGreaterThan(3 * estimatePrior(burst).ttft_ms);
  expect(estimatePrior({ ...burst, tokenBudget: 256 }).ttft_ms).toBeGreaterThan(1.1 * estimatePrior(burst).ttft_ms);
  expect(estimatePrior({ ...burst, sharedPrefix: 1800 }).ttft_ms).toBeLessThan(estimatePrior(burst).ttft_ms / 4);
});

it("predicts a higher TPOT at a higher rate, and reports saturation", () => {
  const { max_rate } = estimatePrior({ ...LENGTHS, rate: 1 });
  const [light, heavy, overloaded] = [0.1, 0.9, 1.1].map((fraction) =>
    estimatePrior({ ...LENGTHS, rate: fraction * max_rate }),
  );
  expect([light.saturated, heavy.saturated, overloaded.saturated, overloaded.ttft_ms]).toEqual([
    false,
    false,
    true,
    null,
  ]);
  expect(heavy.tpot_ms).toBeGreaterThan(2 * light.tpot_ms);
  expect(heavy.ttft_p95_ms).toBeGreaterThan(heavy.ttft_ms);
  expect(computeRelativeGap(overloaded.tokens_per_second, max_rate * LENGTHS.output)).toBeLessThan(0.001);
});

it("replays a workload, independently of its row order and time origin", () => {
  const createWorkload = (gapMs, startMs = 0) =>
    Array.from({ length: 200 }, (_, index) => ({
      sent_ms: startMs + index * gapMs,
      prompt_tokens: 2048,
      output_tokens: 128,
    }));
  const singleRequest = estimatePrior({ ...LENGTHS, batch: 1 });
  expect(
    computeRelativeGap(estimatePrior({ workload: createWorkload(10_000) }).ttft_ms, singleRequest.ttft_ms),
  ).toBeLessThan(0.001);
  expect(estimatePrior({ workload: createWorkload(200, 1.7e12).toReversed() })).toEqual(
    estimatePrior({ workload: createWorkload(200) }),
  );
  expect(estimatePrior({ workload: createWorkload(5) })).toMatchObject({
    saturated: true,
    ttft_ms: expect.any(Number),
  });
});

it.each([
  [{ ...LENGTHS }, "one of --batch"],
  [{ ...LENGTHS, batch: 1, rate: 1 }, "one of --batch"],
  [{ batch: 1 }, "--prompt is required"],
  [{ ...LENGTHS, batch: 1, spread: 20 }, "from 0 to 1"],
  [{ ...LENGTHS, batch: 1, sharedPrefix: 2048 }, "below the prompt"],
  [{ ...LENGTHS, rate: 1, load: "burst" }, "--load must be omitted or open_loop"],
])("rejects the query %j", (query, expectedMessage) => expect(() => estimatePrior(query)).toThrow(expectedMessage));

it("never predicts a p95 below the mean", () => {
  const workload = Array.from({ length: 100 }, (_, index) => ({
    sent_ms: index * 60_000,
    prompt_tokens: index === 0 ? 100_000 : 64,
    output_tokens: 8,
  }));
  const { ttft_ms, ttft_p95_ms } = estimatePrior({ workload });
  expect(ttft_p95_ms / ttft_ms).toBeCloseTo(1, 4);
});

it("removes a finished request's prompt and output from the mean context", () => {
  const deployment = resolveDeployment(
    { silicon: "h100-sxm", model: "llama3-8b", weights: "bf16", devices: 1 },
    catalog,
  );
  const contexts = [];
  const step = (sequences, context) => {
    if (sequences > 0) contexts.push(context);
    return 1;
  };
  const config = {
    tokenBudget: 1000,
    maxSequences: 8,
    chunkedPrefill: true,
    reservedOutputFraction: 1,
    receiveIntervalSteps: 1,
  };
  const requests = [
    { sent_ms: 0, prompt_tokens: 100, output_tokens: 11 },
    { sent_ms: 0, prompt_tokens: 200, output_tokens: 31 },
  ];
  simulateSchedule(
    { deployment, config, kvCapacityBytes: Infinity, costs: { step, requestOverheadMs: 0, frontEnd: () => 0 } },
    { requests },
  );
  // Ten steps of both requests from a mean of 150 tokens, then twenty of the second from 210, each at its midpoint.
  expect(contexts).toEqual([155, 220]);
});
