import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { createServer } from "node:https";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { writeRandomGguf } from "#extensions/blocks/benchmark/gguf.js";
import { computeRelativeGap } from "#util/statistics.js";
import {
  buildLlamaServerCommand,
  findFreePort,
  SMALL_SHAPE,
  startLlamaServer,
  startOllama,
  startServer,
  TEST_CPU,
} from "../support/llama.js";
import { startMockServer } from "../support/mock-server.js";
import { runProgram } from "../support/repository.js";
import { BUNDLE, createWorkspace, runBundle } from "../support/workspace.js";

it("goes from a real llama-server through measure, add, check and build to an estimate", async () => {
  const workspace = createWorkspace();
  workspace.addToCatalog("silicon", TEST_CPU);
  workspace.addToCatalog("models", { key: "tiny", shape: SMALL_SHAPE });
  const url = await startLlamaServer(workspace, { slots: 4, context: 1024 });
  const runJson = (...args) => {
    const { status, stdout, stderr } = runBundle([...args.map(String), "--format", "json"], { cwd: workspace.root });
    return { ...JSON.parse(stdout), status, stderr };
  };
  const measureArgs = [
    "measure",
    "--base-url",
    url,
    "--silicon",
    "test-cpu",
    "--batches",
    "1,2,4,8",
    "--prompts",
    "128,256,512,2048",
    "--outputs",
    32,
  ];

  expect(runJson(...measureArgs, "--model", "llama3-8b")).toMatchObject({
    status: 1,
    error: expect.stringContaining("contradicts the server"),
  });
  const measured = runJson(...measureArgs, "--model", "tiny");
  expect(measured).toMatchObject({ status: 0, records: 18, failed: [] });
  expect(measured.skipped).toHaveLength(7);
  expect(runJson("add", "traces.jsonl").conditions).toMatchObject({
    server: { name: "llama.cpp" },
    weights: "f16",
    prefix_caching: true,
    harness: { pinned_slots: true },
  });
  expect(runJson("check")).toMatchObject({ status: 0, records: 18 });
  expect(runJson("build").status).toBe(0);
  // Timings on a shared CPU may be too noisy to fit `floor_ms`. `reason` then reports that.
  const [{ floor_ms, reason, latency_model }] = workspace.readJson("build/calibration.json").setups;
  expect(floor_ms > 0 || /floor/.test(reason), reason).toBe(true);
  expect(latency_model).toEqual(expect.anything());
  const getEstimateTag = (batch) =>
    runJson("estimate", "--silicon", "test-cpu", "--model", "tiny", "--batch", batch, "--prompt", 256, "--output", 32)
      .estimates[0].tag;
  expect([getEstimateTag(2), getEstimateTag(3)]).toEqual(["MEASURED", "FITTED"]);
});

it("imports a real llama-server's log with no question, and finds its cache hit", async () => {
  const workspace = createWorkspace();
  workspace.addToCatalog("silicon", TEST_CPU);
  workspace.addToCatalog("models", { key: "tiny", shape: SMALL_SHAPE });
  const { url, command } = await buildLlamaServerCommand(workspace, { slots: 1, context: 1024 });
  const logFile = workspace.path("server.log");
  onTestFinished(await startServer([...command, "-lv", 4, "--log-file", logFile], `${url}/health`));
  for (const length of [400, 440]) {
    const body = JSON.stringify({
      prompt: Array.from({ length }, (_, index) => index + 10),
      n_predict: 32,
      ignore_eos: true,
    });
    await (await fetch(`${url}/completion`, { method: "POST", body })).text();
  }
  await expect.poll(() => workspace.read("server.log").match(/stop processing/g)).toHaveLength(2);
  const { records, conditions } = await workspace.runJson("add", logFile, "--silicon", "test-cpu");
  expect(records).toMatchObject(
    [400, 440].map((avg_prompt_tokens) => ({ avg_prompt_tokens, avg_output_tokens: 32, model_name: "tiny" })),
  );
  expect(conditions).toMatchObject({ weights: "f16", doubts: { "replayed-prompts": [2] } });
});

function setUpTinyModel() {
  const workspace = createWorkspace();
  workspace.copyCatalog();
  workspace.addToCatalog("models", { key: "tiny", shape: SMALL_SHAPE });
  workspace.write("models/.keep", "");
  writeRandomGguf(workspace.path("models/tiny-f16.gguf"), SMALL_SHAPE, 1024);
  const measureServer = (url, ...flags) => {
    const gridArgs = ["--batches", "1,4", "--prompts", "128,512", "--outputs", "64", "--format", "json"];
    return JSON.parse(runBundle(["measure", "--base-url", url, ...gridArgs, ...flags], { cwd: workspace.root }).stdout);
  };
  return { workspace, measureServer };
}

