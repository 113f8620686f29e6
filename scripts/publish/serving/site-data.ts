// Builds the serving data files under `site/`. They are internal to the explorer, so their format may change with it.

import { chunk, pick, sum, uniq, uniqBy } from "es-toolkit";
import type { SetupSummary } from "#aggregate/summary.js";
import type { Catalog } from "#catalog/types.js";
import { hasBothTimings } from "#dataset/serving/cells.js";
import type { KindOutputs } from "#dataset/table.js";
import { fitSharedCorrections } from "#predict/correction/shared.js";
import type { CoverageGap } from "#predict/coverage.js";
import { listPopularModels, POPULAR_ACCELERATORS } from "#predict/coverage.js";
import type { SetupSnapshot } from "#predict/dataset.js";
import { SETUP_DESCRIPTION_KEYS, toSetupSnapshot } from "#predict/dataset.js";
import type { RankingRow, SetupSpeeds } from "#predict/rankings.js";
import { computeSetupSpeeds, createRankingRows, hasThroughput } from "#predict/rankings.js";
import { sortedBy } from "#util/collections.js";
import {
  type ListedSetup,
  type MeasuredPair,
  type MeasurementCounts,
  type Ranking,
  SETUP_LIST_FILTERS,
  type SetupCurve,
  type SetupListIndex,
  SITE_PATHS,
  type SiteOverview,
} from "../site-format.js";

const MATRIX_ACCELERATOR_COUNT = 7;
const MATRIX_MODEL_COUNT = 6;
const POPULAR_MODEL_COUNT = 20;
const LIST_PAGE_SIZE = 25;

type SetupWithSpeeds = SetupSnapshot & { speeds: SetupSpeeds };
type SiteFile = readonly [path: string, content: unknown];

export function createServingSiteData(
  summaries: readonly SetupSummary[],
  gaps: CoverageGap[],
  catalog: Catalog,
): KindOutputs["explorer"] {
  const dataset = { catalog, setups: summaries, corrections: fitSharedCorrections(summaries, catalog) };
  const setupsWithSpeeds = summaries.map((summary) => ({ ...summary, speeds: computeSetupSpeeds(dataset, summary) }));
  const ranks = createRankingRows(setupsWithSpeeds);
  const popularModelKeys = listPopularModels(summaries, catalog);
  const overview: SiteOverview = {
    silicon: countMeasurements(summaries, "silicon", "model"),
    model: countMeasurements(summaries, "model", "silicon"),
    servers: uniq(summaries.map(({ calibration }) => calibration.server)).sort(),
    popular: popularModelKeys.slice(0, POPULAR_MODEL_COUNT),
    matrix: createSpeedMatrix(ranks, popularModelKeys),
  };
  const curves = summaries.map(toCurve).filter(({ cells }) => cells.length > 0);
  const createRankingAndCurveFiles = (section: "model" | "silicon"): SiteFile[] =>
    Object.keys(overview[section]).flatMap((key): SiteFile[] => [
      [SITE_PATHS.ranking(section, key), { ranks: ranks.filter((rank) => rank[section] === key) } satisfies Ranking],
      [SITE_PATHS.curves(section, key), curves.filter(({ setup }) => setup[section] === key)],
    ]);
  const files = new Map([
    [SITE_PATHS.overview, overview],
    [SITE_PATHS.pairs, listMeasuredPairs(summaries)],
    [SITE_PATHS.corrections, dataset.corrections],
    [SITE_PATHS.coverageIndex, uniq(gaps.map(({ silicon }) => silicon))],
    ...groupIntoFiles(SITE_PATHS.coverage, gaps, ({ silicon }) => silicon),
    ...groupIntoFiles(
      SITE_PATHS.predictionData,
      summaries.map(toSetupSnapshot),
      ({ calibration }) => calibration.model,
    ),
    ...createRankingAndCurveFiles("model"),
    ...createRankingAndCurveFiles("silicon"),
    ...createSetupListFiles(setupsWithSpeeds),
  ]);
  const detailsBySetupId = new Map(
    setupsWithSpeeds.map((summary) => [
      summary.setup.id,
      pick(summary, ["calibration", "cells", "comparisons", "dissent", "speeds"]),
    ]),
  );
  return { files, dataBySetupId: detailsBySetupId };
}

function groupIntoFiles<T>(
  getPath: (key: string) => string,
  items: readonly T[],
  getKey: (item: T) => string,
): SiteFile[] {
  return [...Map.groupBy(items, getKey)].map(([key, group]) => [getPath(key), group]);
}

