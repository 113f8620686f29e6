import { describe, expect, it } from "vitest";
import { summariseSetups } from "#aggregate/summary.js";
import { loadCatalog } from "#catalog/load.js";
import { searchCatalog } from "#catalog/search.js";
import { parseWorkload, plan } from "#index.js";
import { fitSharedCorrections } from "#predict/correction/shared.js";
import { listCoverageGaps } from "#predict/coverage.js";
import { computeRelativeGap } from "#util/statistics.js";
import { requireCorpus } from "#validate/check.js";
import { formatRequestsCsv } from "./support/evidence.js";
import { CONDITIONS, createRecord, createSweep } from "./support/synthetic.js";
import { createWorkspace } from "./support/workspace.js";

const catalog = loadCatalog(undefined);
const CLOSED_LOOP = { load: "closed_loop", ttft: "mean" };
const splitArgs = (line) => line.split(" ");
const ESTIMATE_ARGS = splitArgs("estimate --silicon h100-sxm --prompt 2048 --output 128");
const getFirstEstimate = async (workspace, flags) =>
  (await workspace.runJson(...ESTIMATE_ARGS, ...splitArgs(flags))).estimates[0];
const summariseCorpus = (workspace) => summariseSetups(requireCorpus(workspace.data).runs, catalog);
const countDevices = ({ devices, replicas }) => devices * replicas;

function createWorkspaceWithRun(records, conditions = CONDITIONS) {
  const workspace = createWorkspace();
  workspace.writeRun("data/contributed/a.jsonl", records, conditions);
  return workspace;
}

