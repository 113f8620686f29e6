// `measure` on the traffic of a plan, against a mock server whose TTFT is about 16 ms and TPOT about 7 ms.
import { describe, expect, it } from "vitest";
import { OUTPUT_TOKENS, prepareMeasure, runMeasure } from "./support/measure.js";
import { createDefaultResponse } from "./support/mock-server.js";

const createResponse = (body) => createDefaultResponse(body);
const TARGETS = ["--ttft", 5000, "--tpot", 500];
const countCommonTokens = (a, b) => a.findIndex((token, index) => token !== b[index]);

describe("targets", () => {
  it("are met, with the prediction beside the measurement, and the run is kept", async () => {
    const result = await runMeasure({ flags: TARGETS });
    expect(result).toMatchObject({
      code: 0,
      meets_targets: true,
      records: 1,
      conditions: { harness: { load: "closed_loop" } },
    });
    expect(result.comparisons).toMatchObject([
      { batch: 2, measured: { tpot_ms: expect.any(Number) }, predicted: { tag: "PRIOR" } },
    ]);
  });

  it.each([["--ttft"], ["--tpot"]])("give exit code 1 if %s is missed", async (flag) =>
    expect(await runMeasure({ flags: [flag, 2] })).toMatchObject({ code: 1, ok: false, meets_targets: false }),
  );

  it("apply to a percentile of enough requests", async () => {
    let requestCount = 0;
    const createSlowTail = (body) => [
      body.max_tokens === OUTPUT_TOKENS && ++requestCount % 8 === 0 ? 700 : 0,
      ...createDefaultResponse(body),
    ];
    const run = (...flags) =>
      runMeasure({ createResponse: createSlowTail, flags: ["--batches", 8, "--ttft", 500, ...flags] });
    expect((await run()).code).toBe(0);
    const { code, workspace } = await run("--percentile", 95);
    expect(code).toBe(1);
    expect(workspace.read("run.jsonl.requests.csv").split("\n").length).toBeGreaterThan(40);
  });
});

it("varies lengths around their means, and records their spread", async () => {
  const { rows, conditions, code } = await runMeasure({
    createResponse,
    flags: ["--spread", 0.5, "--outputs", 20, "--batches", 4],
  });
  expect(code).toBe(0);
  expect(rows).toMatchObject([{ avg_prompt_tokens: expect.closeTo(64, 0), avg_output_tokens: expect.closeTo(20, 0) }]);
  expect(conditions.harness.length_spread).toBeGreaterThan(0.05);
});

it("sends a shared prefix, accepts its cache hits, and writes no run", async () => {
  const createCachedResponse = (body) =>
    createDefaultResponse(body, { prompt_tokens_details: { cached_tokens: body.prompt.length === 64 ? 48 : 0 } });
  const { code, rows, server, comparisons } = await runMeasure({
    createResponse: createCachedResponse,
    flags: ["--shared-prefix", 48, ...TARGETS],
  });
  const [first, second] = server.sent().filter(({ max_tokens }) => max_tokens === OUTPUT_TOKENS);
  expect([code, rows, comparisons.length]).toEqual([0, [], 1]);
  expect(countCommonTokens(first.prompt, second.prompt)).toBe(48);
});

describe("a replay", () => {
  const LOG =
    "sent_ms,prompt_tokens,output_tokens,session,prefix_tokens\n0,100,17,ada,0\n150,70,18,bo,0\n300,160,19,ada,90\n";

  it("sends the lengths and the sessions' prefixes of the log, and corrects the team's next plan", async () => {
    const { workspace, server, args } = await prepareMeasure({
      createResponse: (body) => createDefaultResponse(body).map((step) => (step === 6 ? 25 : step)),
      gridFlags: [],
    });
    const commonFlags = ["--workload", workspace.write("log.csv", LOG), ...TARGETS];
    const privateFlags = ["--private", workspace.path("team")];
    expect(await workspace.runJson(...args, ...commonFlags, ...privateFlags)).toMatchObject({
      code: 0,
      file: null,
      trials: [expect.any(String)],
    });
    const [first, second, third] = server.sent().slice(-3);
    expect([first, second, third].map(({ prompt, max_tokens }) => [prompt.length, max_tokens])).toEqual([
      [100, 17],
      [70, 18],
      [160, 19],
    ]);
    expect([countCommonTokens(third.prompt, first.prompt), countCommonTokens(second.prompt, first.prompt)]).toEqual([
      90, 0,
    ]);
    expect(workspace.read(`team/trials/${workspace.listFiles("team/trials")[0]}`)).not.toContain("ada");

    const getPlan = async (...flags) =>
      (
        await workspace.runJson(
          "plan",
          "--model",
          "llama3-8b",
          "--silicon",
          "h100-sxm",
          "--weights",
          "bf16",
          ...commonFlags,
          ...flags,
        )
      ).plans[0];
    expect((await getPlan()).tpot_ms).toBeLessThan(10);
    expect(await getPlan(...privateFlags)).toMatchObject({
      tag: "FITTED",
      private: true,
      tpot_ms: expect.toSatisfy((ms) => ms > 20),
    });
  });

  it("fails if a request exceeds the server's context", async () => {
    const { workspace, args } = await prepareMeasure({ gridFlags: [] });
    const { code, out } = await workspace.run(
      ...args,
      "--workload",
      workspace.write("log.csv", `${LOG}400,9000,9,,\n`),
      ...TARGETS,
    );
    expect([code, out]).toEqual([1, expect.stringContaining("context is 4096 tokens")]);
  });
});

it.each([
  [["--spread", 0.2, "--load", "burst"], "need --load closed_loop"],
  [["--shared-prefix", 64], "below each of --prompts"],
  [["--percentile", 95], "needs --ttft or --tpot"],
  [["--replicas", 2], "needs --workload"],
])("rejects %j", async (flags, message) =>
  expect(await runMeasure({ flags })).toMatchObject({ code: 2, error: expect.stringContaining(message) }),
);

it("identifies LM Studio, its loaded model and that model's precision", async () => {
  const entries = [
    {
      id: "meta-llama-3.1-8b-instruct",
      type: "llm",
      compatibility_type: "gguf",
      quantization: "Q4_K_M",
      state: "loaded",
      loaded_context_length: 4096,
    },
    { id: "qwen3-8b", type: "llm", compatibility_type: "gguf", quantization: "Q8_0", state: "not-loaded" },
  ];
  const routes = { "/v1/models": { data: entries.map(({ id }) => ({ id })) }, "/api/v0/models": { data: entries } };
  expect(await runMeasure({ routes, weights: null })).toMatchObject({
    rows: [{ model_name: "llama3-8b" }],
    conditions: { server: { name: "lm-studio" }, weights: "Q4_K_M" },
  });
});
