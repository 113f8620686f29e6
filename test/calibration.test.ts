import { readFileSync } from "node:fs";
import { join } from "node:path";
import { mean, memoize, once } from "es-toolkit";
import { describe, expect, it } from "vitest";
import { fitEfficiency } from "#calibration/efficiency.js";
import { fitFormula } from "#calibration/fit.js";
import { assignPairIndices, crossValidateLatencyModel } from "#calibration/held-out.js";
import { getFittedTimings } from "#calibration/latency-model.js";
import { loadCatalog } from "#catalog/load.js";
import { computeCells } from "#dataset/serving/cells.js";
import { getSetupFields } from "#dataset/serving/setup.js";
import { resolveDeployment } from "#perf-model/deployment.js";
import { computeIdealDecodeMs, computeIdealPrefillMs } from "#perf-model/roofline.js";
import { CONDITIONS, createSweep } from "./support/synthetic.js";
import { createSmallCatalogWorkspace, createWorkspace, ROOT } from "./support/workspace.js";

const catalog = loadCatalog(undefined);
const GRID = { batches: [1, 2, 4, 8, 16, 32], prompts: [512, 2048, 4096], outputs: [128, 256], reps: 3 };

const toMeasurements = (records) => ({ records, cells: computeCells([records]) });

function resolveSetup(records, conditions = {}) {
  const setup = getSetupFields({ records, conditions: { ...CONDITIONS, ...conditions } });
  return [setup, resolveDeployment(setup, catalog)];
}

/**
 * Returns the exact timings of a server that prefills prompts in arrival order, `tokenBudget` tokens per step, so that
 * a first token also waits for the other prompts of its step. `expertsMs` is the time to read every expert of an MoE model.
 */
function createQueueingModel({ load = "burst", ttft = "median" }, tokenBudget, expertsMs = 0) {
  return (batch, prompt, output) => {
    const queuePositions = Array.from({ length: batch }, (_, index) =>
      Math.min(batch, index + 1 + tokenBudget / prompt),
    );
    const typicalPosition =
      ttft === "mean" ? mean(queuePositions) : Math.min(batch, (batch + 1) / 2 + tokenBudget / prompt);
    const burstPosition = ttft === "tail" ? batch : typicalPosition;
    const prefillsBeforeFirstToken = load === "closed_loop" ? 1 : burstPosition;
    const prefillsDuringDecode = batch - (load === "closed_loop" ? 1 : typicalPosition);
    // The MoE model spends more of its prefill on attention.
    const prefillMs = 0.03 * prompt + (expertsMs ? 1.8e-6 : 5e-7) * prompt ** 2;
    const expertReadMs = expertsMs * (15 / 16 - (15 / 16) ** batch);
    return {
      ttft_ms: 25 + prefillsBeforeFirstToken * prefillMs,
      tpot_ms:
        6 +
        0.05 * (batch - 1) +
        5e-5 * batch * (prompt + output / 2) +
        expertReadMs +
        (prefillsDuringDecode * prefillMs) / (output - 1),
    };
  };
}