it.each([
  ["a default llama-server", "-m", "models/tiny-f16.gguf", "burst"],
  ["a closed loop on it", "-m", "models/tiny-f16.gguf", "closed_loop"],
  ["llama-server as a router", "--models-dir", "models", "burst"],
])("measures %s, skipping cells that exceed its shared context", async (_name, flag, path, load) => {
  const { workspace, measureServer } = setUpTinyModel();
  const port = await findFreePort();
  onTestFinished(
    await startServer(["llama-server", flag, workspace.path(path), "--port", port], `http://127.0.0.1:${port}/health`),
  );
  expect(measureServer(`http://127.0.0.1:${port}`, "--silicon", "cpu", "--load", load)).toMatchObject({
    ok: true,
    records: 6,
    failed: [],
    skipped: [{ batch: 4, prompt: 512, reason: expect.stringContaining("share one context") }],
  });
});

it("measures a default Ollama, and rejects labels that contradict its loaded model", async () => {
  const { workspace, measureServer } = setUpTinyModel();
  const { url, stop, createModel } = await startOllama(workspace);
  onTestFinished(stop);
  for (const tag of ["tiny", "llama3.2:3b"]) createModel(tag, workspace.path("models/tiny-f16.gguf"));
  expect(measureServer(url, "--model-id", "llama3.2:3b").error).toContain("2.27M parameters");
  expect(measureServer(url, "--model-id", "tiny", "--silicon", "rtx-4090").error).toContain("contradicts the server");
  expect(measureServer(url, "--model-id", "tiny")).toMatchObject({
    ok: true,
    records: 4,
    skipped: [{ batch: 4 }, { batch: 4 }],
  });
  expect(workspace.readJson("traces.jsonl.meta.json")).toMatchObject({
    weights: "f16",
    server: { args: expect.arrayContaining(["OLLAMA_NUM_PARALLEL=1"]) },
  });
  expect(JSON.parse(workspace.read("traces.jsonl").split("\n")[0])).toMatchObject({
    silicon: "cpu",
    silicon_provenance: "captured",
  });
});

it("measures over HTTPS, and only with a certificate that it trusts", async () => {
  const workspace = createWorkspace();
  const keyPath = workspace.path("key.pem");
  const certificatePath = workspace.path("cert.pem");
  execFileSync(
    "openssl",
    [
      "req",
      "-x509",
      "-newkey",
      "rsa:2048",
      "-nodes",
      "-keyout",
      keyPath,
      "-out",
      certificatePath,
      "-subj",
      "/CN=test",
      "-addext",
      "subjectAltName=IP:127.0.0.1",
    ],
    { stdio: "ignore" },
  );
  const { url } = await startMockServer({
    create: (handler) => createServer({ key: readFileSync(keyPath), cert: readFileSync(certificatePath) }, handler),
  });
  const args = [
    BUNDLE,
    "measure",
    "--base-url",
    `${url.replace("http", "https")}/v1`,
    "--silicon",
    "h100-sxm",
    "--weights",
    "bf16",
    "--batches",
    "2",
    "--prompts",
    "64",
    "--outputs",
    "8",
  ];
  expect(await runProgram(process.execPath, args, { cwd: workspace.root })).toMatchObject({
    code: 2,
    err: expect.stringContaining("certificate"),
  });
  expect(
    (await runProgram(process.execPath, args, { cwd: workspace.root, env: { NODE_EXTRA_CA_CERTS: certificatePath } }))
      .code,
  ).toBe(0);
});