describe("a prediction from measurements", () => {
  it("is within 20% of a setup's only cell at the next batch size", async () => {
    const record = createRecord({ batch: 8, measured_ttft_ms: 900, measured_tpot_ms: 30 });
    const workspace = createWorkspaceWithRun([record], { ...CONDITIONS, harness: CLOSED_LOOP });
    const row = await getFirstEstimate(workspace, "--model llama3-8b --batch 9");
    expect(row).toMatchObject({ tag: "FITTED", extrapolated: true, basis: [row.setup], status: "single run" });
    expect(computeRelativeGap(row.ttft_ms, 900)).toBeLessThan(0.2);
    expect(computeRelativeGap(row.tpot_ms, 30)).toBeLessThan(0.2);
  });

  it("interpolates between two measured rates, and saturates only above them", async () => {
    const records = [
      createRecord({ batch: 23, measured_ttft_ms: 150, measured_tpot_ms: 29 }),
      createRecord({ batch: 59, measured_ttft_ms: 250, measured_tpot_ms: 56 }),
    ];
    const workspace = createWorkspaceWithRun(records, {
      ...CONDITIONS,
      harness: { load: "open_loop", ttft: "mean", request_rate: [6, 8] },
    });
    const row = await getFirstEstimate(workspace, "--model llama3-8b --rate 7");
    expect(row.tag).toBe("FITTED");
    expect(row.tpot_ms).toSatisfy((tpotMs) => tpotMs > 29 && tpotMs < 56);
    expect(row.max_rate).toBeGreaterThan(8);
  });

  it("scales the prior of another model on the same card, by a bounded factor however slow the run", async () => {
    const flags = "--model qwen3-8b --batch 4";
    const uncorrected = await getFirstEstimate(createWorkspace(), flags);
    const corrected = await getFirstEstimate(createWorkspaceWithRun(createSweep({ slowdown: 8 })), flags);
    expect(uncorrected.basis).toEqual([]);
    expect(corrected).toMatchObject({ tag: "PRIOR", basis: [expect.any(String)] });
    expect(corrected.notes.join()).toContain("unconfirmed");
    expect(corrected.tpot_ms / uncorrected.tpot_ms).toSatisfy((ratio) => ratio > 1.1 && ratio < 1.25);
  });

  it("weights a contributor once, however many setups they submit", async () => {
    const workspace = createWorkspace();
    for (let seed = 0; seed < 5; seed++)
      workspace.writeRun(`data/contributed/${seed}.jsonl`, createSweep({ seed, slowdown: 8 }), {
        ...CONDITIONS,
        contributor: "a",
        driver: `5${seed}`,
      });
    const uncorrected = await getFirstEstimate(createWorkspace(), "--model qwen3-8b --batch 4");
    const corrected = await getFirstEstimate(workspace, "--model qwen3-8b --batch 4");
    expect(corrected.tpot_ms / uncorrected.tpot_ms).toBeLessThan(1.25);
  });

  const PLAN_ARGS = splitArgs(
    "plan --model llama3-8b --silicon h100-sxm --users 64 --prompt 2048 --output 128 --ttft 2000 --tpot 40",
  );

  it("does not apply an SLO miss under one server to another server", async () => {
    const workspace = createWorkspaceWithRun([createRecord({ measured_ttft_ms: 3000, measured_tpot_ms: 60 })], {
      ...CONDITIONS,
      server: { name: "ollama", version: "0.12.0" },
    });
    const { plans } = await workspace.runJson(...PLAN_ARGS);
    expect(plans).toHaveLength(1);
    expect(plans).toEqual((await createWorkspace().runJson(...PLAN_ARGS)).plans);
  });

  it("has a note if a plan is based on one run with random weights", async () => {
    const record = createRecord({ batch: 64, measured_ttft_ms: 900, measured_tpot_ms: 39 });
    const workspace = createWorkspaceWithRun([record], { ...CONDITIONS, random_weights: true, harness: CLOSED_LOOP });
    expect((await workspace.runJson(...PLAN_ARGS)).plans[0]).toMatchObject({
      tag: "MEASURED",
      random_weights: true,
      notes: [expect.stringMatching(/random weights.*unconfirmed/)],
    });
  });

  it("is rejected by the gate if a corrected prior is submitted as a measurement", async () => {
    const workspace = createWorkspaceWithRun(createSweep({ slowdown: 1.5 }));
    const records = [];
    for (const batch of [1, 4, 16]) {
      for (const prompt of [512, 2048, 4096]) {
        const row = await getFirstEstimate(workspace, `--model qwen3-8b --batch ${batch} --prompt ${prompt}`);
        records.push(
          createRecord({
            model_name: "qwen3-8b",
            batch,
            avg_prompt_tokens: prompt,
            measured_ttft_ms: row.ttft_ms,
            measured_tpot_ms: row.tpot_ms,
          }),
        );
      }
    }
    expect((await workspace.runJson("check", workspace.writeRun("b.jsonl", records))).findings).toContainEqual(
      expect.objectContaining({ rule: "model-output" }),
    );
  });
});

it("finds a plan, with no more devices than were measured, for every batch-1 cell of the frozen corpus", () => {
  const workspace = createWorkspace();
  workspace.useFrozenCorpus();
  const servingRuns = requireCorpus(workspace.data).runs.filter(({ kind }) => kind.name === "serving");
  const summaries = summariseSetups(servingRuns, catalog);
  const corrections = fitSharedCorrections(summaries, catalog);
  const cases = summaries
    .filter(({ setup }) => !setup.offload)
    .flatMap((summary) =>
      summary.cells.filter(({ batch, rate }) => batch === 1 && !rate).map((cell) => ({ summary, cell })),
    );
  const failedCases = cases.filter(({ summary, cell: { prompt, output, ttft_ms, tpot_ms } }) => {
    const { model, silicon, devices } = summary.setup;
    const slo = { ttft: 1.01 * (ttft_ms ?? 1e9), tpot: 1.01 * (tpot_ms ?? 1e9) };
    const query = { model, silicon, users: 1, prompt, output, ...slo };
    const [row] = plan({ catalog, setups: [summary], corrections }, query).plans;
    return !row || row.devices > devices;
  });
  expect(cases.length).toBeGreaterThan(10);
  expect(failedCases.map(({ summary, cell }) => `${summary.calibration.label} at ${cell.prompt}`)).toEqual([]);
});

