import { describe, expect, it, onTestFinished, vi } from "vitest";
import { findLlamaServerArgs } from "#benchmark/serving/local-server.js";
import { loadCatalog } from "#catalog/load.js";
import { recommend } from "#index.js";
import { CURRENT_MODELS } from "#predict/recommend.js";
import { H100_LINE, UNKNOWN_GPU_LINE } from "./support/measure.js";
import { mockTool } from "./support/mock-server.js";
import { CONDITIONS, createRecord } from "./support/synthetic.js";
import { createWorkspace } from "./support/workspace.js";

const catalog = loadCatalog(undefined);
const listModels = (query) => recommend({ catalog, setups: [] }, query).models;
const findModel = (query, key) => listModels(query).find(({ model }) => model === key);

it("lists only models that the catalog can simulate", () =>
  expect(CURRENT_MODELS.filter((key) => !catalog.models.get(key)?.shape)).toEqual([]));

it("puts the largest models that are comfortably fast first, and the others by speed", () => {
  const models = listModels({ silicon: "rtx-3060" });
  const speeds = models.map((row) => Math.min(20, row.user_tokens_per_second));
  expect(speeds).toEqual(speeds.toSorted((a, b) => b - a));
  expect(speeds.at(-1)).toBeLessThan(20);
  expect(models[0]).toMatchObject({ model: expect.stringContaining("35b"), n_cpu_moe: expect.any(Number) });
  expect(models[0].launch).toContain(`--n-cpu-moe ${models[0].n_cpu_moe} `);
});

it("chooses a narrower precision for a longer context, and always leaves memory for it", () => {
  const [short, long] = [8192, 65_536].map((context) => ({ silicon: "rtx-4090", context }));
  expect([findModel(short, "qwen3.8-27b").weights, findModel(long, "qwen3.8-27b").weights]).toEqual(["Q6_K", "Q5_K_M"]);
  expect(Math.min(...listModels(long).map((row) => row.max_context_tokens))).toBeGreaterThanOrEqual(65_536);
});

it("offloads only what the host's memory holds", () => {
  expect(findModel({ silicon: "rtx-4090", ramGb: 32 }, "gpt-oss-120b")).toBeUndefined();
  expect(findModel({ silicon: "rtx-4090", ramGb: 64 }, "gpt-oss-120b")).toMatchObject({ weights: "fp4" });
});

it.each([
  ["ollama", "ollama run qwen3.5:9b"],
  ["mlx-lm", expect.stringMatching(/^mlx_lm.server --model /)],
])("gives the command of %s", (server, launch) =>
  expect(findModel({ silicon: "M4 Pro 48GB", server }, "qwen3.5-9b")).toMatchObject({ server, launch }),
);

it.each([
  [{ server: "vllm" }, "--server must be one of"],
  [{ server: "mlx" }, "needs an Apple chip"],
  [{ context: 8 }, "--context must be"],
  [{ silicon: "apple-m4-pro", devices: 2 }, "only one"],
])("rejects %j", (query, message) => expect(() => listModels({ silicon: "rtx-3060", ...query })).toThrow(message));

it("shows the measurement behind an answer, on one screen", async () => {
  const workspace = createWorkspace();
  const record = createRecord({
    silicon: "rtx-3060",
    model_name: "qwen3.5-9b",
    avg_prompt_tokens: 512,
    measured_ttft_ms: 400,
    measured_tpot_ms: 31.25,
  });
  workspace.writeRun("data/contributed/a.jsonl", [record], {
    ...CONDITIONS,
    server: { name: "llama.cpp", version: "b9000" },
    weights: "Q8_0",
  });
  const { out } = await workspace.run("recommend", "--silicon", "rtx-3060");
  expect(out).toMatch(/qwen3.5-9b +Q8_0 +32 +0.4 s +\d+k +MEASURED +32 in Q8_0/);
  expect(out).toContain("Give --ram-gb and --ram-bandwidth");
  expect(out.split("\n").length).toBeLessThanOrEqual(24);
});

