import { mkdirSync } from "node:fs";
import { once } from "es-toolkit";
import { describe, expect, it } from "vitest";
import { formatRequestsCsv } from "./support/evidence.js";
import { CONDITIONS, createRecord, createSweep } from "./support/synthetic.js";
import { createVllmResult } from "./support/tool-results.js";
import { createSmallCatalogWorkspace, createWorkspace, runCli } from "./support/workspace.js";

const ESTIMATE_ARGS = "estimate --silicon h100-sxm --model llama3-8b --batch 4 --prompt 2048 --output 128".split(" ");

describe("private runs", () => {
  async function createTeamWorkspace() {
    const workspace = createSmallCatalogWorkspace();
    workspace.writeRun("data/contributed/public.jsonl", createSweep(), { ...CONDITIONS, contributor: "a" });
    const publicFiles = workspace.listFiles("data");
    const privateFlags = ["--private", workspace.path("ours")];
    const run = workspace.writeRun("run.jsonl", createSweep({ seed: 9, slowdown: 1.5 }), {
      ...CONDITIONS,
      notes: "private-note",
    });
    expect((await workspace.run("add", run, ...privateFlags)).out).toContain("It stays private");
    return { workspace, privateFlags, run, publicFiles };
  }

  it("are marked as private, and affect predictions only with --private", async () => {
    const { workspace, privateFlags, publicFiles } = await createTeamWorkspace();
    expect(workspace.listFiles("data")).toEqual(publicFiles);
    expect((await workspace.runJson(...ESTIMATE_ARGS, ...privateFlags)).estimates).toMatchObject([
      { tag: "MEASURED", private: false, status: "single run" },
      { tag: "MEASURED", private: true },
    ]);
    expect((await workspace.runJson(...ESTIMATE_ARGS)).estimates).toMatchObject([{ private: false }]);
    expect((await workspace.runJson(...ESTIMATE_ARGS, "--model", "qwen3-8b", ...privateFlags)).estimates).toMatchObject(
      [{ tag: "PRIOR", private: true }],
    );
    expect(await workspace.runJson("check", ...privateFlags)).toMatchObject({ code: 0, runs: 2 });
  });

  it("are in a build only with --private, which adds a banner", async () => {
    const { workspace, privateFlags } = await createTeamWorkspace();
    await workspace.run("build", "--out", workspace.path("public"));
    await workspace.run("build", ...privateFlags);
    const containsText = (directory, text) =>
      workspace.listFiles(directory).some((file) => workspace.read(`${directory}/${file}`).includes(text));
    expect([containsText("public", "private-note"), containsText("ours/build", "private-note")]).toEqual([false, true]);
    expect(
      ["public", "ours/build"].map((directory) =>
        workspace.read(`${directory}/index.html`).includes("holds private runs"),
      ),
    ).toEqual([false, true]);
    const cells = workspace.readCsv("ours/build/cells.csv");
    expect(new Set(cells.map((row) => `${row.private} ${row.licences}`))).toEqual(
      new Set(["false CC-BY-4.0", "true private"]),
    );
    const ids = ["false", "true"].map((isPrivate) => cells.find((row) => row.private === isPrivate).setup);
    expect(await workspace.runJson("compare", ...ids, "--fail-over", 10, ...privateFlags)).toMatchObject({
      code: 1,
      differences: [{ field: "private" }],
    });
    expect(
      (await workspace.run("verify", workspace.path("run.jsonl"), "--against", ids[1], ...privateFlags)).code,
    ).toBe(0);
  });

  it("count once if they are later added to the public corpus", async () => {
    const { workspace, privateFlags, run } = await createTeamWorkspace();
    await workspace.run("add", run);
    expect((await workspace.runJson(...ESTIMATE_ARGS, ...privateFlags)).estimates.some((row) => row.private)).toBe(
      false,
    );
  });

  it("may use a card from the private catalog", async () => {
    const { workspace, privateFlags, publicFiles } = await createTeamWorkspace();
    await workspace.run(
      "catalog",
      "silicon",
      "our-chip",
      "--tflops",
      900,
      "--memory-gb",
      96,
      "--bandwidth-gbs",
      4000,
      ...privateFlags,
    );
    const run = workspace.writeRun("chip.jsonl", createSweep({ seed: 3, silicon: "our-chip" }));
    expect((await workspace.run("add", run)).code).toBe(1);
    expect((await workspace.run("add", run, ...privateFlags)).code).toBe(0);
    expect(
      (await workspace.runJson(...ESTIMATE_ARGS, "--silicon", "our-chip", ...privateFlags)).estimates,
    ).toMatchObject([{ tag: "MEASURED", private: true }]);
    expect(workspace.listFiles("data")).toEqual(publicFiles);
  });

  it("are ignored by git inside the clone, and rejected inside its data directory", async () => {
    const workspace = createSmallCatalogWorkspace();
    mkdirSync(workspace.path(".git"));
    const run = workspace.writeRun("run.jsonl");
    await workspace.run("add", run, "--private", workspace.path("ours"));
    expect(workspace.read("ours/.gitignore")).toBe("*\n");
    expect(await workspace.runJson("add", run, "--private", workspace.path("data/ours"))).toMatchObject({
      code: 2,
      error: expect.stringContaining("public"),
    });
    expect((await workspace.runJson("add", run, "--private", workspace.root)).error).toContain(
      "is the root of the clone",
    );
    await workspace.run("build", "--private", workspace.path("ours"), "--out", workspace.path("site"));
    expect(workspace.read("site/.gitignore")).toBe("*\n");
    expect((await workspace.runJson(...ESTIMATE_ARGS, "--private", workspace.path("typo"))).error).toContain(
      "is not a directory",
    );
  });

  it("are also merged with a published build, whose checksums are verified", async () => {
    const { workspace, privateFlags } = await createTeamWorkspace();
    await workspace.run("build", "--out", workspace.path("site"));
    const estimateFromBuild = (...flags) =>
      runCli([...ESTIMATE_ARGS, "--corpus", workspace.path("site"), "--format", "json", ...flags]);
    expect(JSON.parse((await estimateFromBuild(...privateFlags)).out).estimates).toEqual(
      (await workspace.runJson(...ESTIMATE_ARGS, ...privateFlags)).estimates,
    );
    workspace.write("site/cells.json", workspace.read("site/cells.json").replace('"batch": 4', '"batch": 5'));
    expect(await estimateFromBuild()).toMatchObject({ code: 1, err: expect.stringContaining("checksum") });
  });
});

