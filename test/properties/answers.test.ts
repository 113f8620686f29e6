// The properties of bench/answers/properties.ts, on the frozen corpus and invented closed loops.

import { once } from "es-toolkit";
import * as fc from "fast-check";
import { expect, it } from "vitest";
import { summariseSetups } from "#aggregate/summary.js";
import { createPriorEngine } from "#calibration/prior/predict.js";
import { loadCatalog } from "#catalog/load.js";
import { resolveDeployment } from "#perf-model/deployment.js";
import { computeKvCacheBytes } from "#perf-model/memory.js";
import { simulateSchedule } from "#perf-model/scheduler.js";
import { createSeededRandom } from "#util/statistics.js";
import { requireCorpus } from "#validate/check.js";
import { listPropertyFailures, PROPERTY_CHECKS } from "../../bench/answers/properties.js";
import { CONDITIONS, createSweep } from "../support/synthetic.js";
import { createWorkspace } from "../support/workspace.js";

const catalog = loadCatalog(undefined);

const getDataset = once(() => {
  const workspace = createWorkspace();
  workspace.useFrozenCorpus();
  const truth = (batch, prompt) => ({
    ttft_ms: 25 + prompt * 0.04 * batch ** 0.4,
    tpot_ms: 8 + batch * (0.1 + prompt * 2e-4),
  });
  for (const [seed, [silicon, slowdown]] of [
    ["h100-sxm", 1.2],
    ["a100-80g", 2.5],
    ["mi300x", 1.6],
  ].entries())
    workspace.writeRun(
      `data/contributed/${silicon}.jsonl`,
      createSweep({ seed, silicon, slowdown, truth, batches: [1, 8, 32] }),
      {
        ...CONDITIONS,
        contributor: silicon,
        harness: { load: "closed_loop", ttft: "mean" },
      },
    );
  const runs = requireCorpus(workspace.data).runs.filter(({ kind }) => kind.name === "serving");
  return { catalog, setups: summariseSetups(runs, catalog) };
});

it.each(Object.entries(PROPERTY_CHECKS))("%s", (_name, check) =>
  expect(listPropertyFailures(getDataset(), check, 16, createSeededRandom(1))).toEqual([]),
);

it("finishes every request of any log, in order of its own timestamps, however small the KV cache", () => {
  const request = fc.record({
    sent_ms: fc.nat(3000),
    prompt_tokens: fc.integer({ min: 1, max: 3000 }),
    output_tokens: fc.integer({ min: 1, max: 600 }),
    session: fc.constantFrom(undefined, "a", "b"),
  });
  const server = fc.record({
    name: fc.constantFrom("vllm", "sglang", "tensorrt-llm", "llama.cpp"),
    capacityTokens: fc.integer({ min: 100, max: 12_000 }),
    tokenBudget: fc.constantFrom(64, 2048),
    acceptanceLength: fc.constantFrom(1, 2.6),
    users: fc.constantFrom(undefined, 3),
  });
  const property = fc.property(fc.array(request, { minLength: 1, maxLength: 30 }), server, (log, settings) => {
    const deployment = resolveDeployment(
      { silicon: "l40s", model: "llama3-8b", weights: "bf16", devices: 1, server: settings.name },
      catalog,
    );
    const engine = {
      ...createPriorEngine(deployment, settings),
      kvCapacityBytes: computeKvCacheBytes(deployment, settings.capacityTokens),
    };
    const requests = log.toSorted((a, b) => a.sent_ms - b.sent_ms);
    const { sent, firstToken, lastToken } = simulateSchedule(engine, { ...settings, requests });
    return requests.every((_, index) => sent[index] < firstToken[index] && firstToken[index] <= lastToken[index]);
  });
  fc.assert(property, { seed: 1, numRuns: 400 });
});