describe("plan", () => {
  const listPlans = (query) =>
    plan({ catalog, setups: [] }, { prompt: 1024, output: 128, ttft: 2000, tpot: 60, ...query }).plans;
  const planWorkload = (query) => listPlans({ model: "llama3-8b", prompt: undefined, output: undefined, ...query })[0];

  it.each([
    ["gpt-oss-120b", "radeon-8060s", { weights: "fp4", server: "llama.cpp" }],
    ["gpt-oss-20b", "rtx-3090", { weights: "fp4", devices: 1 }],
    ["qwen3-32b", "apple-m2-ultra", { server: "llama.cpp", weights: expect.stringMatching(/^Q/) }],
    ["llama3-70b", "a100-80g", { weights: "fp8", devices: 1 }],
  ])("chooses the typical deployment of %s on %s", (model, silicon, expected) =>
    expect(listPlans({ model, silicon, users: 1, ttft: 20_000, tpot: 80 })).toMatchObject([expected]),
  );

  it("accepts a list of cards and a server", () =>
    expect(listPlans({ model: "llama3-8b", users: 8, silicon: "L40S, h100-sxm", server: "sglang" })).toMatchObject([
      { silicon: "h100-sxm", server: "sglang" },
      { silicon: "l40s", server: "sglang" },
    ]));

  it("divides a rate among enough replicas to sustain it, and needs more devices for p95", () => {
    const query = { model: "llama3-8b", silicon: "l40s", weights: "bf16", rate: 100, ttft: 400 };
    const [meanPlan] = listPlans(query);
    const [p95Plan] = listPlans({ ...query, percentile: 95 });
    expect(meanPlan.max_rate * meanPlan.replicas).toBeGreaterThanOrEqual(100);
    expect(meanPlan.saturated).toBe(false);
    expect(p95Plan.ttft_p95_ms).toBeLessThanOrEqual(400);
    expect(countDevices(p95Plan)).toBeGreaterThan(countDevices(meanPlan));
  });

  it("needs a similar device count whether the even or the odd requests of a workload are the long ones", () => {
    const deviceCounts = [0, 1].map((longParity) => {
      const workload = Array.from({ length: 2000 }, (_, index) => ({
        sent_ms: 20 * index,
        prompt_tokens: index % 2 === longParity ? 6000 : 100,
        output_tokens: 128,
      }));
      return countDevices(planWorkload({ silicon: "l40s", weights: "fp8", workload }));
    });
    expect(computeRelativeGap(...deviceCounts)).toBeLessThan(0.3);
  });

  it("gives no plan for a server that does not support the card, and rejects an unknown server", () => {
    const query = { model: "llama3-8b", users: 1 };
    expect(listPlans({ ...query, silicon: "mi300x,apple-m2-ultra", server: "tensorrt-llm" })).toEqual([]);
    expect(() => listPlans({ ...query, server: "vlm" })).toThrow("Use one of");
  });

  it("distributes a workload among replicas", () => {
    const workload = Array.from({ length: 2000 }, (_, index) => ({
      sent_ms: 10 * index,
      prompt_tokens: 1024,
      output_tokens: 128,
    }));
    const row = planWorkload({ silicon: "h100-sxm", weights: "bf16", workload });
    expect(row).toMatchObject({ meets_targets: true, saturated: false });
    expect(countDevices(row)).toSatisfy((count) => count > 2 && count < 8);
  });
});