describe("the latency model", () => {
  it.each([
    ["median bursts", { harness: { ttft: "median" } }, {}, 0],
    ["mean bursts", { harness: { ttft: "mean" } }, {}, 0],
    ["tail bursts", { harness: { ttft: "tail" } }, {}, 0],
    ["closed loops", { harness: { load: "closed_loop" } }, {}, 0],
    ["an MoE model on two devices", { harness: {}, devices: 2 }, { model_name: "qwen3-30b-a3b" }, 12],
  ])("recovers known coefficients from %s", (_name, conditions, labels, expertsMs) => {
    const records = createSweep({
      ...GRID,
      ...labels,
      noise: 0.002,
      truth: createQueueingModel(conditions.harness, 4096, expertsMs),
    });
    const { latency_model, fit_error } = crossValidateLatencyModel(
      computeCells([records]),
      ...resolveSetup(records, conditions),
    ).published;
    const { ttft, tpot, loop_ttft } = latency_model;
    const fittedAndExpected = [
      ...(loop_ttft
        ? [[loop_ttft.own, 0.03]]
        : [
            [ttft.coefficients.fixed, 25],
            [ttft.coefficients.token, 0.03],
          ]),
      [tpot.coefficients.step, 6],
      [tpot.coefficients.kv, 5e-5],
      [tpot.coefficients.prefill_token, 0.03],
      [1 + tpot.coefficients.experts, 1 + expertsMs],
    ];
    for (const [fitted, expected] of fittedAndExpected) expect(Math.abs(fitted / expected - 1)).toBeLessThan(0.08);
    expect(Math.max(fit_error.ttft, fit_error.tpot)).toBeLessThan(0.01);
  });

  it("predicts a held-out cell without any cell of the same batch and prompt length", () => {
    const records = createSweep({ ...GRID, truth: createQueueingModel({}, 4096) });
    const isHeldOut = (row) => row.batch === 8 && (row.prompt ?? row.avg_prompt_tokens) === 2048;
    const tripled = records.map((row) =>
      isHeldOut(row)
        ? { ...row, measured_ttft_ms: row.measured_ttft_ms * 3, measured_tpot_ms: row.measured_tpot_ms * 3 }
        : row,
    );
    const predictHeldOut = (rows) =>
      crossValidateLatencyModel(computeCells([rows]), ...resolveSetup(rows)).heldOut.filter((_, index) =>
        isHeldOut(computeCells([rows])[index]),
      );
    expect(predictHeldOut(tripled)).toEqual(predictHeldOut(records));
  });

  it("is not biased by cells whose KV cache does not fit", () => {
    const getUnlimitedTimings = createQueueingModel({ ttft: "tail" }, 4096);
    const truth = (batch, prompt, output) => ({
      ...getUnlimitedTimings(batch, prompt, output),
      ...(batch * prompt > 470_000 && { ttft_ms: 90_000 }),
    });
    const records = createSweep({ ...GRID, prompts: [512, 2048, 16384], truth });
    const { ttft } = crossValidateLatencyModel(
      computeCells([records]),
      ...resolveSetup(records, { harness: { ttft: "tail" } }),
    ).published.latency_model;
    expect(ttft.coefficients.token).toBeCloseTo(0.03, 2);
  });

  it("has a held-out error below 5% (TTFT) and 3% (TPOT) on the frozen llama3-8b tail runs", async () => {
    const workspace = createWorkspace();
    workspace.useFrozenCorpus();
    const errors = [];
    for (const [card, id] of [
      ["h100-sxm", "9dfe7739299f"],
      ["h200-sxm", "5bcb5da21502"],
      ["h200-sxm", "dc66d276c52c"],
    ]) {
      const file = workspace.path(`data/contributed/${card}/llama3-8b/${id}/${id}.jsonl`);
      const { setups } = await createWorkspace().runJson("verify", file);
      errors.push(setups[0].fit_error);
    }
    expect(mean(errors.map(({ ttft }) => ttft))).toBeLessThan(0.05);
    expect(mean(errors.map(({ tpot }) => tpot))).toBeLessThan(0.03);
  });
});

