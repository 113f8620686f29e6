import { describe, expect, it } from "vitest";
import { computeLatencyGap } from "#dataset/serving/cells.js";
import { checkPullRequest } from "#validate/pull-request/check.js";
import { readLocalPullRequest } from "#validate/pull-request/pull-request.js";
import { formatRequestsCsv } from "../support/evidence.js";
import { createRepository } from "../support/repository.js";
import { CONDITIONS, createRecord, createSweep } from "../support/synthetic.js";

const NEW_RUN_PATH = "data/contributed/new.jsonl";

it.each([
  ["an agreeing repeat", "second", { slowdown: 1.06 }, undefined],
  ["an anonymous agreeing repeat", undefined, {}, undefined],
  ["the first run of a setup", "second", { silicon: "h200-sxm" }, undefined],
  ["new cells that match the calibration", "second", { batches: [2, 8] }, undefined],
  ["a dispute with the contributor's own run", "first", { slowdown: 2 }, "warning"],
  ["a dispute", "second", { slowdown: 2 }, "error"],
  ["an anonymous dispute of one cell", undefined, { slowdown: 3, batches: [1], prompts: [512] }, "error"],
  [
    "new cells that shift the calibration",
    "second",
    { slowdown: 3, batches: [1], prompts: [300, 600, 700, 900, 1300, 1700, 3000] },
    "error",
  ],
])("assesses %s", async (_name, contributor, changes, severity) => {
  const workspace = createRepository();
  workspace.writeRun(NEW_RUN_PATH, createSweep({ seed: 2, ...changes }), { ...CONDITIONS, contributor });
  const { findings, code } = await workspace.check();
  const severities = findings.filter(({ rule }) => rule === "table-impact").map((finding) => finding.severity);
  expect([code, severities]).toEqual([Number(severity === "error"), severity ? [severity] : []]);
});

describe("a run in a setup of its own", () => {
  const checkOtherVersion = async (contributor, changes) => {
    const workspace = createRepository();
    const conditions = { ...CONDITIONS, server: { name: "vllm", version: "0.7.0" }, contributor };
    workspace.writeRun(NEW_RUN_PATH, createSweep({ seed: 2, ...changes }), conditions);
    return (await workspace.check()).findings.filter(({ rule }) => rule === "table-impact");
  };
  const LARGER_SWEEP = { batches: [1, 2, 4], slowdown: 2 };

  it.each([
    ["on the same card", "h100-sxm"],
    ["on another card of the chip", "h200-sxm"],
  ])("needs approval if it moves another contributor's prediction %s by over 25%%", async (_name, silicon) =>
    expect(await checkOtherVersion("second", { ...LARGER_SWEEP, silicon })).toMatchObject([
      { severity: "error", message: expect.stringContaining("moves the predicted") },
    ]),
  );

  it.each([
    ["it is too small to move one", "second", { batches: [1], prompts: [600], slowdown: 5 }],
    ["it agrees", "second", { prompts: [512, 1024, 2048, 4096], slowdown: 1.1 }],
    ["the prediction rests on the contributor's own runs", "first", LARGER_SWEEP],
  ])("passes if %s", async (_name, contributor, changes) =>
    expect(await checkOtherVersion(contributor, changes)).toEqual([]),
  );
});

it("lists the changed cells, and passes once a maintainer approves", async () => {
  const workspace = createRepository();
  workspace.writeRun(NEW_RUN_PATH, createSweep({ seed: 2, slowdown: 2 }), { ...CONDITIONS, contributor: "second" });
  expect((await workspace.run("check", "--base", "main")).out).toMatch(
    /batch 1, prompt 512, output 128 +disputes it +ttft_ms 3.* against ttft_ms [67].* first/,
  );
  const passesReview = (approved) =>
    checkPullRequest(readLocalPullRequest(workspace.data, "main"), { review: { author: "second", approved } }).ok;
  expect([passesReview(false), passesReview(true)]).toEqual([false, true]);
});

it("only warns of a run that two others outvote, but rejects one that outvotes another", async () => {
  const getImpactFinding = async (storedSlowdown, slowdown) => {
    const workspace = createRepository((base) =>
      base.writeRun("data/contributed/b.jsonl", createSweep({ seed: 3, slowdown: storedSlowdown }), {
        ...CONDITIONS,
        contributor: "b",
      }),
    );
    workspace.writeRun(NEW_RUN_PATH, createSweep({ seed: 2, slowdown }), { ...CONDITIONS, contributor: "second" });
    return (await workspace.check()).findings.find(({ rule }) => rule === "table-impact");
  };
  expect(await getImpactFinding(1, 2)).toMatchObject({
    severity: "warning",
    message: expect.stringContaining("an outlier"),
  });
  expect(await getImpactFinding(2, 2)).toMatchObject({ severity: "error", message: expect.stringContaining("hides") });
});