describe("detection", () => {
  const detect = async (program, outputs, arrange) => {
    const workspace = createWorkspace();
    for (const name of ["nvidia-smi", "amd-smi", "rocm-smi", "system_profiler", "sysctl", "vulkaninfo"])
      mockTool(workspace, name, name === program ? outputs : {});
    vi.stubEnv("XDG_CACHE_HOME", workspace.path("cache"));
    const memoryLimit = vi.spyOn(process, "constrainedMemory").mockReturnValue(7.6 * 2 ** 30);
    onTestFinished(() => memoryLimit.mockRestore());
    arrange?.(workspace);
    return workspace.runJson("recommend");
  };
  const createNvidiaOutputs = (name, mib, count = 1) => ({
    "index,memory.total": Array.from({ length: count }, (_, index) => `${index}, ${mib}`).join("\n"),
    "": Array.from({ length: count }, (_, index) =>
      H100_LINE.replace(/^0/, index).replace("H100 80GB HBM3", name),
    ).join("\n"),
  });
  const formatVulkanDevice = (index, type, name, driver) =>
    `GPU${index}:\n\tapiVersion         = 1.4.305\n\tdeviceType         = PHYSICAL_DEVICE_TYPE_${type}\n\tdeviceName         = ${name}\n\tdriverID           = DRIVER_ID_${driver}\n`;

  it.each([
    ["nvidia-smi", createNvidiaOutputs("H100 80GB HBM3", 81_559), { silicon: "h100-sxm", memory_gb: 80, ram_gb: 8 }],
    ["nvidia-smi", createNvidiaOutputs("GeForce RTX 3060", 12_288, 2), { silicon: "rtx-3060", devices: 2 }],
    ["nvidia-smi", createNvidiaOutputs("GeForce RTX 3060", 8192), { silicon: "rtx-3060-8g", memory_gb: 8 }],
    ["nvidia-smi", createNvidiaOutputs("GeForce RTX 4060 Ti", 8188), { silicon: "rtx-4060-ti", memory_gb: 8 }],
    [
      "rocm-smi",
      {
        showmeminfo: JSON.stringify({ card0: { "VRAM Total Memory (B)": "25753026560" } }),
        "": JSON.stringify({ card0: { "Card Series": "Radeon RX 7900 XTX" } }),
      },
      { silicon: "rx-7900-xtx", memory_gb: 24 },
    ],
    [
      "amd-smi",
      {
        static: JSON.stringify([{ gpu: 0, asic: { market_name: "AMD Radeon RX 9060 XT" } }]),
        "mem-usage": JSON.stringify([{ gpu: 0, mem_usage: { total_vram: { value: 16_304, unit: "MB" } } }]),
      },
      { silicon: "rx-9060-xt", memory_gb: 16 },
    ],
    [
      "system_profiler",
      { "": JSON.stringify({ SPDisplaysDataType: [{ sppci_model: "Apple M1", sppci_cores: "7" }] }) },
      { silicon: "apple-m1-7c", memory_gb: 8 },
    ],
    [
      "vulkaninfo",
      {
        "":
          formatVulkanDevice(0, "INTEGRATED_GPU", "Intel(R) UHD Graphics 770", "INTEL_OPEN_SOURCE_MESA") +
          formatVulkanDevice(1, "DISCRETE_GPU", "AMD Radeon RX 7900 XTX (RADV NAVI31)", "MESA_RADV") +
          formatVulkanDevice(2, "DISCRETE_GPU", "AMD Radeon RX 7900 XTX", "AMD_OPEN_SOURCE"),
      },
      { silicon: "rx-7900-xtx", devices: 1 },
    ],
    [undefined, {}, { silicon: "cpu", memory_gb: 8 }],
  ])("reads the machine from %s: %#", async (program, outputs, expected) => {
    expect((await detect(program, outputs)).machine).toMatchObject(expected);
  });

  it("does not guess a card that the catalog lacks", async () =>
    expect(await detect("nvidia-smi", { "": UNKNOWN_GPU_LINE })).toMatchObject({
      code: 2,
      error: expect.stringContaining("--silicon"),
    }));

  it("takes the host's bandwidth from this machine's profile", async () => {
    const writeProfile = (workspace) =>
      workspace.write("cache/frink/benchbw.json", { version: 4, ceilings: { cpu_stream_read_gbs: 36 } });
    expect(
      (await detect("nvidia-smi", createNvidiaOutputs("GeForce RTX 3060", 12_288), writeProfile)).machine
        .ram_bandwidth_gbs,
    ).toBe(40);
  });
});

it("reads the flags of the llama-server on a port from the process list, without its model or address", () => {
  const processList =
    "grep llama-server\n/opt/llama-server -m /home/ada/a.gguf --n-cpu-moe 24 --host 0.0.0.0\nllama-server --port 9000 -ngl 3\n";
  expect(findLlamaServerArgs(processList, 8080)).toEqual(["--n-cpu-moe", "24"]);
  expect(findLlamaServerArgs(processList, 8000)).toBeUndefined();
});