it("rejects a second --data, and suggests --corpus if there are no public runs", async () => {
  const workspace = createWorkspace();
  expect(await workspace.run(...ESTIMATE_ARGS, "--data", workspace.data)).toMatchObject({
    code: 2,
    err: expect.stringContaining("--private"),
  });
  expect((await workspace.runJson(...ESTIMATE_ARGS)).notices).toEqual([expect.stringContaining("--corpus")]);
});

describe("compare --fail-over", () => {
  const compareRecords = (before, after, ...flags) => {
    const workspace = createWorkspace();
    return workspace.runJson(
      "compare",
      workspace.writeRun("a.jsonl", before),
      workspace.writeRun("b.jsonl", after),
      "--fail-over",
      10,
      ...flags,
    );
  };

  it("compares each of several setups with the matching setup", async () => {
    const workspace = createWorkspace();
    const writeRuns = (name, seed, ...slowdowns) => {
      for (const [index, slowdown] of slowdowns.entries())
        workspace.writeRun(
          `${name}/${index}.jsonl`,
          createSweep({ seed: seed + index, slowdown, model_name: ["llama3-8b", "qwen3-8b"][index] }),
        );
      return workspace.path(name);
    };
    const listFailures = async (after) =>
      (await workspace.runJson("compare", writeRuns("a", 1, 1, 1), after, "--fail-over", 10)).failures;
    expect(await listFailures(writeRuns("same", 3, 1, 1))).toEqual([]);
    for (const after of [writeRuns("slower", 5, 1, 1.5), writeRuns("fewer", 7, 1)])
      expect(new Set((await listFailures(after)).map((line) => line.split(",")[0]))).toEqual(new Set(["setup 2"]));
  });

  it.each([
    ["the same machine", {}, 0],
    ["a slowdown under the limit", { slowdown: 1.06 }, 0],
    ["an improvement", { slowdown: 0.6 }, 0],
    ["more cells", { batches: [1, 4, 8] }, 0],
    ["a slowdown", { slowdown: 1.4 }, 1],
    ["a missing cell", { batches: [1] }, 1],
    ["no cell in common", { batches: [2] }, 1],
  ])("gives the expected exit code for %s", async (_name, changes, expectedCode) =>
    expect((await compareRecords(createSweep(), createSweep({ seed: 2, ...changes }))).code).toBe(expectedCode),
  );

  it("fails a run in which every second repetition is three times slower", async () => {
    const degraded = createSweep({ seed: 2 }).map((row, index) =>
      index % 2 ? { ...row, measured_tpot_ms: 3 * row.measured_tpot_ms } : row,
    );
    expect((await compareRecords(createSweep(), degraded)).code).toBe(1);
  });

  it("passes a slowdown that is within the noise floor", async () =>
    expect(
      (await compareRecords(createSweep({ noise: 0.15 }), createSweep({ seed: 2, noise: 0.15, slowdown: 1.12 }))).code,
    ).toBe(0));

  it("fails on a worse p95 with an unchanged mean", async () => {
    const workspace = createWorkspace();
    const writeRunWithRequests = (name, getTtftMs) => {
      const rows = Array.from({ length: 100 }, (_, index) => [
        1,
        3000 * index,
        3000 * index + getTtftMs(index),
        3000 * index + getTtftMs(index) + 127 * 8,
        2048,
        128,
      ]);
      workspace.write(`${name}.requests.csv`, formatRequestsCsv(rows));
      return workspace.writeRun(name, [createRecord({ measured_ttft_ms: 100, measured_tpot_ms: 8 })], {
        ...CONDITIONS,
        harness: { load: "closed_loop", ttft: "mean" },
      });
    };
    const uniformFile = writeRunWithRequests("a.jsonl", () => 100);
    const longTailFile = writeRunWithRequests("b.jsonl", (index) => (index % 10 === 0 ? 190 : 90));
    expect(await workspace.runJson("compare", uniformFile, longTailFile, "--fail-over", 10)).toMatchObject({
      code: 1,
      failures: [expect.stringContaining("TTFT p95")],
    });
  });

  it("reads the percentiles in a tool's results, and escapes HTML in the Markdown summary", async () => {
    const workspace = createWorkspace();
    const files = [200, 400].map((p95_ttft_ms) =>
      workspace.write(`${p95_ttft_ms}.json`, createVllmResult({ p95_ttft_ms })),
    );
    expect((await workspace.runJson("compare", ...files, "--fail-over", 10)).failures).toEqual([
      expect.stringContaining("TTFT p95 ms is 100% worse"),
    ]);
    const fileWithMarkup = workspace.writeRun("c.jsonl", createSweep({ seed: 2 }), {
      ...CONDITIONS,
      server: { name: "vllm", version: "<b>|1" },
    });
    await workspace.run(
      "compare",
      workspace.writeRun("d.jsonl"),
      fileWithMarkup,
      "--markdown",
      workspace.write("summary.md", "Before.\n"),
    );
    expect(workspace.read("summary.md")).toMatch(/^Before.*server.*version.*\| --- \|/s);
    expect(workspace.read("summary.md")).not.toContain("<b>");
  });
});