describe("a closed loop without batch 1", () => {
  const conditions = { harness: { load: "closed_loop", ttft: "mean" } };
  const [setup, deployment] = resolveSetup(createSweep(), conditions);
  const truth = (batch, prompt, output) => {
    const prefillMs = computeIdealPrefillMs(deployment, prompt) / 0.55;
    const prefillsBeforeFirstToken = 1 + (batch - 1) / (1 + ((batch - 1) * prompt) / 2048) + 0.05 * (batch - 1);
    const stepMs = computeIdealDecodeMs(deployment, { batch, prompt, output }) / 0.7;
    return {
      ttft_ms: prefillsBeforeFirstToken * prefillMs,
      tpot_ms: stepMs + ((batch - prefillsBeforeFirstToken) * prefillMs) / (output - 1),
    };
  };
  const createLoopSweep = (changes) =>
    createSweep({ batches: [4, 8, 16, 32], prompts: [512, 4096], outputs: [128, 1024], reps: 1, truth, ...changes });
  const getFits = once(() =>
    Array.from({ length: 100 }, (_, seed) =>
      fitEfficiency(toMeasurements(createLoopSweep({ seed })), setup, deployment),
    ),
  );

  it.each([
    ["mfu", 0.55],
    ["bw_eff", 0.7],
  ])("gives %s with an interval that covers the true value", (key, value) => {
    const fits = getFits();
    expect(fits[0]).toMatchObject({ floor_ms: null, [`${key}_basis`]: "sweep", [key]: expect.closeTo(value, 1) });
    const covered = fits.filter((fit) => fit[`${key}_ci95`][0] <= value && value <= fit[`${key}_ci95`][1]);
    expect(covered.length).toBeGreaterThan(87);
  });

  it.each([
    ["mfu", { prompts: [512], outputs: [128] }],
    ["bw_eff", { batches: [8], prompts: [512, 1024, 2048, 4096], outputs: [128] }],
  ])("leaves %s null if the cells do not identify it", (key, changes) => {
    expect(fitEfficiency(toMeasurements(createLoopSweep(changes)), setup, deployment)).toMatchObject({
      [key]: null,
      reason: expect.stringContaining(`do not identify ${key}`),
    });
  });

  it("has a held-out TTFT error below 5%, by modelling prompts that are prefilled together", () => {
    expect(
      crossValidateLatencyModel(computeCells([createLoopSweep()]), setup, deployment).published.fit_error.ttft,
    ).toBeLessThan(0.05);
  });
});

describe("the floor", () => {
  const [setup, deployment] = resolveSetup(createSweep());
  const truth = (_batch, prompt) => ({ ttft_ms: 30 + computeIdealPrefillMs(deployment, prompt) / 0.5, tpot_ms: 7 });
  const fitFloorMs = (records) => fitEfficiency(toMeasurements(records), setup, deployment).floor_ms;

  it("is corrected for attention if only long prompts were measured", () => {
    expect(fitFloorMs(createSweep({ prompts: [4096, 32768, 131072], noise: 0, truth }))).toBeCloseTo(30, 3);
  });

  it("ignores one prompt length with outlier timings", () => {
    const records = createSweep({ truth, prompts: [256, 512, 2048, 4096] });
    expect(fitFloorMs([...records, ...createSweep({ truth, prompts: [6000], slowdown: 20 })])).toBe(
      fitFloorMs(records),
    );
  });
});

