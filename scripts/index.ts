import { findDataDirectory, requireDataDirectory } from "#dataset/data-directory.js";
import { KINDS } from "#dataset/kinds.js";
import { retractionSchema } from "#dataset/retractions.js";
import { sourceSchema } from "#dataset/sources.js";
import type { PredictionDataset } from "#predict/dataset.js";
import * as estimator from "#predict/estimate.js";
import * as planner from "#predict/plan.js";
import type { WorkloadQuery } from "#predict/query.js";
import { openBuild } from "#publish/read-build.js";
import type { BuiltCorpus } from "#publish/serving/read.js";
import { readBuiltCorpus } from "#publish/serving/read.js";
import type { Report } from "#schema/findings.js";
import { checkInMemory, checkPaths } from "#validate/check.js";
import columnsSchema from "../schemas/columns.schema.json" with { type: "json" };
import commonSchema from "../schemas/common.schema.json" with { type: "json" };
import modelSchema from "../schemas/model.schema.json" with { type: "json" };
import siliconSchema from "../schemas/silicon.schema.json" with { type: "json" };
import trialSchema from "../schemas/trial.schema.json" with { type: "json" };

export type { Calibration } from "#aggregate/summary.js";
export type { Catalog } from "#catalog/types.js";
export type { Cell, Setup } from "#dataset/serving/types.js";
export { type BandwidthDecision, type BandwidthQuery, bandwidthDecision } from "#extensions/bandwidth/decision.js";
export { type FoundProfile, findBandwidthProfile, type ProfileQuery } from "#extensions/bandwidth/lookup.js";
export type { Estimate, Estimates } from "#predict/estimate.js";
export type { Plans } from "#predict/plan.js";
export type { Plan } from "#predict/plan-row.js";
export { parseWorkload } from "#predict/workload.js";
export type { BuiltCorpus, CorpusRecord } from "#publish/serving/read.js";
export type { Finding } from "#schema/findings.js";
export type * from "#schema/generated-types.js";
export { DataError, UsageError } from "#util/errors.js";
export type { Report };

type Lengths = { prompt: number; output: number } | { workload: NonNullable<WorkloadQuery["workload"]> };
export type Query = estimator.EstimateQuery & Lengths;
export type PlanQuery = planner.PlanQuery & Lengths;

export const estimate: (corpus: PredictionDataset, query: Query) => estimator.Estimates = estimator.estimate;
export const plan: (corpus: PredictionDataset, query: PlanQuery) => planner.Plans = planner.plan;

export type { Recommendation, Recommendations, RecommendQuery } from "#predict/recommend.js";
export { recommend } from "#predict/recommend.js";

export interface CheckOptions {
  /** The data directory, like the `--data` option. */
  data?: string;
}

/** Every JSON Schema, by its `$id`. The others refer to `common.schema.json`. */
export const schemas: Readonly<Record<string, object>> = Object.fromEntries(
  [
    commonSchema,
    siliconSchema,
    modelSchema,
    retractionSchema,
    sourceSchema,
    trialSchema,
    columnsSchema,
    ...KINDS.flatMap((kind) => [kind.recordSchema, kind.conditionsSchema]),
  ].map((schema) => [(schema as { $id: string }).$id, schema]),
);

/** Validates files and directories, like `tracebank check`. If `paths` is empty, validates the whole corpus. */
export function check(paths: readonly string[] = [], { data }: CheckOptions = {}): Report {
  return checkPaths(paths, paths.length > 0 ? findDataDirectory(data) : requireDataDirectory(data));
}

/** Validates one run whose `records` are objects or JSON Lines text. Does not search the corpus for duplicates. */
export function checkRecords(
  records: readonly unknown[] | string,
  conditions: object | undefined,
  { data }: CheckOptions = {},
): Report {
  return checkInMemory(records, conditions, findDataDirectory(data));
}

/** Loads a build from a directory or URL. Every file is verified against `SHA256SUMS` before it is used. */
export async function loadCorpus(location: string | URL): Promise<BuiltCorpus> {
  return readBuiltCorpus(await openBuild(location));
}