describe("a plan for a real llama-server", () => {
  const TARGETS = ["--ttft", 20_000, "--tpot", 500];
  const createTeam = () => {
    const workspace = createWorkspace();
    workspace.addToCatalog("silicon", TEST_CPU);
    workspace.addToCatalog("models", { key: "tiny", shape: SMALL_SHAPE });
    writeRandomGguf(workspace.path("tiny-f16.gguf"), SMALL_SHAPE, 4096);
    mkdirSync(workspace.path("team"));
    const runJson = (...args) =>
      JSON.parse(runBundle([...args.map(String), "--format", "json"], { cwd: workspace.root }).stdout);
    const getPlan = (...flags) =>
      runJson(
        "plan",
        "--model",
        "tiny",
        "--silicon",
        "test-cpu",
        "--server",
        "llama.cpp",
        "--weights",
        "f16",
        "--private",
        "team",
        ...flags,
      ).plans[0];
    /** Starts the plan's launch command on a free port, and returns a function that runs its `measure` command there. */
    const launch = async (row) => {
      const url = `http://127.0.0.1:${await findFreePort()}`;
      const env = { GGUF: workspace.path("tiny-f16.gguf"), LLAMA_ARG_PORT: new URL(url).port, LLAMA_ARG_THREADS: "1" };
      onTestFinished(await startServer(["env", "sh", "-c", `exec ${row.launch}`], `${url}/health`, env));
      return (...flags) => runJson(...row.measure.split(" ").slice(1), "--base-url", url, ...flags);
    };
    return { workspace, getPlan, launch };
  };

  it("starts, meets its targets with varied lengths, and exits with 1 under tighter ones", async () => {
    const { getPlan, launch } = createTeam();
    const measure = await launch(getPlan("--users", 2, "--prompt", 400, "--output", 64, ...TARGETS));
    expect(measure()).toMatchObject({ ok: true, meets_targets: true, records: 2, failed: [], skipped: [] });
    expect(measure("--tpot", 0.001)).toMatchObject({ ok: false, meets_targets: false, file: "traces-2.jsonl" });
  });

  it("replays a log with sessions, and the next plan predicts what was measured", async () => {
    const { workspace, getPlan, launch } = createTeam();
    const rows = Array.from({ length: 18 }, (_, index) => [
      500 * index,
      600 + 20 * index,
      48,
      index % 2,
      560 + 20 * index,
    ]);
    workspace.write("log.csv", `sent_ms,prompt_tokens,output_tokens,session,prefix_tokens\n${rows.join("\n")}\n`);
    const planFlags = ["--workload", "log.csv", ...TARGETS];
    const { comparisons, ...result } = (await launch(getPlan(...planFlags)))();
    expect(result).toMatchObject({ ok: true, file: null, trials: [expect.any(String)] });
    const correctedPlan = getPlan(...planFlags);
    expect(correctedPlan).toMatchObject({ tag: "FITTED", private: true });
    for (const key of ["ttft_ms", "tpot_ms"])
      expect(computeRelativeGap(correctedPlan[key], comparisons[0].measured[key])).toBeLessThan(0.25);
  });
});

describe("measure without an address", () => {
  const runMeasure = (workspace, ...flags) => {
    const { stdout, stderr } = runBundle(["measure", "--model", "tiny", "--minutes", "0.3", ...flags], {
      cwd: workspace.root,
    });
    return stderr + stdout;
  };
  const createTinyWorkspace = () => {
    const workspace = createWorkspace();
    workspace.addToCatalog("silicon", TEST_CPU);
    workspace.addToCatalog("models", { key: "tiny", shape: SMALL_SHAPE });
    writeRandomGguf(workspace.path("tiny-f16.gguf"), SMALL_SHAPE, 4096);
    return workspace;
  };

  it("finds llama-server and its flags, and prints the prediction and the gap", async () => {
    const workspace = createTinyWorkspace();
    const command = ["llama-server", "-m", workspace.path("tiny-f16.gguf"), "--threads", 1, "--ctx-size", 4096];
    const stop = await startServer(command, "http://127.0.0.1:8080/health");
    // The next test must not find this server.
    onTestFinished(async () => {
      stop();
      await vi.waitUntil(
        () =>
          fetch("http://127.0.0.1:8080/health").then(
            () => false,
            () => true,
          ),
        20_000,
      );
    });
    expect(runMeasure(workspace, "--silicon", "test-cpu")).toMatch(
      /Found a server at http:\/\/127.0.0.1:8080[\s\S]+batch 1, prompt 512, output 128 .*PRIOR[\s\S]+first measurement of test-cpu[\s\S]+Next: .* submit traces.jsonl/,
    );
    expect(workspace.readJson("traces.jsonl.meta.json").server.args).toEqual(["--threads", "1", "--ctx-size", "4096"]);
  });

  it("finds Ollama", async () => {
    const workspace = createTinyWorkspace();
    const { stop, createModel } = await startOllama(workspace, 11434);
    onTestFinished(stop);
    createModel("tiny", workspace.path("tiny-f16.gguf"));
    expect(runMeasure(workspace)).toMatch(
      /Found a server at http:\/\/127.0.0.1:11434[\s\S]+first measurement of cpu[\s\S]+Wrote \d+ record/,
    );
  });
});
