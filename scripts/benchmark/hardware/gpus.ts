import { spawnSync } from "node:child_process";
import { parseToolJson } from "#parsers/tool-output.js";
import type { JsonObject } from "#util/fields.js";
import { getList, getNumber, getObject, getText } from "#util/fields.js";
import { extent } from "#util/statistics.js";

export interface Gpu {
  index: string;
  name: string;
  uuid: string | undefined;
  driver: string | undefined;
  watts: number | undefined;
  /** True if the GPU is split into MIG slices. */
  partitioned: boolean;
  /** The GPU core count, which distinguishes Apple chips that have the same name. */
  cores?: number | undefined;
}

/** A vendor's command-line tool. `args` and `parse` list the GPUs. */
export interface GpuTool {
  program: string;
  args: string[];
  parse(output: string): Gpu[];
  /** Queries the memory in use, in MiB. `idleMib` is the most that the driver uses on an idle GPU. */
  memory?: GpuQuery & { idleMib: number };
  /** Queries the total memory, in MiB. */
  totalMemory?: GpuQuery;
  /** Queries the current power draw, in watts. If it is absent or returns nothing, `Gpu.watts` is used. */
  power?: GpuQuery;
  /** Queries the power limit, in watts, of the GPUs whose limit differs from the default. */
  powerLimit?: GpuQuery;
}

/** A tool invocation that returns one number per GPU, keyed by GPU index. */
export interface GpuQuery {
  args: string[];
  parse(output: string): Map<string, number>;
}

const toValueMap = (pairs: [string, number | undefined][]): Map<string, number> =>
  new Map(pairs.filter((pair): pair is [string, number] => pair[1] !== undefined));
