import { describe, expect, it } from "vitest";
import { CONDITIONS, createRecord, createSweep } from "./support/synthetic.js";
import { createSmallCatalogWorkspace, createWorkspace } from "./support/workspace.js";

const WIDE_GRID = { batches: [1, 4, 16], noise: 0.002 };
const writeBareTrace = (workspace, records, name = "a.jsonl") => workspace.writeRun(name, records, null);

describe.each(["floor", "verify"])("%s", (name) => {
  it("reads a trace without a conditions file and prints its assumptions", async () => {
    const workspace = createWorkspace();
    expect(await workspace.run(name, writeBareTrace(workspace, createSweep()))).toMatchObject({
      code: 0,
      out: expect.stringMatching(/^Assumed/),
    });
  });

  it("reads a mock file and prints a MOCK banner", async () => {
    const workspace = createWorkspace();
    expect(await workspace.run(name, writeBareTrace(workspace, createSweep({ source: "mock" })))).toMatchObject({
      code: 0,
      out: expect.stringMatching(/^\*\*\* MOCK/),
    });
  });

  it.each([
    ["a mixture of mock and measured", [...createSweep(), createRecord({ source: "mock" })], "mixes"],
    ["a mixture across cards", [...createSweep(), createRecord({ source: "mock", silicon: "l4" })], "mixes"],
    ["a zero timing", [...createSweep(), createRecord({ measured_ttft_ms: 0 })], "a.jsonl:13"],
  ])("rejects %s", async (_title, records, expectedMessage) => {
    const workspace = createWorkspace();
    expect(await workspace.run(name, writeBareTrace(workspace, records))).toMatchObject({
      code: 1,
      err: expect.stringContaining(expectedMessage),
    });
  });
});

describe("floor", () => {
  it("fits each setup separately", async () => {
    const workspace = createWorkspace();
    const { setups } = await workspace.runJson(
      "floor",
      writeBareTrace(workspace, [
        ...createSweep({ noise: 0 }),
        ...createSweep({ noise: 0, silicon: "l40s", slowdown: 3 }),
      ]),
    );
    expect(setups.map(({ floor_ms }) => floor_ms)).toEqual([20, 60]);
  });

  it.each([
    ["two lengths", { prompts: [512, 2048, 2050] }, "3 prompt lengths"],
    ["no batch 1", { batches: [4] }, "3 prompt lengths"],
    ["a narrow span", { prompts: [1000, 1200, 1400] }, "span"],
    ["a flat TTFT", { truth: () => ({ ttft_ms: 90, tpot_ms: 7 }) }, "does not rise"],
  ])("rejects %s with the reason", async (_name, options, expectedMessage) => {
    const workspace = createWorkspace();
    expect(await workspace.runJson("floor", writeBareTrace(workspace, createSweep(options)))).toMatchObject({
      code: 1,
      setups: [{ floor_ms: null, reason: expect.stringContaining(expectedMessage) }],
    });
  });
});

describe("verify", () => {
  const listVerdicts = ({ setups }) => setups[0].terms.map(({ verdict }) => verdict);

  it("passes or fails each term at 15%, and exits 1 only with --strict", async () => {
    const workspace = createWorkspace();
    expect(listVerdicts(await workspace.runJson("verify", writeBareTrace(workspace, createSweep(WIDE_GRID))))).toEqual([
      "pass",
      "pass",
      "pass",
      "pass",
    ]);
    const slowFile = writeBareTrace(workspace, createSweep({ ...WIDE_GRID, slowdown: 1.5 }));
    expect(listVerdicts(await workspace.runJson("verify", slowFile))).toEqual(["fail", "fail", "fail", "pass"]);
    expect((await workspace.run("verify", slowFile)).code).toBe(0);
    expect((await workspace.run("verify", slowFile, "--strict")).code).toBe(1);
  });

  it("reports too little data, and falls back to the prior", async () => {
    const workspace = createWorkspace();
    const result = await workspace.runJson("verify", writeBareTrace(workspace, [createRecord()]));
    expect(listVerdicts(result)).toEqual(["pass", "too little data", "too little data", "too little data"]);
    expect(result.cells).toMatchObject([{ batch: 1, prompt: 2048, output: 128, tag: "PRIOR" }]);
  });

  it("uses the floor from --prefill-overhead-ms, and rejects one above the measured TTFT", async () => {
    const workspace = createWorkspace();
    const file = writeBareTrace(workspace, createSweep(WIDE_GRID));
    const withoutFloor = await workspace.runJson("verify", file);
    const withFloor = await workspace.runJson("verify", file, "--prefill-overhead-ms", 20);
    expect(withFloor.cells[0].prior_ttft_ms - withoutFloor.cells[0].prior_ttft_ms).toBeCloseTo(20);
    expect((await workspace.run("verify", file, "--prefill-overhead-ms", 500)).code).toBe(2);
  });

  it("predicts only from the run or corpus setup in --against, and lists the differences", async () => {
    const workspace = createWorkspace();
    const otherFile = workspace.writeRun("data/contributed/other.jsonl", createSweep(WIDE_GRID));
    const file = workspace.writeRun("a.jsonl", createSweep({ batches: [8], prompts: [1024], slowdown: 2 }), {
      ...CONDITIONS,
      driver: "550",
    });
    const result = await workspace.runJson("verify", file, "--against", otherFile);
    expect(result.cells[0].predicted_ttft_ms / (20 + 8 * 1024 * 0.03)).toBeCloseTo(1, 1);
    expect(result.setups[0].against.differences).toEqual([{ field: "driver", values: ["550", null] }]);
    expect((await workspace.runJson("verify", file, "--against", result.setups[0].against.setup)).cells).toEqual(
      result.cells,
    );
    expect(
      (
        await workspace.run(
          "verify",
          file,
          "--against",
          writeBareTrace(workspace, createSweep({ source: "mock" }), "m.jsonl"),
        )
      ).code,
    ).toBe(1);
  });
});

