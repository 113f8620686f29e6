import { once } from "es-toolkit";
import { describe, expect, it } from "vitest";
import { summariseSetups } from "#aggregate/summary.js";
import { loadCatalog } from "#catalog/load.js";
import { estimate, plan } from "#index.js";
import { COST_CONSTANT_SPECS } from "#perf-model/constants.js";
import { resolveDeployment } from "#perf-model/deployment.js";
import {
  computeKvCacheBytes,
  computeMaxCachedSequences,
  computeMaxKvCapacityBytes,
  fitsInKvCache,
} from "#perf-model/memory.js";
import { parsePrices } from "#predict/prices.js";
import { computeRelativeGap } from "#util/statistics.js";
import { decodeText } from "#util/text.js";
import { requireCorpus } from "#validate/check.js";
import fitted from "../scripts/calibration/prior/fitted.json" with { type: "json" };
import { formatRequestsCsv } from "./support/evidence.js";
import { CONDITIONS, createRecord, createSweep } from "./support/synthetic.js";
import { createWorkspace } from "./support/workspace.js";

const catalog = loadCatalog(undefined);
const emptyDataset = { catalog, setups: [] };
const WORKLOAD = { model: "llama3-70b", prompt: 2048, output: 256 };
const estimatePrior = (changes) =>
  estimate(emptyDataset, { ...WORKLOAD, silicon: "h100-sxm", devices: 4, batch: 8, ...changes }).estimates[0];

const getFrozenSetups = once(() => {
  const workspace = createWorkspace();
  workspace.useFrozenCorpus();
  const servingRuns = requireCorpus(workspace.data).runs.filter(({ kind }) => kind.name === "serving");
  return summariseSetups(servingRuns, catalog);
});

