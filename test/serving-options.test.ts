// KV cache precision, speculative decoding, expert parallelism, sessions and offload in `estimate` and `plan`.
import { execFileSync } from "node:child_process";
import { describe, expect, it } from "vitest";
import { loadCatalog } from "#catalog/load.js";
import { isClassifiedFlag } from "#dataset/serving/flags/index.js";
import { parseFlagValues, parseLaunchSettings } from "#dataset/serving/launch-flags.js";
import { estimate, parseWorkload, plan } from "#index.js";
import { resolveDeployment } from "#perf-model/deployment.js";
import { computeKvCapacityBytes } from "#perf-model/memory.js";
import { LAUNCH_QUERIES } from "./support/launch-queries.js";
import { CONDITIONS, createRecord } from "./support/synthetic.js";
import { createWorkspace } from "./support/workspace.js";

const dataset = { catalog: loadCatalog(undefined), setups: [] };
const LENGTHS = { prompt: 2048, output: 256 };
const estimateRow = (query) =>
  estimate(dataset, { model: "llama3-8b", silicon: "h100-sxm", load: "closed_loop", ...LENGTHS, ...query })
    .estimates[0];
const planRow = (query) => plan(dataset, { ...LENGTHS, ttft: 5000, tpot: 100, ...query }).plans[0];

describe("the KV cache", () => {
  it("holds twice as many requests in fp8", () => {
    const getUsers = (kvCache) =>
      planRow({
        model: "qwen3-32b",
        silicon: "h100-sxm",
        weights: "bf16",
        users: 10_000,
        prompt: 8000,
        tpot: 500,
        ttft: 60_000,
        kvCache,
      });
    expect(getUsers(undefined).devices * getUsers(undefined).replicas).toBeGreaterThan(
      1.05 * getUsers("fp8").devices * getUsers("fp8").replicas,
    );
    const getNotes = (kvCache) => estimateRow({ prompt: 20_000, batch: 100, kvCache }).notes.join();
    const [wide, narrow] = [undefined, "fp8"].map((kvCache) => Number(/holds (\d+)/.exec(getNotes(kvCache))[1]));
    expect(narrow).toSatisfy((count) => count === 2 * wide || count === 2 * wide + 1);
  });

  // vLLM 0.29 logged 8.76 GiB, at a memory fraction of 0.9, and SGLang 0.5.9 logged 53.11 GiB on each device.
  it.each([
    [
      {
        silicon: "l4",
        model: "qwen3-8b",
        weights: "fp8",
        devices: 1,
        server: "vllm",
        server_args: ["--gpu-memory-utilization", "0.9"],
      },
      8.76,
    ],
    [
      {
        silicon: "h100-sxm",
        model: "llama3-70b",
        weights: "bf16",
        devices: 8,
        server: "sglang",
        server_args: ["--mem-fraction-static", "0.9"],
      },
      53.11,
    ],
  ])("has the capacity that the server logs for %j", (setup, loggedGib) =>
    expect(
      computeKvCapacityBytes(resolveDeployment(setup, dataset.catalog)) / setup.devices / 2 ** 30 / loggedGib,
    ).toSatisfy((ratio) => ratio > 0.9 && ratio < 1.05),
  );

  it("runs out under vLLM, which preempts, but not in a plan", () => {
    const workload = { prompt: 1000, output: 8000 };
    expect(estimateRow({ ...workload, batch: 200 }).notes.join()).toContain("preempts");
    const row = planRow({ model: "llama3-8b", silicon: "h100-sxm", weights: "bf16", users: 2000, ...workload });
    expect(row.notes.join()).not.toContain("preempts");
    expect(row.limit).toBe("kv_cache");
  });

  it("does not loop on a card that the server's own overhead fills", () =>
    expect(estimateRow({ silicon: "gtx-1650", weights: "f16", server: "vllm", batch: 1 }).notes.join()).toContain(
      "too small for vllm",
    ));
});