describe("95% intervals", () => {
  const mapSeeds = (fit) => Array.from({ length: 300 }, (_, seed) => fit(seed));
  const computeCoverage = (intervals, value) =>
    mean(intervals.map(([low, high]) => Number(low <= value && value <= high)));
  const [setup, deployment] = resolveSetup(createSweep(), { devices: 2 });
  const fitSweeps = (options) =>
    mapSeeds((seed) =>
      fitEfficiency(toMeasurements(createSweep({ seed, batches: [1], reps: 4, ...options })), setup, deployment),
    );
  const prompts = [512, 2048, 4096];
  const getLinearTimings = (batch, prompt, output) => ({
    ttft_ms: 50 + 0.02 * prompt,
    tpot_ms: computeIdealDecodeMs(deployment, { batch, prompt, output }) / 0.7,
  });
  const getLinearFits = once(() => fitSweeps({ prompts, noise: 0.03, truth: getLinearTimings }));
  const mfu = mean(prompts.map((prompt) => computeIdealPrefillMs(deployment, prompt))) / (0.02 * mean(prompts));

  it.each([
    ["floor_ci95_ms", 50],
    ["mfu_ci95", mfu],
    ["bw_eff_ci95", 0.7],
  ])("%s covers the true value about 95% of the time", (key, value) => {
    const coverage = computeCoverage(
      getLinearFits().map((fit) => fit[key]),
      value,
    );
    expect(coverage).toBeGreaterThan(0.91);
    expect(coverage).toBeLessThan(0.99);
  });

  const getQuadraticTimings = (batch, prompt, output) => ({
    ...getLinearTimings(batch, prompt, output),
    ttft_ms: 20 + computeIdealPrefillMs(deployment, prompt) / 0.5,
  });
  const getQuadraticFits = once(() =>
    fitSweeps({ prompts: [512, 2048, 7680], noise: 0.01, truth: getQuadraticTimings }),
  );

  it.each([
    ["floor_ci95_ms", 20],
    ["mfu_ci95", 0.5],
  ])("%s still covers the true value if attention makes TTFT quadratic", (key, value) => {
    expect(
      computeCoverage(
        getQuadraticFits().map((fit) => fit[key]),
        value,
      ),
    ).toBeGreaterThan(0.91);
  });

  const CONTEXT = {
    load: "burst",
    ttft_statistic: "median",
    kv_tokens: null,
    expert_share: 0,
    attention_share: 5e-7 / 0.03,
  };
  const getCellsBySeed = once(() =>
    mapSeeds((seed) => {
      const records = createSweep({ ...GRID, seed, noise: 0.02, truth: createQueueingModel({}, 4096) });
      return assignPairIndices(computeCells([records]));
    }),
  );
  const getFormulaIntervals = memoize((metric) =>
    getCellsBySeed().map((cells) => fitFormula(metric, cells, CONTEXT, { intervals: true }).ci95),
  );

  it.each([
    ["ttft", "token", 0.03],
    ["tpot", "step", 6],
    ["tpot", "kv", 5e-5],
  ])("the interval of the %s %s coefficient covers the true value about 95% of the time", (metric, term, value) => {
    const coverage = computeCoverage(
      getFormulaIntervals(metric).map((intervals) => intervals[term]),
      value,
    );
    expect(coverage).toBeGreaterThan(0.91);
    expect(coverage).toBeLessThan(0.995);
  });
});

it("lets a consumer reproduce the latency model from calibration.json and the formula in the docs", async () => {
  const [, code] = /```js\n(function predict[\s\S]+?)```/.exec(readFileSync(join(ROOT, "docs/calibration.md"), "utf8"));
  const predict = new Function(`${code}; return predict;`)();
  const workspace = createSmallCatalogWorkspace();
  workspace.useFrozenCorpus();
  for (const [seed, { harness, noise = 0.01, tokenBudget = 4096 }] of [
    { harness: { ttft: "mean" } },
    { harness: { load: "closed_loop" } },
    { harness: {}, tokenBudget: 1e9 },
    { harness: { load: "closed_loop", ttft: "mean" }, noise: 0.05 },
  ].entries()) {
    const truth = createQueueingModel(harness, tokenBudget, 12);
    const records = createSweep({ ...GRID, seed, noise, model_name: "qwen3-30b-a3b", truth });
    workspace.writeRun(`data/contributed/${seed}.jsonl`, records, { ...CONDITIONS, harness });
  }
  await workspace.run("build", "--out", workspace.path("out"));
  const { setups } = workspace.readJson("out/calibration.json");
  const fittedSetups = setups.filter(({ latency_model }) => latency_model);
  for (const { latency_model } of fittedSetups) {
    for (const [batch, prompt, output] of [
      [1, 700, 128],
      [3, 1500, 128],
      [12, 900, 128],
    ]) {
      const expected = getFittedTimings(latency_model, { batch, prompt, output });
      const reproduced = predict(latency_model, batch, prompt, output);
      expect(reproduced.ttft_ms).toBeCloseTo(expected.ttft_ms, 6);
      expect(reproduced.tpot_ms).toBeCloseTo(expected.tpot_ms, 6);
    }
  }
  expect(fittedSetups.length).toBeGreaterThanOrEqual(6);
});
