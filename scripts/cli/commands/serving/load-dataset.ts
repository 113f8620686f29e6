// Loads the dataset that predictions use, from a data directory or a published build, merged with any private runs.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { uniq } from "es-toolkit";
import { requireCatalogKey } from "#catalog/names.js";
import type { Catalog } from "#catalog/types.js";
import { createCachedDocumentReader } from "#cli/support/cache.js";
import type { CommonOptions } from "#cli/support/command.js";
import { requireMergedCatalog, resolvePrivateDirectory } from "#cli/support/directories.js";
import type { Terminal } from "#cli/support/terminal.js";
import { createProgressReporter } from "#cli/support/terminal.js";
import { findDataDirectory } from "#dataset/data-directory.js";
import { getPackageRepository, getPagesUrl } from "#github/find-repository.js";
import type { PredictionDataset, SetupSnapshot, SharedCorrections } from "#predict/dataset.js";
import { toTrialSnapshot } from "#predict/trials.js";
import { openBuild } from "#publish/read-build.js";
import { readBuiltCorpus } from "#publish/serving/read.js";
import { DataError } from "#util/errors.js";
import { ensureCorpusValid } from "#validate/check.js";
import { loadPrivateCorpus } from "#validate/private.js";
import { loadTrials } from "#validate/trials.js";
import type { RunIndex } from "./dataset-documents.js";
import { computeDocuments, createDocuments, toSetupSnapshots } from "./dataset-documents.js";

/** A dataset that reads the setups of a model only when they are requested. */
export interface LazyDataset {
  catalog: Catalog;
  getSetups(model: string): SetupSnapshot[];
  /** The id, silicon, model and label of every setup. */
  setupIndex: NonNullable<PredictionDataset["others"]>;
  corrections: SharedCorrections;
  notices: string[];
}

export async function loadLazyDataset(options: CommonOptions, terminal: Terminal): Promise<LazyDataset> {
  const privateDirectory = resolvePrivateDirectory(options);
  /** Merges the team's runs, if any, into `setups`. `runIds` are those of the public runs. */
  const mergeSetups = (
    setups: readonly SetupSnapshot[],
    runIds: string[],
    catalog: Catalog,
    notices: string[],
  ): LazyDataset => {
    const overlay =
      privateDirectory === undefined
        ? undefined
        : ensureCorpusValid(loadPrivateCorpus(privateDirectory, catalog, new Set(runIds)));
    const mergedCatalog = overlay?.catalog ?? catalog;
    const privateSetups = overlay
      ? [
          ...toSetupSnapshots(overlay),
          ...loadTrials(privateDirectory!).map((trial) => toTrialSnapshot(trial, mergedCatalog)),
        ]
      : [];
    const documents = createDocuments([...setups, ...privateSetups], mergedCatalog);
    return createLazyDataset(mergedCatalog, (name) => documents.get(name), notices);
  };
  if (options.corpus !== undefined) {
    const { setups, catalog } = await readBuiltCorpus(await openBuild(options.corpus));
    return mergeSetups(
      setups,
      setups.flatMap(({ calibration }) => calibration.run_ids),
      catalog,
      [],
    );
  }
  const dataDirectory = findDataDirectory(options.data);
  const readDocument = createCachedDocumentReader(dataDirectory, (previous) =>
    computeDocuments(dataDirectory, previous, createProgressReporter(terminal)),
  );
  const dataset = createLazyDataset(requireMergedCatalog(options), readDocument, []);
  if (dataset.setupIndex.length === 0) dataset.notices.push(formatNoPublicRunsNotice());
  else if (!readDocument("harvested")) dataset.notices.push(formatNoHarvestNotice(dataDirectory!));
  if (privateDirectory === undefined) return dataset;
  const { setupIndex, getSetups, catalog, notices } = dataset;
  const runIds = (readDocument("runs") as RunIndex).map(([, id]) => id);
  return mergeSetups(uniq(setupIndex.map(({ model }) => model)).flatMap(getSetups), runIds, catalog, notices);
}

/** Returns the setups of every model on the accelerators `siliconKeys`. */
export function getCardSetups({ setupIndex, getSetups }: LazyDataset, siliconKeys: readonly string[]): SetupSnapshot[] {
  const isOnCard = ({ silicon }: { silicon: string }): boolean => siliconKeys.includes(silicon);
  return uniq(setupIndex.filter(isOnCard).map(({ model }) => model))
    .flatMap(getSetups)
    .filter(({ calibration }) => isOnCard(calibration));
}

/** Fills the disk cache. Ignores a corpus that fails the gate, which `check` reports. */
export async function warmDatasetCache(options: CommonOptions, terminal: Terminal): Promise<void> {
  await loadLazyDataset(options, terminal).catch((error) => {
    if (!(error instanceof DataError)) throw error;
  });
}

function createLazyDataset(catalog: Catalog, readDocument: (name: string) => unknown, notices: string[]): LazyDataset {
  const getSetups = (model: string): SetupSnapshot[] => (readDocument(`model-${model}`) ?? []) as SetupSnapshot[];
  return {
    catalog,
    getSetups,
    setupIndex: readDocument("setup-index") as LazyDataset["setupIndex"],
    corrections: readDocument("corrections") as SharedCorrections,
    notices,
  };
}

function formatCorpusAdvice(): string {
  const repository = getPackageRepository();
  return repository
    ? `--corpus ${getPagesUrl(repository)} to use the published measurements`
    : "--corpus with the URL or directory of a build";
}

const formatNoPublicRunsNotice = (): string =>
  `There are no runs here from the public corpus, so no measurement corrects a prediction. Run this in a clone of tracebank, or add ${formatCorpusAdvice()}.`;

function formatNoHarvestNotice(dataDirectory: string): string {
  const harvestAdvice = existsSync(join(dataDirectory, "sources")) ? "Run `tracebank harvest` once, or add" : "Add";
  return `The harvest is missing, and with it most measurements. ${harvestAdvice} ${formatCorpusAdvice()}.`;
}

/**
 * Loads the setups of `options.model`, the corrections fitted to all setups, and the labels of other models'
 * setups.
 */
export async function loadModelDataset(
  options: CommonOptions & { model: string },
  terminal: Terminal,
): Promise<{ dataset: PredictionDataset; notices: string[] }> {
  const { catalog, getSetups, setupIndex, corrections, notices } = await loadLazyDataset(options, terminal);
  const model = requireCatalogKey(catalog, "model", options.model);
  return {
    dataset: {
      catalog,
      setups: getSetups(model),
      corrections,
      others: setupIndex.filter((other) => other.model !== model),
    },
    notices,
  };
}