/** Returns the index and the pages of the setup list. */
function createSetupListFiles(setups: readonly SetupWithSpeeds[]): SiteFile[] {
  const entries = setups.map(
    ({ calibration, speeds }): ListedSetup => ({ ...pick(calibration, SETUP_DESCRIPTION_KEYS), speeds }),
  );
  const groups = [...Map.groupBy(entries, (setup) => SETUP_LIST_FILTERS.map((key) => setup[key]).join()).values()];
  const index: SetupListIndex = { inAFile: LIST_PAGE_SIZE, groups: [] };
  let firstIndex = 0;
  for (const group of groups) {
    index.groups.push({ ...pick(group[0]!, SETUP_LIST_FILTERS), first: firstIndex, setups: group.length });
    firstIndex += group.length;
  }
  return [
    [SITE_PATHS.listIndex, index],
    ...chunk(groups.flat(), LIST_PAGE_SIZE).map((page, pageIndex): SiteFile => [SITE_PATHS.listPage(pageIndex), page]),
  ];
}

function toCurve({ calibration, cells }: SetupSnapshot): SetupCurve {
  return {
    setup: pick(calibration, [...SETUP_DESCRIPTION_KEYS, "clock", "cpu"]),
    cells: cells
      .filter(hasBothTimings)
      .filter(hasThroughput)
      .map((cell) => pick(cell, ["batch", "rate", "achieved_rate", "prompt", "output", "ttft_ms", "tpot_ms"])),
  };
}

function listMeasuredPairs(setups: readonly SetupSnapshot[]): MeasuredPair[] {
  const setupsByPair = Map.groupBy(setups, ({ calibration }) => `${calibration.silicon} ${calibration.model}`);
  return [...setupsByPair.values()].map((group) => ({
    ...pick(group[0]!.calibration, ["silicon", "model"]),
    setups: group.length,
    real_weights: group.some(({ calibration }) => !calibration.random_weights && !calibration.offload),
  }));
}

/** For each value of `keyField`, counts the distinct values of `counterpartField` and the cells. */
function countMeasurements(
  setups: readonly SetupSnapshot[],
  keyField: "model" | "silicon",
  counterpartField: "model" | "silicon",
): Record<string, MeasurementCounts> {
  return Object.fromEntries(
    [...Map.groupBy(setups, ({ calibration }) => calibration[keyField])].map(([key, group]) => {
      const counterpartCount = uniq(group.map(({ calibration }) => calibration[counterpartField])).length;
      const cellCount = sum(group.map(({ cells }) => cells.length));
      return [key, [counterpartCount, cellCount]];
    }),
  );
}

/**
 * Returns the home page's matrix of decode speeds, from single-device setups without offload or speculative decoding.
 * Its models are the most popular ones that have such a speed. Its accelerators are those with a speed for the most of
 * these models, where the count of one in `POPULAR_ACCELERATORS` is doubled.
 */
function createSpeedMatrix(ranks: readonly RankingRow[], popularModelKeys: readonly string[]): SiteOverview["matrix"] {
  const eligibleRanks = ranks.filter(
    (rank) => rank.devices === 1 && !rank.offload && !rank.speculative && rank.speeds.decode,
  );
  const bestRankPerPair = uniqBy(
    sortedBy(
      eligibleRanks,
      ({ speeds }) => Number(speeds.decode!.tag !== "MEASURED"),
      ({ speeds }) => -speeds.decode!.value,
    ),
    ({ silicon, model }) => `${silicon} ${model}`,
  );
  const models = uniq([...popularModelKeys, ...bestRankPerPair.map(({ model }) => model)])
    .filter((model) => bestRankPerPair.some((rank) => rank.model === model))
    .slice(0, MATRIX_MODEL_COUNT);
  const modelRanks = bestRankPerPair.filter(({ model }) => models.includes(model));
  const cards = sortedBy(
    Map.groupBy(modelRanks, ({ silicon }) => silicon),
    ([key, group]) => -group.length * (POPULAR_ACCELERATORS.includes(key) ? 2 : 1),
    ([key]) => key,
  )
    .slice(0, MATRIX_ACCELERATOR_COUNT)
    .map(([key]) => key);
  return {
    cards,
    models,
    ranks: modelRanks
      .filter(({ silicon }) => cards.includes(silicon))
      .map((rank) => ({ ...rank, speeds: { decode: rank.speeds.decode } })),
  };
}