describe("a workload file", () => {
  const EXPECTED_REQUESTS = [
    { sent_ms: 0.5, prompt_tokens: 1200, output_tokens: 30 },
    { sent_ms: 12.125, prompt_tokens: 80, output_tokens: 7 },
  ];

  it.each([
    "sent_ms,prompt_tokens,output_tokens\n0.5,1200,30\n12.125,80,7",
    "sep=;\r\nMy log;;\r\n\r\nSent ms;Prompt tokens;Output tokens\r\n0,5;1200;30\r\n12,125;80;7\r\n;;\r\nTotal;1280;37\r\n",
    "user\toutput_tokens\tsent_ms\tprompt_tokens\nann\t30\t5e-1\t1200.0\nbo\t7\t12.125\t80\n",
  ])("is parsed from %j", (text) => expect(parseWorkload(text, "log.csv")).toEqual(EXPECTED_REQUESTS));

  it.each([
    ["a quoted thousands separator", '0,"1,200",30', /log.csv:2: .*thousands/],
    ["an unquoted thousands separator", "0,1,200,30", /log.csv:2: .*more cells/],
    ["a point as the thousands separator of a length", "0,2.000,30", /log.csv:2: .*whole numbers/],
    ["a row of units", "ms,tokens,tokens\n0,1,1", /log.csv:2: .*units/],
    ["rounded timestamps", "1.76700E+12,1,1\n1.76700E+12,1,1", /log.csv:2: .*lost its last digits/],
    ["a point as the thousands separator of a timestamp", "212,1,1\n1.143,1,1", /log.csv:3: .*thousands/],
    ["an empty field", "0,,30", /log.csv:2: prompt_tokens is empty/],
    ["no rows", "", /No header/],
    ["too many rows", "0,1,1\n".repeat(100_001), /limit of 100,000/],
  ])("is rejected if it has %s", (_name, rows, expectedMessage) =>
    expect(() => parseWorkload(`sent_ms,prompt_tokens,output_tokens\n${rows}`, "log.csv")).toThrow(expectedMessage),
  );

  it("may be a run's requests.csv, whose records are replayed consecutively", async () => {
    const text = formatRequestsCsv([1, 2].map((recordNumber) => [recordNumber, 100, 200, 1100, 512, 64]));
    expect(parseWorkload(text, "run.csv").map(({ sent_ms }) => sent_ms)).toEqual([0, 1000]);
    const workspace = createWorkspace();
    const args = [...splitArgs("estimate --model llama3-8b --silicon l4 --workload"), workspace.write("log.csv", text)];
    expect((await workspace.runJson(...args)).estimates).toMatchObject([{ load: "open_loop" }]);
  });
});

// Only the bundle caches, so this test needs subprocesses.
describe("coverage gaps", () => {
  it("list only models that fit each card, with commands that run", async () => {
    const workspace = createWorkspaceWithRun(createSweep(), { ...CONDITIONS, contributor: "a" });
    await workspace.run("build", "--out", workspace.path("out"));
    const gapsBySilicon = Object.groupBy(workspace.readCsv("out/gaps.csv"), ({ silicon }) => silicon);
    const [firstGap] = gapsBySilicon["rtx-3060"];
    expect(firstGap).toMatchObject({ gap: "first", weights: "Q4_K_M", server: "llama.cpp" });
    expect(gapsBySilicon["rtx-3060"].map(({ model }) => model)).not.toContain("qwen3-32b");
    const [reproductionGap] = gapsBySilicon["h100-sxm"];
    expect(reproductionGap).toMatchObject({ gap: "reproduce", model: "llama3-8b" });
    for (const { gap, command } of [firstGap, reproductionGap]) {
      // Drops the leading "tracebank" and the trailing "--out run.jsonl".
      const args = splitArgs(command).slice(1, -2);
      expect((await workspace.run(...args, "--mock", "--out", workspace.path(`${gap}.jsonl`))).code).toBe(0);
    }
    const readCellNames = (file) => {
      const lines = workspace.read(file).trim().split("\n");
      return new Set(lines.map((line) => JSON.parse(line)).map((row) => `${row.batch} ${row.avg_prompt_tokens}`));
    };
    expect(readCellNames("reproduce.jsonl")).toEqual(readCellNames("data/contributed/a.jsonl"));
    expect(
      (await workspace.runJson("measure", "--mock", "--repeat", "nothing", "--out", workspace.path("x.jsonl"))).error,
    ).toContain("no setup");
  });

  it.each([
    ["whose TTFT statistic is unknown", { ...CLOSED_LOOP, ttft: "unknown" }],
    ["whose arrivals `measure` cannot generate", { ...CLOSED_LOOP, arrivals: "bursty" }],
  ])("include no reproduction of a setup %s", (_name, harness) => {
    const workspace = createWorkspaceWithRun(createSweep({ batches: [2, 4, 8] }), { ...CONDITIONS, harness });
    const gaps = listCoverageGaps(summariseCorpus(workspace), catalog);
    expect(gaps.filter(({ kind }) => kind === "reproduce")).toEqual([]);
    expect(new Set(gaps.map(({ command }) => command)).size).toBe(gaps.length);
  });
});

