import { range } from "es-toolkit";
import { fromCatalogDocument } from "#catalog/document.js";
import type { CatalogSection } from "#catalog/names.js";
import type { Catalog } from "#catalog/types.js";
import type { CoverageGap } from "#predict/coverage.js";
import type { PredictionDataset, SetupSnapshot, SharedCorrections } from "#predict/dataset.js";
import type { RankingRow } from "#predict/rankings.js";
import type {
  ListedSetup,
  Ranking,
  SetupCurve,
  SetupDetails,
  SetupListFilter,
  SetupListIndex,
  SiteOverview,
} from "#publish/site-format.js";
import { SITE_PATHS } from "#publish/site-format.js";
import { UsageError } from "#util/errors.js";

/** A failed network request, which can be retried. */
export class LoadError extends Error {
  constructor(what: string) {
    super(`${what} could not be loaded. Check your connection.`);
  }
}

const cache = new Map<string, Promise<unknown>>();

function load<T>(path: string, parse: (text: string) => T): Promise<T> {
  const fetchText = async (): Promise<T> => {
    const response = await fetch(path).catch(() => undefined);
    const text = response?.ok ? await response.text().catch(() => undefined) : undefined;
    if (text !== undefined) return parse(text);
    cache.delete(path);
    if (response?.status === 404)
      throw new UsageError("It is not in this build of the corpus; it may have been retracted.");
    throw new LoadError(path);
  };
  if (!cache.has(path)) cache.set(path, fetchText());
  return cache.get(path) as Promise<T>;
}

export const loadJson = <T>(path: string): Promise<T> => load(path, JSON.parse);
export const loadLines = (path: string): Promise<string[]> => load(path, (text) => text.trimEnd().split("\n"));
export const loadSiteCatalog = (): Promise<Catalog> =>
  load(SITE_PATHS.catalog, (text) => fromCatalogDocument(JSON.parse(text)));
export const loadOverview = (): Promise<SiteOverview> => loadJson(SITE_PATHS.overview);
export const loadSetup = (id: string): Promise<SetupDetails> => loadJson(SITE_PATHS.setup(id));

export async function hasMeasurements(section: CatalogSection, key: string): Promise<boolean> {
  return Object.hasOwn((await loadOverview())[section], key);
}

export async function loadRankingRows(section: CatalogSection, key: string): Promise<RankingRow[]> {
  return (await hasMeasurements(section, key)) ? (await loadJson<Ranking>(SITE_PATHS.ranking(section, key))).ranks : [];
}

export async function loadCurves(section: CatalogSection, key: string): Promise<SetupCurve[]> {
  return (await hasMeasurements(section, key)) ? loadJson(SITE_PATHS.curves(section, key)) : [];
}

export const loadCorrections = (): Promise<SharedCorrections> => loadJson(SITE_PATHS.corrections);

/** Loads the catalog, the accelerator corrections and the setups of `model`: everything needed to predict for it. */
export async function loadPredictionDataset(model: string): Promise<PredictionDataset> {
  const [catalog, corrections, setups] = await Promise.all([
    loadSiteCatalog(),
    loadCorrections(),
    (await hasMeasurements("model", model)) ? loadJson<SetupSnapshot[]>(SITE_PATHS.predictionData(model)) : [],
  ]);
  return { catalog, corrections, setups };
}

export const loadListIndex = (): Promise<SetupListIndex> => loadJson(SITE_PATHS.listIndex);

/** Returns the indexes, in the list of all setups, of the setups that match the filter `values`. */
export async function findSetupIndexes(values: Partial<Record<SetupListFilter, string>>): Promise<number[]> {
  return (await loadListIndex()).groups
    .filter((group) =>
      Object.entries(values).every(([key, value]) => !value || group[key as SetupListFilter] === value),
    )
    .flatMap(({ first, setups }) => range(first, first + setups));
}

export async function loadListedSetups(places: readonly number[]): Promise<ListedSetup[]> {
  const { inAFile } = await loadListIndex();
  const setupAt = async (place: number): Promise<ListedSetup> =>
    (await loadJson<ListedSetup[]>(SITE_PATHS.listPage(Math.floor(place / inAFile))))[place % inAFile]!;
  return Promise.all(places.map(setupAt));
}

export async function loadGaps(silicon: string): Promise<CoverageGap[]> {
  return (await loadJson<string[]>(SITE_PATHS.coverageIndex)).includes(silicon)
    ? loadJson(SITE_PATHS.coverage(silicon))
    : [];
}
