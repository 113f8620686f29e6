// Splits the prediction dataset into the named documents that are cached, and updates them when some runs change.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { pick } from "es-toolkit";
import { summariseSetups } from "#aggregate/summary.js";
import type { Catalog } from "#catalog/types.js";
import type { Documents, PreviousEntry } from "#cli/support/cache.js";
import { getRecordsFilePath, readRun } from "#dataset/loader/run.js";
import { isServingRun } from "#dataset/serving/types.js";
import type { Run } from "#dataset/types.js";
import { fitSharedCorrections } from "#predict/correction/shared.js";
import type { SetupSnapshot } from "#predict/dataset.js";
import { toSetupSnapshot } from "#predict/dataset.js";
import type { ProgressCallback } from "#util/collections.js";
import { sortedBy } from "#util/collections.js";
import type { Corpus } from "#validate/check.js";
import { checkCorpus, ensureCorpusValid } from "#validate/check.js";
import { discoverFiles } from "#validate/discover.js";

/** Each serving run's path under the data directory, its id, and the key of its group. */
export type RunIndex = [path: string, id: string, groupKey: string][];

/** Only runs with the same silicon and model affect each other's setups. */
const getGroupKey = (silicon: string | undefined, model: string | undefined): string => `${silicon} ${model}`;

export const toSetupSnapshots = ({ runs, catalog }: Corpus): SetupSnapshot[] =>
  summariseSetups(runs.filter(isServingRun), catalog).map(toSetupSnapshot);

const indexRuns = ({ runs }: Corpus): RunIndex =>
  runs
    .filter(isServingRun)
    .map(({ path, id, records: [first] }) => [path, id, getGroupKey(first?.silicon, first?.model_name)]);

/** There is one document per model, so that a query parses only those that it needs. */
export function createDocuments(
  unsortedSetups: readonly SetupSnapshot[],
  catalog: Catalog,
  runIndex: RunIndex = [],
): Documents {
  const setups = sortedBy(
    unsortedSetups,
    ({ calibration: { silicon, model, server, setup } }) => `${silicon} ${model} ${server} ${setup}`,
  );
  return new Map<string, unknown>([
    ["corrections", fitSharedCorrections(setups, catalog)],
    ["runs", runIndex],
    ["harvested", runIndex.some(([path]) => path.startsWith("harvested/"))],
    ["setup-index", setups.map(({ calibration }) => pick(calibration, ["setup", "silicon", "model", "label"]))],
    ...[...Map.groupBy(setups, ({ calibration }) => calibration.model)].map(
      ([model, modelSetups]) => [`model-${model}`, modelSetups] as const,
    ),
  ]);
}

/** Validates the corpus and returns its documents. If only contributed runs changed since `previous`, it reads only their groups. */
export function computeDocuments(
  dataDirectory: string | undefined,
  previous: PreviousEntry | undefined,
  progress: ProgressCallback | undefined,
): Documents {
  const updated = dataDirectory !== undefined && previous && updateDocuments(dataDirectory, previous);
  if (updated) return updated;
  const corpus = ensureCorpusValid(checkCorpus(dataDirectory, progress));
  return createDocuments(toSetupSnapshots(corpus), corpus.catalog, indexRuns(corpus));
}

function updateDocuments(dataDirectory: string, { documents, changedPaths }: PreviousEntry): Documents | undefined {
  const changedRunPaths = new Set(changedPaths.map(getRecordsFilePath));
  if (![...changedRunPaths].every((path) => path.startsWith("contributed/") && path.endsWith(".jsonl")))
    return undefined;
  const previousIndex = documents.get("runs") as RunIndex;
  const toFile = (path: string): string => join(dataDirectory, path);
  const changedFiles = changedPaths.map(toFile).filter(existsSync);
  const getRunGroupKey = (run: Run): string =>
    isServingRun(run) ? getGroupKey(run.records[0]?.silicon, run.records[0]?.model_name) : "";
  const groupKeys = new Set([
    ...previousIndex.flatMap(([path, , groupKey]) => (changedRunPaths.has(path) ? groupKey : [])),
    ...[...changedRunPaths]
      .map(toFile)
      .filter(existsSync)
      .map((file) => getRunGroupKey(readRun(file))),
  ]);
  const groupFiles = previousIndex.flatMap(([path, , groupKey]) => (groupKeys.has(groupKey) ? toFile(path) : []));
  const corpus = checkCorpus(
    dataDirectory,
    undefined,
    undefined,
    discoverFiles([...changedFiles, ...groupFiles.filter(existsSync)]),
  );
  // A check of the whole corpus then reports the error.
  if (!corpus.report.ok) return undefined;
  const unaffectedSetups = [...documents]
    .flatMap(([name, document]) => (name.startsWith("model-") ? (document as SetupSnapshot[]) : []))
    .filter(({ calibration }) => !groupKeys.has(getGroupKey(calibration.silicon, calibration.model)));
  return createDocuments([...unaffectedSetups, ...toSetupSnapshots(corpus)], corpus.catalog, [
    ...previousIndex.filter(([, , groupKey]) => !groupKeys.has(groupKey)),
    ...indexRuns(corpus),
  ]);
}