describe("score", () => {
  const getBuiltCells = once(async () => {
    const workspace = createSmallCatalogWorkspace();
    workspace.writeRun("data/contributed/wide.jsonl", createSweep({ batches: [1, 2, 4, 8] }));
    for (const [seed, silicon] of ["h200-sxm", "b200"].entries())
      workspace.writeRun(
        `data/contributed/${silicon}.jsonl`,
        createSweep({ seed: seed + 5, silicon, batches: [1], prompts: [512] }),
      );
    await workspace.run("build", "--out", workspace.path("out"));
    const [header, ...lines] = workspace.read("out/cells.csv").trimEnd().split("\n");
    return { header, lines, cells: workspace.readCsv("out/cells.csv") };
  });

  /** Appends the two fields from `predict` to each row of cells.csv, applies `edit` to the text, and scores it. */
  async function scoreCells(predict, edit = (text) => text) {
    const { header, lines, cells } = await getBuiltCells();
    const rows = cells.map((cell, index) => `${lines[index]},${predict(cell)}`);
    const workspace = createWorkspace();
    return workspace.runJson(
      "score",
      workspace.write("predictions.csv", edit([`${header},predicted_ttft_ms,predicted_tpot_ms`, ...rows].join("\n"))),
    );
  }
  const scaleTimings = (row, factor) => `${row.ttft_ms * factor},${row.tpot_ms * factor}`;

  it("gives median errors by cell and by setup, and those of the prior", async () => {
    const result = await scoreCells((row) => scaleTimings(row, row.silicon === "h100-sxm" ? 1.1 : 1.5));
    expect(result).toMatchObject({
      cells: 14,
      answered: 1,
      ttft_error: 0.1,
      tpot_error: 0.1,
      by_setup: { ttft_error: 0.5 },
    });
    expect(result.groups).toContainEqual(
      expect.objectContaining({ by: "silicon", name: "b200", cells: 1, tpot_error: 0.5 }),
    );
    expect(result.worst[0].label).not.toContain("h100");
    expect(result.prior.tpot_error).toBeGreaterThan(0);
    expect(result.prior_sources).toContain("InferenceX");
  });

  it("groups speculative cells, and scores the prior on those that state the acceptance length", async () => {
    const header = "setup,silicon,model,weights,server,load,batch,prompt,output,ttft_ms,tpot_ms";
    const row = "a,h100-sxm,llama3-8b,bf16,vllm,closed_loop,1,512,128,30,4";
    const getFeatureGroups = async (speculation) => {
      const workspace = createWorkspace();
      const text = `${header},predicted_ttft_ms,predicted_tpot_ms,speculative,speculative_tokens,acceptance_length\n${row},30,5,${speculation}`;
      const { groups } = await workspace.runJson("score", workspace.write("predictions.csv", text));
      return groups.filter(({ by }) => by === "feature");
    };
    expect(await getFeatureGroups("false,,")).toEqual([]);
    expect(await getFeatureGroups("true,3,")).toMatchObject([
      { name: "speculative", tpot_error: 0.25, prior: { tpot_error: null } },
    ]);
    const [slow] = await getFeatureGroups("true,3,1");
    const [fast] = await getFeatureGroups("true,3,2.5");
    expect(fast.prior.tpot_error).toBeLessThan(slow.prior.tpot_error);
  });

  it("counts the cells that have a prediction", async () =>
    expect(await scoreCells((row) => (row.batch === "1" ? scaleTimings(row, 1) : ","))).toMatchObject({
      cells: 5,
      total: 14,
      ttft_error: 0,
    }));

  it.each([
    ["a non-numeric value", () => "fast,1", undefined, /predictions.csv:2: predicted_ttft_ms is "fast"/],
    ["a negative time", () => "1,-1", undefined, /predictions.csv:2: predicted_tpot_ms .* above 0/],
    ["no prediction", () => ",", undefined, /no measured timing has a prediction/],
    [
      "a missing column",
      () => "1,1",
      (text) => text.replace("predicted_tpot_ms", "guess"),
      /predictions.csv:1: There is no column predicted_tpot_ms/,
    ],
  ])("rejects a file with %s", async (_name, predict, edit, expectedMessage) =>
    expect(await scoreCells(predict, edit)).toMatchObject({ code: 1, error: expect.stringMatching(expectedMessage) }),
  );
});
