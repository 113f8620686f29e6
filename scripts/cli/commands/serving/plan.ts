import { type Command, Option } from "commander";
import {
  type ActionRunner,
  createBaseCommand,
  parsePositiveInteger,
  parsePositiveNumber,
} from "#cli/support/command.js";
import { createProgressReporter } from "#cli/support/terminal.js";
import type { PlanQuery } from "#predict/plan.js";
import { plan, resolvePlanQuery } from "#predict/plan.js";
import { formatPlans, MAX_ROWS } from "#predict/plan-text.js";
import { formatWorkloadSummary } from "#predict/query.js";
import { plural, quoteShellPath } from "#util/format.js";
import { loadModelDataset } from "./load-dataset.js";
import type { QueryOptions } from "./query-options.js";
import { addQueryOptions, readQueryFiles } from "./query-options.js";

export function createPlanCommand(runAction: ActionRunner): Command {
  return addQueryOptions(
    createBaseCommand("plan", "find which cards, and how many, serve a load within latency targets"),
  )
    .option("--users <count>", "requests in flight at any time, in place of --rate or --workload", parsePositiveInteger)
    .requiredOption("--ttft <ms>", "the maximum time to first token", parsePositiveNumber)
    .requiredOption("--tpot <ms>", "the maximum time per output token", parsePositiveNumber)
    .option("--percentile <95|99>", "apply --ttft and --tpot to p95 or p99 instead of the mean", parsePositiveNumber)
    .option("--silicon <names>", "only these accelerators, separated by commas")
    .addOption(new Option("--class <kind>", "only machines of this kind").choices(["home", "datacenter"]))
    .option("--weights <precision>", "only this precision (default: those that people run on each card)")
    .action((options: QueryOptions<PlanQuery>) =>
      runAction(async (terminal) => {
        const { dataset, notices } = await loadModelDataset(options, terminal);
        const query = readQueryFiles(options, dataset.catalog, notices);
        const { model, traffic } = resolvePlanQuery(query, dataset.catalog);
        // One plan beyond the table shows whether there are more.
        const maxPlans = options.format === "json" || query.all ? undefined : MAX_ROWS + 1;
        const result = plan(dataset, query, { progress: createProgressReporter(terminal), maxPlans });
        if (options.private !== undefined)
          for (const row of [...result.plans, ...result.closest])
            row.measure += ` --private ${quoteShellPath(options.private)}`;
        return {
          json: { ok: true, ...result, notices },
          lines: [
            `${model} for ${formatWorkloadSummary(traffic, plural(traffic.batch, "user"))}; targets: TTFT ${query.ttft} ms, TPOT ${query.tpot} ms`,
            ...notices,
            ...formatPlans(result, query, dataset, query.all ?? false),
          ],
        };
      }),
    );
}