describe("estimate", () => {
  const runEstimate = (flags, records = createSweep(WIDE_GRID)) => {
    const workspace = createWorkspace();
    workspace.writeRun("data/contributed/a.jsonl", records);
    const query = { silicon: "h100-sxm", model: "llama3-8b", batch: 4, prompt: 2048, output: 128, ...flags };
    return workspace.runJson(
      "estimate",
      ...Object.entries(query).flatMap(([key, value]) => (value === undefined ? [] : [`--${key}`, value])),
    );
  };

  it.each([
    ["a measured cell, within 2%", { prompt: 2060 }, { tag: "MEASURED", cell: { repetitions: 2 } }],
    ["a cell between measured ones", { batch: 8 }, { tag: "FITTED", extrapolated: false }],
    ["a cell beyond the measured ones", { batch: 64 }, { tag: "FITTED", extrapolated: true, kv_cache_fits: true }],
    ["a cell whose KV cache does not fit", { batch: 64, prompt: 16000 }, { kv_cache_fits: false }],
    ["another server", { server: "sglang" }, { tag: "PRIOR", setup: null }],
    [
      "weights that do not fit",
      { model: "llama3-70b", weights: "bf16" },
      { tag: "PRIOR", weights_fit: false, ttft_ms: null },
    ],
    ["a precision that fits, if none is given", { model: "llama3-70b" }, { weights: "fp8", weights_fit: true }],
    [
      "the same weights on enough devices",
      { model: "llama3-70b", devices: 2 },
      { weights_fit: true, ttft_ms: expect.any(Number) },
    ],
  ])("gives a row for %s", async (_name, flags, expected) =>
    expect((await runEstimate(flags)).estimates).toMatchObject([expected]),
  );

  it.each([
    ["FITTED beside the cells", [1], 2, { tag: "FITTED", extrapolated: true }],
    ["a PRIOR far from them", [32, 48, 64], 2, { tag: "PRIOR", setup: null, basis: [expect.any(String)] }],
  ])("is %s", async (_name, batches, batch, expected) =>
    expect((await runEstimate({ batch }, createSweep({ batches }))).estimates).toMatchObject([expected]),
  );

  it("lists a setup of another chip as nearby, and is moved little by its timings", async () => {
    const withFastSetup = await runEstimate({ silicon: "a100-80g" });
    const withSlowSetup = await runEstimate({ silicon: "a100-80g" }, createSweep({ slowdown: 3 }));
    expect(withFastSetup.nearby).toMatchObject([{ label: expect.stringContaining("h100-sxm") }]);
    expect(withSlowSetup.estimates[0].tpot_ms / withFastSetup.estimates[0].tpot_ms).toBeLessThan(1.25);
  });

  it("gives throughput and cost", async () => {
    const [row] = (
      await runEstimate({ price: 3.6 }, [createRecord({ batch: 4, measured_ttft_ms: 730, measured_tpot_ms: 10 })])
    ).estimates;
    expect(row).toMatchObject({ tokens_per_second: 256, cost_per_million_tokens: 3.90625 });
  });

  it("compares every card without --silicon, measurements first", async () => {
    const { estimates } = await runEstimate({ silicon: undefined });
    expect(estimates.length).toBeGreaterThanOrEqual(35);
    expect(estimates.slice(0, 2).map(({ tag }) => tag)).toEqual(["MEASURED", "PRIOR"]);
  });

  it("lists the variants of the ambiguous name h100", async () => {
    expect(await runEstimate({ silicon: "h100" })).toMatchObject({
      code: 2,
      error: expect.stringContaining("h100-pcie"),
    });
  });
});

describe("a term whose specification is not in the catalog", () => {
  const getDetailsByTerm = ({ setups }) =>
    Object.fromEntries(setups[0].terms.map(({ term, detail }) => [term, detail]));

  it("names the missing peak, and still verifies the bandwidth", async () => {
    const workspace = createSmallCatalogWorkspace();
    await workspace.run("catalog", "silicon", "new-card", "--bandwidth-gbs", "3350");
    expect(
      getDetailsByTerm(
        await workspace.runJson("verify", writeBareTrace(workspace, createSweep({ silicon: "new-card" }))),
      ),
    ).toMatchObject({
      bandwidth: expect.stringMatching(/^expected/),
      prefill: "needs the 16-bit peak of new-card in the catalog",
    });
    const query = ["--silicon", "new-card", "--model", "llama3-8b", "--batch", "1", "--prompt", "9", "--output", "9"];
    expect((await workspace.run("estimate", ...query)).out).toContain("16-bit peak of new-card");
  });

  it("suggests --silicon for a trace without a card, and accepts it", async () => {
    const workspace = createWorkspace();
    const file = writeBareTrace(workspace, createSweep({ silicon: undefined }));
    expect(getDetailsByTerm(await workspace.runJson("verify", file)).prefill).toContain("--silicon");
    expect(getDetailsByTerm(await workspace.runJson("verify", file, "--silicon", "h100-sxm")).prefill).toMatch(
      /^expected/,
    );
  });
});