describe("speculative decoding", () => {
  const getSpeedUp = (batch, acceptanceLength) =>
    estimateRow({ batch, prompt: 128 }).tpot_ms /
    estimateRow({ batch, prompt: 128, speculativeTokens: 3, acceptanceLength }).tpot_ms;

  it("gains less than its acceptance length, and less at a larger batch", () => {
    expect(getSpeedUp(1, 2.8)).toSatisfy((speedUp) => speedUp > 1.6 && speedUp < 2.8);
    expect(getSpeedUp(256, 2.8)).toBeLessThan(0.75 * getSpeedUp(1, 2.8));
  });

  it("is a loss if few tokens are accepted", () => expect(getSpeedUp(1, 1.1)).toBeLessThan(1));

  it("uses a cell's acceptance length, and predicts nothing from a cell without one", async () => {
    const listTags = async (conditions) => {
      const workspace = createWorkspace();
      workspace.writeRun("data/contributed/a.jsonl", [createRecord({ measured_tpot_ms: 3.5 })], {
        ...CONDITIONS,
        speculative: true,
        ...conditions,
      });
      const { estimates } = await workspace.runJson(
        ..."estimate --model llama3-8b --silicon h100-sxm --batch 1 --prompt 3000 --output 128".split(" "),
      );
      return estimates.map(({ tag, speculative, tpot_ms }) => [tag, speculative, tpot_ms < 4]);
    };
    expect(await listTags({ speculative_tokens: 3, acceptance_length: 2.7 })).toEqual([
      ["FITTED", true, true],
      ["PRIOR", false, false],
    ]);
    expect(await listTags({ speculative_tokens: 3 })).toEqual([["PRIOR", false, false]]);
  });
});

describe("several devices", () => {
  it("hold more requests of a latent-attention model if split by expert", () => {
    const query = { model: "deepseek-v3", silicon: "b200", devices: 8, batch: 400, prompt: 8000 };
    expect([undefined, "expert"].map((split) => estimateRow({ ...query, split }).kv_cache_fits)).toEqual([false, true]);
  });

  it("may be two DGX Sparks, which are less than twice as fast as one, but not three", () => {
    const getRow = (devices) => estimateRow({ model: "qwen3-32b", silicon: "gb10", devices, batch: 1 });
    expect(getRow(1).tpot_ms / getRow(2).tpot_ms).toSatisfy((speedUp) => speedUp > 1.3 && speedUp < 2);
    expect(getRow(4)).toMatchObject({ tpot_ms: null, notes: [expect.stringContaining("At most two")] });
  });

  it("give no timings if they do not divide the attention heads", () =>
    expect(estimateRow({ devices: 7, batch: 1 }).tpot_ms).toBeNull());
});

describe("a log with sessions", () => {
  const createLog = (sessionCount) =>
    Array.from({ length: 4 * sessionCount }, (_, index) => ({
      sent_ms: 2000 * index,
      prompt_tokens: 20_000,
      output_tokens: 50,
      session: String(index % sessionCount),
      prefix_tokens: 19_000,
    }));
  const replay = (workload) => estimateRow({ workload, prompt: undefined, output: undefined, load: undefined });

  it("hits the cache in all but each session's first request, while the cache has capacity", () => {
    expect(replay(createLog(10)).prefix_hit_rate).toBeCloseTo(0.75 * 0.95, 4);
    expect(replay(createLog(100)).prefix_hit_rate).toBe(0);
    expect(replay(createLog(10)).ttft_ms).toBeLessThan(0.4 * replay(createLog(100)).ttft_ms);
  });

  it("keeps each session on one replica of a plan", () => {
    const workload = createLog(40).map((request) => ({ ...request, sent_ms: request.sent_ms / 10 }));
    const row = planRow({
      model: "llama3-8b",
      silicon: "h100-sxm",
      weights: "bf16",
      workload,
      prompt: undefined,
      output: undefined,
      ttft: 600,
    });
    expect(row.replicas).toBeGreaterThan(1);
    expect(row.prefix_hit_rate).toBeCloseTo(0.75 * 0.95, 2);
  });

  it("is described, without its failed requests", async () => {
    const workspace = createWorkspace();
    const file = workspace.write(
      "log.csv",
      "sent_ms,prompt_tokens,output_tokens,session,prefix_tokens\n0,100,10,a,\n500,90,0,a,\n2000,300,30,a,110\n",
    );
    const { notices, estimates } = await workspace.runJson(
      "estimate",
      "--model",
      "llama3-8b",
      "--silicon",
      "l4",
      "--workload",
      file,
    );
    expect(notices.join()).toMatch(/Read 2 requests in 1 session over 2 s.*Skipped 1 row/);
    expect(estimates[0].prefix_hit_rate).toBe(109 / 400);
  });

  const formatLog = (getTime) =>
    `sent_ms,prompt_tokens,output_tokens\n${Array.from({ length: 200 }, (_, index) => `${getTime(index)},9,9`).join("\n")}`;

  it.each([
    ["Unix seconds", (index) => 1.79e9 + 30 * index, "in seconds"],
    ["seconds from its start", (index) => (0.37 * index).toFixed(2), "in seconds"],
    ["microseconds", (index) => 6e8 * index, "not to be in ms"],
  ])("is rejected if its times are %s", (_name, getTime, message) =>
    expect(() => parseWorkload(formatLog(getTime), "log.csv")).toThrow(message),
  );

  it.each([
    ["Unix milliseconds", (index) => 1.79e12 + 30 * index],
    ["one burst", () => 0],
  ])("is accepted if its times are %s", (_name, getTime) =>
    expect(parseWorkload(formatLog(getTime), "log.csv")).toHaveLength(200),
  );
});