it("gives a card of unknown variant the specifications of its fastest variant, and no mfu or bw_eff", () => {
  for (const entry of catalog.silicon.values().filter(({ variants }) => variants)) {
    for (const variant of entry.variants.map((key) => catalog.silicon.get(key))) {
      expect(variant.bandwidth_gbs, variant.key).toBeLessThanOrEqual(entry.bandwidth_gbs);
      expect(variant.memory_gb, variant.key).toBeLessThanOrEqual(entry.memory_gb);
      expect(variant.tflops.f16, variant.key).toBeLessThanOrEqual(entry.tflops.f16);
    }
  }
  expect(summariseCorpus(createWorkspaceWithRun(createSweep({ silicon: "h100-any" })))).toMatchObject([
    { calibration: { mfu: null, bw_eff: null, reason: expect.stringContaining("variant") } },
  ]);
});

it.each([
  ["Ryzen AI Max+ 395", "radeon-8060s", undefined],
  ["Mac Studio", "apple-m2-ultra", undefined],
  ["H100 80GB", "h100-sxm", undefined],
  ["RTX 3090 24GB", "rtx-3090", undefined],
  ["meta-llama/Llama-3.1-8B-Instruct", undefined, "llama3-8b"],
  ["llama 3.3 70b", undefined, "llama3-70b"],
  ["5090 qwen3", "rtx-5090", "qwen3-32b"],
  ["gpt-oss 120b on DGX Spark", "gb10", "gpt-oss-120b"],
])("finds %s in the catalog", (text, silicon, model) =>
  expect(searchCatalog(catalog, text)).toEqual({
    isApproximate: false,
    silicon: silicon ? expect.arrayContaining([silicon]) : [],
    model: model ? expect.arrayContaining([model]) : [],
  }),
);

it("does not match Qwen-32B in a search for qwen3", () =>
  expect(searchCatalog(catalog, "qwen3").model).not.toContain("qwen2.5-32b"));

it("returns approximate matches for a typo, and none for non-Latin text", () => {
  expect(searchCatalog(catalog, "qwn3 8b")).toMatchObject({
    isApproximate: true,
    model: expect.arrayContaining(["qwen3-8b"]),
  });
  expect(searchCatalog(catalog, "显卡")).toEqual({ isApproximate: true, silicon: [], model: [] });
});