it.each([false, true])(
  "rejects a requests file that raises the p95 TTFT of another contributor's cell (run already merged: %s)",
  async (isMerged) => {
    const closedLoopConditions = { ...CONDITIONS, harness: { load: "closed_loop", ttft: "mean" } };
    const createCellRecords = (ttft) => [createRecord({ batch: 16, measured_ttft_ms: ttft, measured_tpot_ms: 30 })];
    const addRun = (workspace) =>
      workspace.writeRun(NEW_RUN_PATH, createCellRecords(600), { ...closedLoopConditions, contributor: "second" });
    const workspace = createRepository((base) => {
      base.writeRun("data/contributed/a.jsonl", createCellRecords(610), { ...closedLoopConditions, contributor: "a" });
      if (isMerged) addRun(base);
    });
    addRun(workspace);
    const rows = Array.from({ length: 32 }, (_, index) => {
      const sentMs = index < 16 ? 0 : 9000;
      const ttft = index % 8 === 0 ? 3400 : 200;
      return [1, sentMs, sentMs + ttft, sentMs + ttft + 127 * 30, 2048, 128];
    });
    workspace.write(`${NEW_RUN_PATH}.requests.csv`, formatRequestsCsv(rows));
    expect((await workspace.check()).findings.filter(({ severity }) => severity === "error")).toMatchObject([
      { rule: "table-impact", message: expect.stringContaining("ttft_p95_ms 3400") },
    ]);
    const flags = [
      "--model",
      "llama3-8b",
      "--silicon",
      "h100-sxm",
      "--weights",
      "bf16",
      "--users",
      16,
      "--prompt",
      2048,
      "--output",
      128,
    ];
    expect((await workspace.runJson("plan", ...flags, "--ttft", 1000, "--tpot", 40)).plans[0]).toMatchObject({
      tag: "MEASURED",
      replicas: 1,
    });
  },
);

it("reports a changed catalog value and its effect on the calibration", async () => {
  const workspace = createRepository();
  const entry = "data/catalog/silicon/h100-sxm.json";
  workspace.write(entry, { ...workspace.readJson(entry), bandwidth_gbs: 6700 });
  const { catalog, recalibrated } = (await workspace.check()).impact;
  expect(catalog).toEqual([{ key: "h100-sxm", figure: "bandwidth_gbs", before: 3350, after: 6700 }]);
  expect(recalibrated[0].before.bw_eff / recalibrated[0].after.bw_eff).toBeCloseTo(2, 3);
});

it.each([
  ["outvotes one of two close contributors", 1.27, "outvotes"],
  ["lies between two close contributors", 1.13, undefined],
])("assesses a third contributor who %s", async (_name, slowdown, effect) => {
  const workspace = createRepository((base) => {
    const slowCellRecords = createSweep({ seed: 3, batches: [1], prompts: [512], slowdown: 1.27 });
    const otherRecords = createSweep({ seed: 3 }).filter(
      ({ batch, avg_prompt_tokens }) => batch > 1 || avg_prompt_tokens > 512,
    );
    base.writeRun("data/contributed/b.jsonl", [...slowCellRecords, ...otherRecords], {
      ...CONDITIONS,
      contributor: "b",
    });
  });
  workspace.writeRun(NEW_RUN_PATH, createSweep({ seed: 2, batches: [1], prompts: [512], slowdown }), {
    ...CONDITIONS,
    contributor: "c",
  });
  const { code, impact } = await workspace.check();
  expect([code, impact.moves.map((move) => move.effect)]).toEqual(effect ? [1, [effect]] : [0, []]);
});

describe("a large, slow, anonymous sweep added to a setup with few cells", () => {
  const SWEEP_OPTIONS = { silicon: "h200-sxm", prompts: [512], batches: [4, 8] };
  function createSmallSetup(...contributors) {
    const workspace = createRepository((base) => {
      for (const [seed, contributor] of contributors.entries())
        base.writeRun(`data/contributed/${contributor}.jsonl`, createSweep({ ...SWEEP_OPTIONS, seed: seed + 5 }), {
          ...CONDITIONS,
          contributor,
        });
    });
    const slowRecords = createSweep({
      ...SWEEP_OPTIONS,
      seed: 2,
      slowdown: 2.5,
      batches: [1, 2, 16, 32],
      prompts: [256, 1024, 2048],
    });
    return {
      workspace,
      addSlowSweep: () => workspace.writeRun(NEW_RUN_PATH, slowRecords, { ...CONDITIONS, contributor: undefined }),
    };
  }

  it("is rejected if it would exclude the existing cells from the fit", async () => {
    const { workspace, addSlowSweep } = createSmallSetup("a");
    addSlowSweep();
    const { code, impact } = await workspace.check();
    expect([code, impact.moves.map(({ effect }) => effect)]).toEqual([1, ["contradicts", "contradicts"]]);
  });

  it("does not shift the predictions between the existing cells", async () => {
    const { workspace, addSlowSweep } = createSmallSetup("a", "b");
    const queryFlags = "--model llama3-8b --silicon h200-sxm --batch 6 --prompt 512 --output 128".split(" ");
    const getEstimate = async () => (await workspace.runJson("estimate", ...queryFlags)).estimates[0];
    const before = await getEstimate();
    addSlowSweep();
    expect(computeLatencyGap(before, await getEstimate())).toBeLessThan(0.15);
  });
});