describe("a home card", () => {
  const HOME = { silicon: "rtx-3060", batch: 1, prompt: 512, output: 128 };

  it("gets a precision that fits", () =>
    expect(estimateRow({ ...HOME, model: "qwen3-8b" })).toMatchObject({
      weights: "Q8_0",
      weights_fit: true,
      offload: false,
    }));

  // 38.7 tokens/s were measured with these settings.
  it("keeps experts in host memory if no precision fits, and is slower with more of them or slower memory", () => {
    const query = { ...HOME, model: "qwen3.6-35b-a3b", ramBandwidth: "DDR4-2133" };
    const getSpeed = (changes) => estimateRow({ ...query, nCpuMoe: 24, ...changes }).user_tokens_per_second;
    expect(estimateRow(query)).toMatchObject({
      weights: "Q4_K_M",
      n_cpu_moe: expect.toSatisfy((count) => count >= 22 && count <= 26),
    });
    expect(getSpeed({}) / 38.7).toSatisfy((ratio) => ratio > 0.85 && ratio < 1.15);
    expect(getSpeed({ nCpuMoe: 40 })).toBeLessThan(getSpeed({}));
    expect(getSpeed({ ramBandwidth: 90 })).toBeGreaterThan(1.2 * getSpeed({}));
    expect(estimateRow({ ...query, ramGb: 8 }).weights_fit).toBe(false);
  });

  it("is offloaded in a plan before a second card is added", () => {
    const query = { model: "qwen3.6-35b-a3b", silicon: "rtx-3060", users: 1, ttft: 20_000 };
    expect(planRow(query)).toMatchObject({ devices: 1, launch: expect.stringContaining("--n-cpu-moe") });
    expect(planRow({ ...query, tpot: 16 })).toMatchObject({
      devices: expect.toSatisfy((count) => count > 1),
      n_cpu_moe: null,
    });
  });

  it("has the memory size in its name", () => {
    const getWeights = (silicon, memoryGb) => estimateRow({ ...HOME, model: "qwen3.6-27b", silicon, memoryGb }).weights;
    expect([getWeights("M4 Pro 48GB"), getWeights("M4 Pro 24GB"), getWeights("apple-m4-pro", 24)]).toEqual([
      "Q8_0",
      "Q4_K_M",
      "Q4_K_M",
    ]);
  });

  it("is the only kind in --class home", () => {
    const listLines = (name) =>
      new Set(
        plan(dataset, { model: "qwen3-4b", users: 1, ...LENGTHS, ttft: 9000, tpot: 90, class: name }).plans.map(
          ({ silicon }) => dataset.catalog.silicon.get(silicon).product_line,
        ),
      );
    expect(listLines("home")).not.toContain("datacentre");
    expect(listLines("datacenter")).toEqual(new Set(["datacentre"]));
  });
});