describe("a measured closed loop", () => {
  const createConditions = (version, ...args) => ({
    ...CONDITIONS,
    server: { name: "vllm", version, args },
    harness: CLOSED_LOOP,
  });
  const PLAN_ARGS = splitArgs("plan --silicon h100-sxm --weights bf16 --prompt 2048 --output 128");
  const listPlans = async (workspace, flags) => (await workspace.runJson(...PLAN_ARGS, ...splitArgs(flags))).plans;

  it("that missed the SLO also limits the extrapolation of a similar setup", async () => {
    const flags = "--model llama3-8b --users 16 --ttft 900 --tpot 30";
    const workspace = createWorkspaceWithRun(
      [createRecord({ batch: 2, measured_ttft_ms: 110, measured_tpot_ms: 8 })],
      createConditions("0.10.0"),
    );
    expect((await listPlans(workspace, flags))[0]).toMatchObject({ devices: 1, replicas: 1 });
    workspace.writeRun(
      "data/contributed/b.jsonl",
      [createRecord({ batch: 16, measured_ttft_ms: 2500, measured_tpot_ms: 28 })],
      createConditions("0.10.1"),
    );
    expect(countDevices((await listPlans(workspace, flags))[0])).toBe(2);
  });

  it("with pipeline parallelism does not replace the prior for tensor parallelism", async () => {
    const record = createRecord({ model_name: "llama3-70b", batch: 4, measured_ttft_ms: 2000, measured_tpot_ms: 70 });
    const workspace = createWorkspaceWithRun([record], {
      ...createConditions("0.10.0", "--pipeline-parallel-size", "4"),
      devices: 4,
    });
    expect(await listPlans(workspace, "--model llama3-70b --users 1 --ttft 2000 --tpot 25")).toMatchObject([
      { devices: 4, tag: "PRIOR" },
    ]);
  });

  it("has a request rate below the predicted saturation rate of its setup", async () => {
    const records = [
      [1, 200, 20],
      [4, 400, 24],
      [64, 700, 30],
    ].map(([batch, measured_ttft_ms, measured_tpot_ms]) => createRecord({ batch, measured_ttft_ms, measured_tpot_ms }));
    const workspace = createWorkspaceWithRun(records, createConditions("0.10.0"));
    // At batch 64 a request takes 700 + 127 × 30 = 4510 ms.
    expect((await getFirstEstimate(workspace, "--model llama3-8b --rate 1")).max_rate).toBeGreaterThan(64 / 4.52);
  });
});

describe("hardware limits", () => {
  const QUERY_FLAGS = "--model llama3-70b --prompt 512 --output 128";

  it("are reported as the memory that a plan needs, and the cards that have no plan", async () => {
    const { out } = await createWorkspace().run(
      ...splitArgs(`plan ${QUERY_FLAGS} --users 1 --ttft 60000 --tpot 400 --silicon apple-m4-max-40c,p40,apple-m1-7c`),
    );
    expect(out).toMatch(
      /apple-m4-max-40c +Q8_0 .*the chip with 128 GB.*\np40 +\S+ +llama.cpp .*\nNo plan on apple-m1-7c/,
    );
  });

  it.each([
    ["--devices 4", "only one such chip"],
    ["--server tensorrt-llm", "does not run"],
  ])("leave a Mac without timings with %s", async (flags, expectedNote) => {
    const args = splitArgs(`estimate ${QUERY_FLAGS} --batch 1 --silicon apple-m2-ultra ${flags}`);
    expect((await createWorkspace().runJson(...args)).estimates).toMatchObject([
      { tpot_ms: null, notes: [expect.stringContaining(expectedNote)] },
    ]);
  });
});

it("names the power limit and the offloaded layers of each measured row of an estimate", async () => {
  const workspace = createWorkspace();
  const conditionsPerRun = [{ power_limit_w: 400 }, { offload: true, n_cpu_moe: 8 }, { offload: true, n_cpu_moe: 16 }];
  for (const [index, conditions] of conditionsPerRun.entries()) {
    const records = createSweep({ seed: index + 1, slowdown: 2 + index });
    const file = workspace.writeRun(`run-${index}.jsonl`, records, { ...CONDITIONS, ...conditions });
    expect((await workspace.run("add", file)).code).toBe(0);
  }
  const { out } = await workspace.run(...ESTIMATE_ARGS, "--model", "llama3-8b", "--batch", "1");
  for (const note of ["at 400 W", "n cpu moe 8", "n cpu moe 16"]) expect(out).toContain(note);
});