describe("the prior", () => {
  it("has a fitted value for each constant", () => {
    for (const values of Object.values(fitted.constants))
      expect(Object.keys(values)).toEqual(Object.keys(COST_CONSTANT_SPECS));
  });

  it("lies inside its interval, and gives a lower TTFT for a closed loop than for a burst", () => {
    const closedLoop = estimatePrior({ load: "closed_loop" });
    expect(closedLoop.tpot_interval_ms[0]).toBeLessThan(closedLoop.tpot_ms);
    expect(closedLoop.ttft_interval_ms[1]).toBeGreaterThan(closedLoop.ttft_ms);
    expect(closedLoop.ttft_ms).toBeLessThan(0.8 * estimatePrior().ttft_ms);
  });

  it("scales sublinearly with the device count, and has a note where that count is untested", () => {
    const manyDevices = estimatePrior({ devices: 64, price: 1 });
    expect(manyDevices.tpot_ms).toBeGreaterThan(estimatePrior().tpot_ms / 4);
    expect(manyDevices.cost_per_million_tokens).toBeGreaterThan(
      4 * estimatePrior({ price: 1 }).cost_per_million_tokens,
    );
    expect(manyDevices.notes.join()).toContain("this many devices");
    expect(estimatePrior().notes).toEqual([]);
  });

  it("gains no throughput from requests that the KV cache cannot hold", () => {
    const atCapacity = estimatePrior({ devices: 2, batch: 17 });
    const overCapacity = estimatePrior({ devices: 2, batch: 512 });
    expect([atCapacity.kv_cache_fits, overCapacity.kv_cache_fits]).toEqual([true, false]);
    expect(overCapacity.tokens_per_second).toBeLessThan(atCapacity.tokens_per_second * 1.1);
    expect(overCapacity.ttft_ms).toBeGreaterThan(20 * atCapacity.ttft_ms);
  });

  it.each([
    [{ server: "banana" }, "untested on this server"],
    [{ server: "sglang@0.5", model: "llama3-8b" }, undefined],
    [{ devices: 3 }, "do not divide the attention heads"],
    [{ weights: "Q4_K_M", output: 128, devices: 2 }, undefined],
    [{ model: "llama3-8b", weights: "Q4_K_M", output: 128, devices: 1, silicon: "mi300x" }, "this kind of chip"],
  ])("gives %j the note %s", (changes, expectedNote) =>
    expect(estimatePrior(changes).notes).toEqual(expectedNote ? [expect.stringContaining(expectedNote)] : []),
  );

  it("is untested on a CPU, even one whose key starts with the key of a tested card", () => {
    const cpu = { ...catalog.silicon.get("apple-m2-ultra"), key: "apple-m2-ultra-cpu", type: "cpu" };
    const dataset = { catalog: { ...catalog, silicon: new Map([[cpu.key, cpu]]) }, setups: [] };
    const [row] = estimate(dataset, { ...WORKLOAD, weights: "Q4_K_M", output: 128, batch: 1 }).estimates;
    expect(row.notes).toEqual([expect.stringContaining("this kind of chip")]);
  });

  it("puts the prefill of an Apple GPU between 50% and 100% of its peak FLOP/s", () => {
    const query = { silicon: "apple-m2-ultra", model: "llama3-8b", weights: "Q8_0", devices: 1, batch: 1 };
    const atPeakMs = (2 * 7e9 * WORKLOAD.prompt) / (catalog.silicon.get(query.silicon).tflops.f16 * 1e9);
    expect(estimatePrior(query).ttft_ms / atPeakMs).toSatisfy((ratio) => ratio > 1 && ratio < 2);
  });

  it("adds the time to read the KV cache of a longer context", () => {
    const getTpotMs = (prompt) => estimatePrior({ model: "llama3-8b", devices: 1, batch: 1, prompt }).tpot_ms;
    const readAtPeakMs = (100_000 * 131_072) / 3350e6;
    expect((getTpotMs(101_000) - getTpotMs(1000)) / readAtPeakMs).toSatisfy((ratio) => ratio > 0.9 && ratio < 2);
  });

  it("adds communication time for PCIe, by the card's link and not its key", () => {
    const getTtftMs = (link) => {
      const card = { ...catalog.silicon.get("h100-sxm"), key: "copy", link };
      const dataset = { catalog: { ...catalog, silicon: new Map([["copy", card]]) }, setups: [] };
      return estimate(dataset, { ...WORKLOAD, devices: 4, batch: 8 }).estimates[0].ttft_ms;
    };
    expect(getTtftMs("nvlink")).toBe(estimatePrior().ttft_ms);
    expect(getTtftMs("pcie")).toBeGreaterThan(1.2 * estimatePrior().ttft_ms);
  });

  it("is close to the batch-1 cells of the frozen corpus", () => {
    const cases = getFrozenSetups()
      .filter(({ setup }) => setup.model === "llama3-8b")
      .flatMap(({ setup, cells }) => cells.filter(({ batch }) => batch === 1).map((cell) => ({ ...setup, ...cell })));
    expect(cases.length).toBeGreaterThan(10);
    for (const { silicon, model, weights, server, prompt, output, ttft_ms, tpot_ms } of cases) {
      const row = estimatePrior({ silicon, model, weights, server, devices: 1, batch: 1, prompt, output });
      expect(computeRelativeGap(row.tpot_ms, tpot_ms)).toBeLessThan(0.35);
      expect(computeRelativeGap(row.ttft_ms, ttft_ms)).toBeLessThan(1.5);
    }
  });

  it("defaults to the precision of the model's checkpoint", () =>
    expect(estimatePrior({ model: "gpt-oss-120b" }).weights).toBe("fp4"));

  it("has a row for every card in addition to the measurements, and prints fewer than 26 lines", async () => {
    const query = { model: "llama3-8b", batch: 8, prompt: 2048, output: 128 };
    const listEstimates = (load) => estimate({ catalog, setups: getFrozenSetups() }, { ...query, load }).estimates;
    const priorKeys = listEstimates(undefined)
      .filter(({ tag }) => tag === "PRIOR")
      .map(({ silicon }) => silicon);
    expect(priorKeys).toHaveLength(catalog.silicon.size);
    expect(priorKeys.indexOf("h200-sxm")).toBeLessThan(priorKeys.indexOf("h200-nvl"));
    expect(new Set(listEstimates("closed_loop").map(({ tag }) => tag))).not.toContain("MEASURED");
    const workspace = createWorkspace();
    workspace.useFrozenCorpus();
    const { code, out } = await workspace.run(
      "estimate",
      ...Object.entries(query).map(([key, value]) => `--${key}=${value}`),
    );
    expect(code).toBe(0);
    expect(out.split("\n").length).toBeLessThan(26);
  });

  it.each(["burst", "closed_loop"])("is rejected by the gate as a measurement of a %s", async (load) => {
    const truth = (batch, prompt, output) =>
      estimatePrior({ model: "llama3-8b", devices: 1, load, batch, prompt, output });
    const workspace = createWorkspace();
    const file = workspace.writeRun(
      "a.jsonl",
      createSweep({ truth, batches: [1, 4, 16], noise: 0.01, slowdown: 1.05 }),
    );
    expect((await workspace.runJson("check", file)).findings).toContainEqual(
      expect.objectContaining({ rule: "model-output" }),
    );
  });
});

it("replicates the KV cache if there are more devices than KV heads", () => {
  const resolveOnDevices = (devices) =>
    resolveDeployment({ silicon: "h100-sxm", model: "qwen3-30b-a3b", weights: "bf16", devices }, catalog);
  const countUnreplicatedSequences = (devices) =>
    computeMaxKvCapacityBytes(resolveOnDevices(devices)) / computeKvCacheBytes(resolveOnDevices(1), 4096);
  expect([
    computeMaxCachedSequences(resolveOnDevices(4), 4096),
    computeMaxCachedSequences(resolveOnDevices(8), 4096),
  ]).toEqual([countUnreplicatedSequences(4), countUnreplicatedSequences(8) / 2].map(Math.floor));
});

