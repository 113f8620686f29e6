import { dirname, resolve } from "node:path";
import { uniq } from "es-toolkit";
import type { LoadedCatalog } from "#catalog/load.js";
import type { Catalog } from "#catalog/types.js";
import { computeRunId } from "#dataset/identity.js";
import { getRecordsFilePath, parseRunFromBytes, readRun } from "#dataset/loader/run.js";
import { listRunRetractions } from "#dataset/retractions.js";
import { applyRules } from "#dataset/rule.js";
import type { HarvestSource } from "#dataset/sources.js";
import { listSources } from "#dataset/sources.js";
import type { CheckedRun, Run } from "#dataset/types.js";
import type { Finding, Report } from "#schema/findings.js";
import { describeFinding } from "#schema/findings.js";
import type { Retraction } from "#schema/generated-types.js";
import type { ProgressCallback } from "#util/collections.js";
import { DataError } from "#util/errors.js";
import { toJsonLines, toPrettyJson } from "#util/json.js";
import { isInsideDirectory } from "#util/paths.js";
import type { FoundFile } from "./discover.js";
import { discoverFiles, isRunFile } from "./discover.js";
import type { ValidationCandidate } from "./gate.js";
import { createReport, validateRuns } from "./gate.js";
import { DIRECTORY_RULES, STORE_RULES } from "./rules/index.js";
import type { DataStore } from "./store.js";
import { findRetraction, isInStore, openStore, toCheckedRun } from "./store.js";

export interface Corpus {
  catalog: Catalog;
  runs: CheckedRun[];
  /** `runs` lists the ids of the runs that the retraction withdraws. */
  retractions: (Retraction & { runs: string[] })[];
  sources: HarvestSource[];
  report: Report;
}

/** Validates the files and directories in `paths`, or the entire corpus if `paths` is empty. */
export function checkPaths(
  paths: readonly string[],
  dataDirectory: string | undefined,
  progress?: ProgressCallback,
  catalog?: LoadedCatalog,
): Report {
  const store = openStore(dataDirectory, { catalog });
  const files = paths.length > 0 ? discoverFiles(paths) : store.files;
  const explicitPaths = new Set(paths.map((path) => resolve(getRecordsFilePath(path))));
  explicitPaths.delete(resolve(store.contributed));
  // `add` creates one directory per run, so passing that directory is the same as passing the run file.
  const isPassedExplicitly = (file: string): boolean =>
    explicitPaths.has(resolve(file)) ||
    (explicitPaths.has(resolve(dirname(file))) && !isInsideDirectory(store.harvested, file));
  // A file inside the corpus that is passed explicitly is validated as a submission, since the user probably just added it.
  const isSubmitted = (file: string): boolean =>
    !isInStore(store, file) || (isPassedExplicitly(file) && !findRetraction(store, readRun(file)));
  const candidates = files.filter(isRunFile).map(({ file }) => assignRole(store, file, isSubmitted));
  const validation = validateRuns(store, candidates, { progress });
  return createReport(
    [
      ...applyRules(DIRECTORY_RULES, { files }, store.catalog, paths[0] ?? store.contributed),
      ...(paths.length > 0 ? [] : applyRules(STORE_RULES, store, store.catalog, "")),
      ...validation.findings,
    ],
    validation,
  );
}

function assignRole(
  store: DataStore,
  file: string,
  isSubmitted = (_file: string): boolean => false,
): ValidationCandidate {
  if (isInsideDirectory(store.harvested, file)) return { run: file, role: "harvested" };
  return { run: file, role: isSubmitted(file) ? "submitted" : "stored" };
}

/** Validates one in-memory run without comparing it to stored runs. Objects are serialized first, to use the file loader. */
export function checkInMemory(
  records: readonly unknown[] | string,
  conditions: object | undefined,
  dataDirectory: string | undefined,
): Report {
  const text = typeof records === "string" ? records : toJsonLines(records);
  const run = parseRunFromBytes(
    "records.jsonl",
    Buffer.from(text),
    conditions && Buffer.from(toPrettyJson(conditions)),
  );
  const validation = validateRuns(openStore(dataDirectory, { files: [] }), [{ run, role: "submitted" }]);
  return createReport(validation.findings, validation);
}

/**
 * Validates the entire corpus, or only `selectedFiles` of it, and returns the runs. An empty corpus is not an error
 * here; the caller decides.
 */
export function checkCorpus(
  dataDirectory: string | undefined,
  progress?: ProgressCallback,
  catalogOverride?: LoadedCatalog,
  selectedFiles?: readonly FoundFile[],
): Corpus {
  const store = openStore(dataDirectory, { catalog: catalogOverride, ...(selectedFiles && { files: selectedFiles }) });
  const { catalog, files } = store;
  const runs: CheckedRun[] = [];
  const retractions = [...store.retractions.valid.values()].map((entry) => ({
    ...entry,
    runs: entry.run ? [entry.run] : [],
  }));
  const collectRun = (run: Run, findings?: Finding[]): void => {
    if (findings) runs.push(toCheckedRun(store, run, findings));
    else
      for (const entry of listRunRetractions(retractions, run))
        entry.runs = uniq([...entry.runs, computeRunId(run)]).sort();
  };
  const validation = validateRuns(
    store,
    files.filter(isRunFile).map(({ file }) => assignRole(store, file)),
    { progress, onRun: collectRun },
  );
  return {
    catalog,
    runs,
    retractions,
    sources: dataDirectory === undefined ? [] : listSources(store.pins.valid, store.harvested),
    report: createReport(
      [
        ...applyRules(DIRECTORY_RULES, { files, allowEmpty: true }, catalog, ""),
        ...(selectedFiles ? [] : applyRules(STORE_RULES, store, catalog, "")),
        ...validation.findings,
      ],
      validation,
    ),
  };
}

/** Loads and validates the corpus. Throws DataError if it fails the gate. */
export function requireCorpus(dataDirectory: string | undefined, progress?: ProgressCallback): Corpus {
  return ensureCorpusValid(checkCorpus(dataDirectory, progress));
}

/** Returns `corpus`, or throws DataError if its report has an error. */
export function ensureCorpusValid(corpus: Corpus): Corpus {
  const [firstError] = corpus.report.findings;
  if (corpus.report.ok) return corpus;
  throw new DataError(
    `The corpus fails the gate; \`tracebank check\` lists why. The first: ${describeFinding(firstError!)}`,
  );
}