it.each([
  [{ speculativeTokens: 3 }, "never assumed"],
  [{ speculativeTokens: 3, acceptanceLength: 4.5 }, "from 1 to 4"],
  [{ kvCache: "int3" }, "--kv-cache must be"],
  [{ split: "expert" }, "is dense"],
  [{ nCpuMoe: 4 }, "is dense"],
  [{ cpuLayers: 4, server: "vllm" }, "settings of llama.cpp"],
  [{ ramBandwidth: "fast" }, "DDR5-6000"],
])("rejects the options %j", (options, message) =>
  expect(() => estimateRow({ batch: 1, ...options })).toThrow(message),
);

describe("a launch command", () => {
  it.each(LAUNCH_QUERIES)("is valid shell, with known flags that give the settings of the plan for %j", (query) => {
    const row = planRow(query);
    const script = `vllm() { printf '%s\\n' "$@"; }; sglang() { vllm "$@"; }; ${row.launch.replace("llama-server", "vllm")}`;
    const env = { CHECKPOINT: "a", GGUF: "a", DRAFTER: "a", NODE_RANK: "1", HEAD_ADDRESS: "a" };
    const args = execFileSync("/bin/sh", ["-c", script], { env, encoding: "utf8" }).trim().split("\n");
    expect([...parseFlagValues(args).keys()].filter((flag) => !isClassifiedFlag(flag))).toEqual([]);
    const settings = parseLaunchSettings(args, 40);
    expect(settings).toMatchObject({
      slots: row.max_sequences,
      speculative_tokens: query.speculativeTokens,
      n_cpu_moe: row.n_cpu_moe ?? undefined,
    });
    expect(settings.kv_cache ?? null).toBe(row.kv_cache);
    if (row.server !== "llama.cpp")
      expect([settings.devices ?? 1, settings.split ?? "tensor"]).toEqual([row.devices, row.split]);
  });
});

describe("a plan", () => {
  it("gives a device range around its own count", () => {
    const { devices, replicas, device_range } = planRow({
      model: "qwen3-32b",
      silicon: "h100-sxm",
      users: 500,
      tpot: 40,
    });
    expect(device_range[0]).toBeLessThan(devices * replicas);
    expect(device_range[1]).toBeGreaterThan(devices * replicas);
  });

  it("gives a reason for each named or priced card that has no row", () => {
    const query = { model: "llama3-70b", weights: "bf16", users: 4, ...LENGTHS, ttft: 5000, tpot: 25 };
    expect(plan(dataset, { ...query, silicon: "h100-sxm,a40,apple-m1-7c", prices: { b200: 5 } }).unplanned).toEqual([
      { silicon: "a40", reason: expect.stringContaining("No number of replicas") },
      { silicon: "apple-m1-7c", reason: expect.stringContaining("No deployment can exist") },
      { silicon: "b200", reason: expect.stringContaining("not among the cards") },
    ]);
  });

  it("is not bound by the sequence limit of a benchmark", async () => {
    const workspace = createWorkspace();
    workspace.writeRun(
      "data/contributed/a.jsonl",
      [createRecord({ batch: 4, measured_ttft_ms: 200, measured_tpot_ms: 8.5 })],
      {
        ...CONDITIONS,
        server: { ...CONDITIONS.server, args: ["--max-num-seqs", "4"] },
        harness: { load: "closed_loop", ttft: "mean" },
      },
    );
    const flags =
      "plan --model llama3-8b --silicon h100-sxm --weights bf16 --users 64 --prompt 2048 --output 128 --ttft 2000 --tpot 60";
    const { plans, notices } = await workspace.runJson(...flags.split(" "));
    expect(plans).toMatchObject([{ devices: 1, replicas: 1, max_sequences: 128 }]);
    expect(notices).toEqual([expect.stringContaining("The harvest is missing")]);
  });

  it("carries the cautions of its cells", async () => {
    const workspace = createWorkspace();
    workspace.writeRun("data/contributed/a.jsonl", [createRecord()], {
      ...CONDITIONS,
      doubts: { "replayed-prompts": [1] },
    });
    const flags =
      "plan --model llama3-8b --silicon h100-sxm --weights bf16 --users 1 --prompt 2500 --output 128 --ttft 2000 --tpot 60";
    expect((await workspace.runJson(...flags.split(" "))).plans).toMatchObject([
      { tag: "FITTED", cautions: ["replayed-prompts"] },
    ]);
  });
});
