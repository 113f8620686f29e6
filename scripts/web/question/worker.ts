// Computes plans and estimates in a Web Worker, since a long workload takes seconds.

import { hasBothTimings } from "#dataset/serving/cells.js";
import type { PredictionDataset } from "#predict/dataset.js";
import type { EstimateQuery } from "#predict/estimate.js";
import { estimate, resolveEstimateQuery } from "#predict/estimate.js";
import { predictLoadCurve } from "#predict/load-curve.js";
import type { PlanQuery } from "#predict/plan.js";
import { plan, resolvePlanQuery } from "#predict/plan.js";
import { explainMissingPlan } from "#predict/plan-text.js";
import { parsePrices } from "#predict/prices.js";
import { parseWorkload } from "#predict/workload.js";
import { DataError, UsageError } from "#util/errors.js";

/** The contents of the files that the CLI would read for `--workload` and `--prices`. */
export interface QueryFiles {
  workload: string | undefined;
  prices: string | undefined;
}

const COMMANDS = {
  plan(tables: PredictionDataset, query: PlanQuery) {
    const { plans, closest, unplanned } = plan(tables, query);
    const [first] = [...plans, ...closest];
    if (!first) throw new UsageError(explainMissingPlan(query, tables));
    const curve = predictLoadCurve(tables, resolvePlanQuery(query, tables.catalog), first, first.rate ?? first.batch);
    return { plans, closest, unplanned, first, curve, prices: query.prices };
  },
  estimate(tables: PredictionDataset, query: EstimateQuery) {
    const result = estimate(tables, query);
    const asked = resolveEstimateQuery(query, tables.catalog);
    const first = result.estimates.find((row) => row.saturated || hasBothTimings(row));
    const curve = first && predictLoadCurve(tables, asked, first, asked.traffic.rate ?? asked.traffic.batch);
    return { ...result, first, curve, prices: query.prices };
  },
};

export type WorkerCommands = typeof COMMANDS;
export type WorkerJob = {
  command: keyof WorkerCommands;
  query: PlanQuery & EstimateQuery;
  files: QueryFiles;
  tables: PredictionDataset;
};

addEventListener("message", ({ data: { command, query, files, tables } }: MessageEvent<WorkerJob>) => {
  try {
    const workload = files.workload ? parseWorkload(files.workload, "workload") : undefined;
    const prices = files.prices ? parsePrices(files.prices, "prices", tables.catalog) : undefined;
    postMessage({ answer: COMMANDS[command](tables, { ...query, workload, prices }) });
  } catch (error) {
    if (!(error instanceof UsageError || error instanceof DataError)) throw error;
    postMessage({ refusal: error.message });
  }
});