it("counts quantisation scales in the weights' size, so DeepSeek-R1 in fp4 does not load on two B200s", () =>
  expect(estimatePrior({ model: "deepseek-r1", silicon: "b200", weights: "fp4", devices: 2 }).weights_fit).toBe(false));

it("queues a fitted setup's requests that exceed the KV cache, without slowing the running ones", async () => {
  const workspace = createWorkspace();
  workspace.writeRun("data/contributed/a.jsonl", createSweep({ batches: [1, 4, 16] }));
  const query = ["estimate", "--silicon", "h100-sxm", "--model", "llama3-8b", "--prompt", 8192, "--output", 128];
  const estimateBatch = async (batch) => (await workspace.runJson(...query, "--batch", batch)).estimates[0];
  const overCapacity = await estimateBatch(128);
  const farOverCapacity = await estimateBatch(512);
  expect(farOverCapacity).toMatchObject({ kv_cache_fits: false });
  expect(computeRelativeGap(farOverCapacity.tpot_ms, overCapacity.tpot_ms)).toBeLessThan(0.3);
  expect(farOverCapacity.ttft_ms).toBeGreaterThan(3 * overCapacity.ttft_ms);
});

describe("plan", () => {
  const QUERY = { ...WORKLOAD, users: 100, ttft: 1500, tpot: 40 };

  it("gives the same first plans when only those are computed", () => {
    const query = { ...QUERY, prices: { "rtx-a5000": 0.3 } };
    expect(plan(emptyDataset, query, { maxPlans: 3 }).plans).toEqual(plan(emptyDataset, query).plans.slice(0, 3));
  });

  it.each(["llama3-70b", "qwen2.5-7b", "deepseek-v3"])(
    "gives only deployments of %s that are feasible and meet the SLO",
    (model) => {
      const { plans } = plan(emptyDataset, { ...QUERY, model });
      expect(plans.length).toBeGreaterThan(3);
      for (const row of plans) {
        const deployment = resolveDeployment({ ...row, model, kv_cache: null }, catalog);
        expect(fitsInKvCache(deployment, { ...WORKLOAD, batch: row.batch })).toBe(true);
        if (row.server === "vllm") expect(deployment.shape.query_heads % row.devices).toBe(0);
        if (row.weights === "fp4") expect(deployment.silicon.tflops.fp4).toBeDefined();
        expect(row.batch * row.replicas).toBeGreaterThanOrEqual(100);
        expect(Math.max(row.ttft_ms / 1500, row.tpot_ms / 40)).toBeLessThanOrEqual(1);
      }
    },
  );

  it("returns the closest candidates if none meets the SLO", () => {
    const { plans, closest } = plan(emptyDataset, { ...QUERY, tpot: 0.5 });
    expect(plans).toEqual([]);
    expect(closest[0].meets_targets).toBe(false);
  });

  const PLAN_ARGS = ["plan", "--model", "llama3-8b", "--users", 16, "--prompt", 2048, "--output", 128, "--ttft", 1000];

  it("explains why no deployment is feasible, with advice that works", async () => {
    const workspace = createWorkspace();
    const flags = [...PLAN_ARGS, "--tpot", 400, "--ttft", 60000, "--model", "llama3-70b", "--silicon", "apple-m4-pro"];
    expect((await workspace.run(...flags, "--weights", "bf16")).out).toContain("--weights int4 or Q4_K_M");
    expect((await workspace.run(...flags, "--weights", "Q4_K_M")).out).toContain("Fewest devices first");
    expect((await workspace.run(...flags, "--silicon", "cpu")).out).toContain("A plan needs the 16-bit peak of cpu");
  });

  it("accepts common aliases of a card and a model", async () => {
    const { plans } = await createWorkspace().runJson(
      ...PLAN_ARGS,
      "--tpot",
      400,
      "--ttft",
      9000,
      "--silicon",
      "dgx-spark",
      "--model",
      "Qwen/Qwen3-32B",
    );
    expect(plans[0].measure).toContain("--silicon gb10 --model qwen3-32b");
  });

  it("gives no plan beyond the model's context length", async () =>
    expect((await createWorkspace().run(...PLAN_ARGS, "--tpot", 40, "--prompt", 131_000)).out).toContain(
      "is 131072 tokens",
    ));

  it("does not let the prior override a measured SLO miss at a smaller batch", async () => {
    const workspace = createWorkspace();
    const flags = [...PLAN_ARGS, "--tpot", 40, "--silicon", "h100-sxm", "--weights", "bf16"];
    expect((await workspace.runJson(...flags)).plans[0]).toMatchObject({ devices: 1, batch: 16 });
    const slowRecord = createRecord({ batch: 4, measured_ttft_ms: 300, measured_tpot_ms: 60 });
    workspace.writeRun("data/contributed/a.jsonl", [slowRecord], { ...CONDITIONS, harness: { load: "closed_loop" } });
    const [{ devices, batch }] = (await workspace.runJson(...flags)).plans;
    expect(devices > 1 || batch < 4).toBe(true);
  });

  const SPREADSHEET_PRICES = "\ufeffGPU;Price per hour\r\nH100-SXM;2,50\r\nl40s;0,01\r\n";
  const JSON_PRICES = '{"h100-sxm": 2.5, "l40s": 0.01}';

  it.each([
    SPREADSHEET_PRICES,
    "h100-sxm,$2.50\nl40s,0.01",
    "sep=;\nGPU prices, June;\n\nsilicon;price\n;USD/h\nh100-sxm;2,5\nl40s;0,01\nTotal;2,51\n",
    "silicon,price\r\nh100-sxm,2.50E+00\nl40s,1e-2\r\n",
    "silicon,price,hours\nh100-sxm,2.5,730\nl40s,0.01,730",
    "Provider name,GPU,Price per hour,Price per month\nAWS,H100 SXM,$2.50,1825\nAWS,l40s,0.01,7",
    JSON_PRICES,
    '[{"silicon": "h100-sxm", "price": 2.5}, {"silicon": "l40s", "price": 0.01}]',
  ])("parses the prices %j", (text) =>
    expect(parsePrices(decodeText(Buffer.from(text)), "prices", catalog)).toEqual({ "h100-sxm": 2.5, l40s: 0.01 }),
  );

  it.each([
    ["prices.csv", SPREADSHEET_PRICES],
    ["prices.json", JSON_PRICES],
  ])(
    "ranks by the prices in %s, and prints a `measure` command that verifies the first plan",
    async (name, content) => {
      const workspace = createWorkspace();
      const flags = [...PLAN_ARGS, "--tpot", 40, "--prices", workspace.write(name, content)];
      const { plans } = await workspace.runJson(...flags);
      expect(plans.slice(0, 3)).toMatchObject([
        { silicon: "l40s" },
        { silicon: "h100-sxm", cost_per_hour: 2.5 },
        { cost_per_hour: null },
      ]);
      const measureArgs = (await workspace.run(...flags)).out.trim().split("\n").at(-1).split(" ").slice(1);
      expect((await workspace.run(...measureArgs, "--mock", "--out", workspace.path("mock.jsonl"))).code).toBe(0);
    },
  );

  it.each([
    ["silicon,price\nh100,2", ":2: "],
    ["silicon,price\nl4,1\nl40s,cheap", ":3: The price"],
    ["GPU,Spot price,List price\nl4,1,2", "could be the price"],
    ["GPU,Price per month\nl4,700", "not a price for an hour"],
    ["{", "JSON"],
    ["", "no prices"],
  ])("rejects the prices %j", async (text, expectedMessage) => {
    const workspace = createWorkspace();
    expect(
      await workspace.runJson(...PLAN_ARGS, "--tpot", 40, "--prices", workspace.write("p.csv", text)),
    ).toMatchObject({
      code: 1,
      error: expect.stringContaining(expectedMessage),
    });
  });

  it("prefers a measured cell to the prior, and applies the SLO to its p95 with --percentile", async () => {
    const workspace = createWorkspace();
    const rows = Array.from({ length: 32 }, (_, index) => {
      const sentMs = index < 16 ? 0 : 6000;
      const ttftMs = index % 8 === 0 ? 1300 : 500;
      return [1, sentMs, sentMs + ttftMs, sentMs + ttftMs + 127 * 30, 2048, 128];
    });
    const record = createRecord({ batch: 16, measured_ttft_ms: 600, measured_tpot_ms: 30 });
    workspace.writeRun("data/contributed/a.jsonl", [record], {
      ...CONDITIONS,
      harness: { load: "closed_loop", ttft: "mean" },
    });
    const getFirstPlan = async (tpot, ...extraFlags) =>
      (
        await workspace.runJson(
          ...PLAN_ARGS,
          "--tpot",
          tpot,
          ...extraFlags,
          "--silicon",
          "h100-sxm",
          "--weights",
          "bf16",
        )
      ).plans[0];
    expect(await getFirstPlan(40)).toMatchObject({ tag: "MEASURED", replicas: 1, devices: 1, tpot_ms: 30 });
    expect((await getFirstPlan(25)).tag).not.toBe("MEASURED");
    workspace.write("data/contributed/a.jsonl.requests.csv", formatRequestsCsv(rows));
    expect((await getFirstPlan(40)).tag).toBe("MEASURED");
    expect((await getFirstPlan(40, "--percentile", 95)).tag).not.toBe("MEASURED");
  });
});
