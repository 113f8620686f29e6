import type { Command } from "commander";
import { compact } from "es-toolkit";
import type { Gpu } from "#benchmark/hardware/gpus.js";
import { detectMachine } from "#benchmark/hardware/machine.js";
import { requireCatalogKey } from "#catalog/names.js";
import type { ActionRunner, CommonOptions } from "#cli/support/command.js";
import {
  addCorpusOption,
  addPrivateOption,
  createBaseCommand,
  getProgramInvocation,
  parsePositiveInteger,
} from "#cli/support/command.js";
import { OFFLOAD_ENGINES, type OffloadEngineName } from "#extensions/bandwidth/engines.js";
import { findBandwidthProfile } from "#extensions/bandwidth/lookup.js";
import { getChip } from "#perf-model/deployment.js";
import type { RecommendQuery } from "#predict/recommend.js";
import { DEFAULT_CONTEXT_TOKENS, LOCAL_SERVERS, recommend } from "#predict/recommend.js";
import { formatHostPart, formatRecommendations } from "#predict/recommend-text.js";
import { getNumber, compact as omitUndefined } from "#util/fields.js";
import { getCardSetups, loadLazyDataset } from "./load-dataset.js";
import { addMachineOptions } from "./query-options.js";

/** A streaming read reaches about this fraction of the memory's peak. */
const STREAM_EFFICIENCY = 0.9;

/** Returns the host memory's peak in GB/s, from this machine's bandwidth profile if it has one. */
function findProfiledBandwidth(gpu: Gpu | undefined): number | undefined {
  const streamRates = (Object.keys(OFFLOAD_ENGINES) as OffloadEngineName[]).map((engine) =>
    getNumber(
      findBandwidthProfile({ engine, gpuName: gpu?.name, gpuUuid: gpu?.uuid }).profile,
      "ceilings.cpu_stream_read_gbs",
    ),
  );
  const streamGbs = streamRates.find((rate) => rate !== undefined && rate >= 1 && rate <= 1000);
  return streamGbs && Math.round(streamGbs / STREAM_EFFICIENCY);
}

export function createRecommendCommand(runAction: ActionRunner): Command {
  return addMachineOptions(
    addCorpusOption(
      addPrivateOption(createBaseCommand("recommend", "list the models that this machine runs, and how fast")),
    ),
  )
    .option("--silicon <name>", "describe another machine, with this accelerator")
    .option("--devices <count>", "the number of such cards", parsePositiveInteger)
    .option(
      "--context <tokens>",
      `the context to leave memory for (default: ${DEFAULT_CONTEXT_TOKENS})`,
      parsePositiveInteger,
    )
    .option("--server <name>", `${LOCAL_SERVERS.join(", ")} (default: ${LOCAL_SERVERS[0]})`)
    .option("--kv-cache <precision>", "the KV cache's precision, such as q8_0")
    .option(
      "--micro-batch <tokens>",
      "llama.cpp's --ubatch-size, for offloaded models (default: 512)",
      parsePositiveInteger,
    )
    .option("--all", "list every model of the catalog that runs, with its command")
    .action((options: CommonOptions & Partial<RecommendQuery>) =>
      runAction(async (terminal) => {
        const dataset = await loadLazyDataset(options, terminal);
        const { catalog, corrections, notices } = dataset;
        const machine = options.silicon === undefined ? detectMachine(catalog) : undefined;
        const query = {
          ...omitUndefined({ ...machine, ramBandwidth: machine && findProfiledBandwidth(machine.gpu) }),
          ...options,
        } as RecommendQuery;
        const card = catalog.silicon.get(requireCatalogKey(catalog, "silicon", query.silicon))!;
        const chipKeys = [...catalog.silicon.values()]
          .filter((other) => getChip(other) === getChip(card))
          .map(({ key }) => key);
        // Setups of the generic CPU are those of other processors.
        const setups = card.bandwidth_gbs ? getCardSetups(dataset, chipKeys) : [];
        const result = recommend({ catalog, corrections, setups }, query);
        const usesHost = card.type === "cpu" || result.models.some((row) => formatHostPart(row));
        const assumedFlags = compact([
          (card.memory_sizes_gb?.length ?? 0) > 1 &&
            !(query.memoryGb ?? /\d\s*gb?\b/i.test(query.silicon)) &&
            "--memory-gb",
          usesHost && query.ramGb === undefined && "--ram-gb",
          usesHost && query.ramBandwidth === undefined && "--ram-bandwidth (such as DDR4-3200)",
        ]);
        if (assumedFlags.length > 0)
          notices.unshift(`The memory above is partly assumed. Give ${assumedFlags.join(" and ")}.`);
        if (machine && !machine.gpu)
          notices.unshift("No graphics card was found. Speeds on a CPU are untested; --silicon names a card.");
        const [heading = "", ...lines] = formatRecommendations(result, catalog, options.all ?? false);
        return {
          json: { ok: true, ...result, notices },
          lines: [heading, ...notices, ...lines.map((line) => line.replace(/^tracebank\b/, getProgramInvocation))],
        };
      }),
    );
}
