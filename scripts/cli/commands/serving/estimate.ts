import { type Command, Option } from "commander";
import {
  type ActionRunner,
  createBaseCommand,
  parseNonNegativeNumber,
  parsePositiveInteger,
} from "#cli/support/command.js";
import type { Estimate, EstimateQuery } from "#predict/estimate.js";
import { estimate, resolveEstimateQuery } from "#predict/estimate.js";
import { formatEstimates, TAG_MEANINGS } from "#predict/estimate-text.js";
import { formatWorkloadSummary } from "#predict/query.js";
import { loadModelDataset } from "./load-dataset.js";
import type { QueryOptions } from "./query-options.js";
import { addQueryOptions, readQueryFiles } from "./query-options.js";

export function createEstimateCommand(runAction: ActionRunner): Command {
  return addQueryOptions(createBaseCommand("estimate", "look up or predict TTFT, TPOT, throughput and cost"))
    .option("--silicon <name>", "the accelerator (default: compare all accelerators)")
    .option("--batch <requests>", "concurrent requests, in place of --rate or --workload", parsePositiveInteger)
    .addOption(
      new Option("--load <shape>", "the load to predict (default: each setup's own; a prior assumes a burst)").choices([
        "burst",
        "closed_loop",
        "open_loop",
      ]),
    )
    .option(
      "--weights <precision>",
      "only setups at this precision (a prior assumes the model's own, or else one that fits)",
    )
    .option("--devices <count>", "only setups with this many devices (a prior assumes 1)", parsePositiveInteger)
    .option("--percentile <95|99>", "also print this percentile", parsePositiveInteger)
    .option("--price <per-hour>", "the price of one device for an hour", parseNonNegativeNumber)
    .action((options: QueryOptions<EstimateQuery>) =>
      runAction(async (terminal) => {
        const { dataset, notices } = await loadModelDataset(options, terminal);
        const query = readQueryFiles(options, dataset.catalog, notices);
        const { model, traffic } = resolveEstimateQuery(query, dataset.catalog);
        const result = estimate(dataset, query);
        const nearbyLines = (query.silicon ? result.nearby : []).map(({ setup, label }) => `  ${setup}  ${label}`);
        return {
          json: { ok: true, ...result, notices },
          lines: [
            `${model}, ${formatWorkloadSummary(traffic)}`,
            ...formatEstimates(result.estimates, query.all ?? false, query.percentile),
            "",
            TAG_MEANINGS,
            ...formatServerHint(result.estimates, query),
            ...notices,
            ...(nearbyLines.length > 0 ? ["Measured nearby:", ...nearbyLines] : []),
          ],
        };
      }),
    );
}

/** Measured setups replace an accelerator's PRIOR row, but they do not cover a server that none of them used. */
function formatServerHint(rows: readonly Estimate[], { server }: EstimateQuery): string[] {
  return server || rows.some(({ tag }) => tag === "PRIOR")
    ? []
    : ["To estimate for another server, add --server, such as vllm or llama.cpp."];
}