const createNvidiaQuery = (field: string): GpuQuery => ({
  args: [`--query-gpu=index,${field}`, CSV_FORMAT_FLAG],
  parse: (text) => toValueMap(parseCsvRows(text).map(([index = "", value]) => [index, parseFiniteNumber(value)])),
});
/** amd-smi prints a JSON array, which later versions wrap in `gpu_data`. */
const parseAmdCards = (text: string): unknown[] => {
  const report = parseToolJson(text.slice(text.search(/^[[{]/m)));
  return Array.isArray(report) ? report : getList(report, "gpu_data");
};
const createAmdQuery = (flag: string, ...paths: string[]): GpuQuery => ({
  args: ["metric", flag, "--json"],
  parse: (text) =>
    toValueMap(
      parseAmdCards(text).map((card) => [
        String(getNumber(card, "gpu")),
        getNumber(card, ...paths.flatMap((path) => [`${path}.value`, path])),
      ]),
    ),
});
const parseRocmReport = (text: string): JsonObject =>
  getObject({ report: parseToolJson(text.slice(text.indexOf("{"))) }, "report") ?? {};

const createRocmMemoryQuery = (field: string): GpuQuery => ({
  args: ["--showmeminfo", "vram", "--json"],
  parse: (text) =>
    toValueMap(
      Object.entries(parseRocmReport(text)).map(([key, card]) => {
        const bytes = parseFiniteNumber(getText(card, field));
        return [key.replace("card", ""), bytes === undefined ? undefined : bytes / 2 ** 20];
      }),
    ),
});

const NVIDIA_FIELDS =
  "index,name,uuid,driver_version,memory.total,pci.bus_id,pcie.link.gen.current,pcie.link.gen.max,pcie.link.width.current,power.draw,power.limit,mig.mode.current";
const CSV_FORMAT_FLAG = "--format=csv,noheader,nounits";
const GPU_DEFAULTS = { index: "0", uuid: undefined, driver: undefined, watts: undefined, partitioned: false };

export const GPU_TOOLS: GpuTool[] = [
  {
    program: "nvidia-smi",
    args: [`--query-gpu=${NVIDIA_FIELDS}`, CSV_FORMAT_FLAG],
    parse: (output) =>
      parseCsvRows(output).map(([index = "", name = "", uuid, driver, , , , , , watts, , mig]) => ({
        index,
        name,
        uuid,
        driver,
        watts: parseFiniteNumber(watts),
        partitioned: mig === "Enabled",
      })),
    memory: { ...createNvidiaQuery("memory.used"), idleMib: 256 },
    totalMemory: createNvidiaQuery("memory.total"),
    // From Ampere on, power.draw is a mean over the last second, which is longer than a short burst.
    power: createNvidiaQuery("power.draw.instant"),
    powerLimit: {
      args: ["--query-gpu=index,power.limit,power.default_limit", CSV_FORMAT_FLAG],
      parse: (text) =>
        toValueMap(
          parseCsvRows(text).flatMap(([index = "", limit, defaultLimit]) =>
            parseFiniteNumber(defaultLimit) && parseFiniteNumber(limit) !== parseFiniteNumber(defaultLimit)
              ? [[index, parseFiniteNumber(limit)]]
              : [],
          ),
        ),
    },
  },
  {
    program: "amd-smi",
    args: ["static", "--asic", "--driver", "--json"],
    parse: (text) =>
      parseAmdCards(text).flatMap((card) => {
        const name = getText(card, "asic.market_name");
        const driver = getText(card, "driver.version", "driver.driver_version");
        return name ? [{ ...GPU_DEFAULTS, index: String(getNumber(card, "gpu")), name, driver }] : [];
      }),
    memory: { ...createAmdQuery("--mem-usage", "mem_usage.used_vram"), idleMib: 512 },
    totalMemory: createAmdQuery("--mem-usage", "mem_usage.total_vram"),
    power: createAmdQuery("--power", "power.socket_power", "power.average_socket_power"),
  },
  {
    program: "rocm-smi",
    args: ["--showproductname", "--showpower", "--showdriverversion", "--json"],
    parse(output) {
      const report = parseRocmReport(output);
      return Object.entries(report).flatMap(([key, card]) => {
        const name = getText(card, "Card Series", "Card series");
        const watts = parseFiniteNumber(
          getText(card, "Average Graphics Package Power (W)", "Current Socket Graphics Package Power (W)"),
        );
        return name
          ? [
              {
                index: key.replace("card", ""),
                name,
                uuid: undefined,
                driver: getText(report, "system.Driver version"),
                watts,
                partitioned: false,
              },
            ]
          : [];
      });
    },
    memory: { ...createRocmMemoryQuery("VRAM Total Used Memory (B)"), idleMib: 512 },
    totalMemory: createRocmMemoryQuery("VRAM Total Memory (B)"),
  },
  {
    program: "system_profiler",
    args: ["SPDisplaysDataType", "-json"],
    parse: (text) =>
      getList(parseToolJson(text), "SPDisplaysDataType")
        .map((chip) => ({
          ...GPU_DEFAULTS,
          name: getText(chip, "sppci_model") ?? "",
          cores: parseFiniteNumber(getText(chip, "sppci_cores")),
        }))
        .filter(({ name }) => name.startsWith("Apple M")),
  },
  {
    program: "sysctl",
    args: ["-n", "machdep.cpu.brand_string"],
    parse: (text) => (text.startsWith("Apple M") ? [{ ...GPU_DEFAULTS, name: text.trim() }] : []),
  },
  // Vulkan lists AMD and Intel cards on machines that have no vendor tool.
  { program: "vulkaninfo", args: ["--summary"], parse: parseVulkanSummary },
];

/** Returns the discrete GPUs or, if there is none, the integrated ones. A card with two drivers is listed once. */
function parseVulkanSummary(output: string): Gpu[] {
  const devices = output
    .split(/^GPU\d+:/m)
    .slice(1)
    .map((section, index) => {
      const getField = (name: string): string =>
        new RegExp(`^\\s*${name}\\s*= (.*?)\\s*$`, "m").exec(section)?.[1] ?? "";
      return {
        index: String(index),
        name: getField("deviceName"),
        type: getField("deviceType"),
        driverId: getField("driverID"),
      };
    });
  const gpus =
    ["DISCRETE_GPU", "INTEGRATED_GPU"]
      .map((kind) => devices.filter(({ type }) => type.endsWith(kind)))
      .find(({ length }) => length > 0) ?? [];
  return gpus
    .filter(({ driverId }) => driverId === gpus[0]!.driverId)
    .map(({ index, name }) => ({ ...GPU_DEFAULTS, index, name }));
}

function parseCsvRows(output: string): string[][] {
  return output
    .split(/\r?\n/)
    .filter((line) => /^\d+,/.test(line))
    .map((line) => line.split(",").map((cell) => cell.trim()));
}

function parseFiniteNumber(text: string | undefined): number | undefined {
  const value = Number.parseFloat(text ?? "");
  return Number.isFinite(value) ? value : undefined;
}

/** Returns the stdout of `program`, or "" if it is missing, fails or times out. */
export function runGpuTool(program: string, args: string[]): string {
  const result = spawnSync(program, args, { encoding: "utf8", timeout: 20_000 });
  return result.status === 0 ? result.stdout : "";
}

/** Returns the first tool that lists any local GPU, with those GPUs, or undefined if no tool does. */
export function findGpus(): { tool: GpuTool; gpus: Gpu[] } | undefined {
  for (const tool of GPU_TOOLS) {
    const gpus = tool.parse(runGpuTool(tool.program, tool.args));
    if (gpus.length > 0) return { tool, gpus };
  }
  return undefined;
}

/** Returns the GPUs that CUDA_VISIBLE_DEVICES or its AMD equivalents select, in the variable's order. */
export function filterVisibleGpus(gpus: readonly Gpu[], env: NodeJS.ProcessEnv = process.env): Gpu[] {
  const visibleDevices = env.CUDA_VISIBLE_DEVICES ?? env.HIP_VISIBLE_DEVICES ?? env.ROCR_VISIBLE_DEVICES;
  if (visibleDevices === undefined) return [...gpus];
  const entries = visibleDevices.split(",").map((entry) => entry.trim());
  // A MIG identifier does not identify its parent GPU.
  if (entries.some((entry) => entry.startsWith("MIG-")))
    return gpus.slice(0, 1).map((gpu) => ({ ...gpu, partitioned: true }));
  return entries.flatMap(
    (entry) =>
      gpus.find(({ index, uuid }) => entry === index || (entry.startsWith("GPU-") && uuid?.startsWith(entry))) ?? [],
  );
}

/**
 * Returns the GPUs that use more memory than an idle one, or undefined if the tool does not report it for all `gpus`.
 */
export function findBusyGpus({ program, memory }: GpuTool, gpus: readonly Gpu[]): Gpu[] | undefined {
  const usedMib = memory?.parse(runGpuTool(program, memory.args));
  if (!memory || !gpus.every(({ index }) => usedMib!.has(index))) return undefined;
  return gpus.filter(({ index }) => usedMib!.get(index)! > memory.idleMib);
}

/** Returns the lowest non-default power limit among `gpus`, in watts, or undefined if there is none. */
export function readPowerLimit({ program, powerLimit }: GpuTool, gpus: readonly Gpu[]): number | undefined {
  const limits = powerLimit?.parse(runGpuTool(program, powerLimit.args));
  return extent(gpus.flatMap(({ index }) => limits?.get(index) ?? []))[0] || undefined;
}
