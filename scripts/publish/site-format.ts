// The types and paths of the JSON files that the build writes under `site/` and the explorer reads.

import type { RunComparison } from "#aggregate/agreement.js";
import type { Dissent } from "#aggregate/pooling.js";
import type { Calibration } from "#aggregate/summary.js";
import type { EvidenceLevel } from "#dataset/origin.js";
import type { Cell, CellCoordinates, Latency } from "#dataset/serving/types.js";
import type { HarvestSource } from "#dataset/sources.js";
import type { SETUP_DESCRIPTION_KEYS } from "#predict/dataset.js";
import type { RankingRow, SetupSpeeds } from "#predict/rankings.js";
import type { ServingConditions } from "#schema/generated-types.js";

export interface RunDetails {
  id: string;
  records: number;
  conditions: Partial<ServingConditions>;
  evidence: EvidenceLevel;
  warnings: { rule: string; message: string }[];
}

/** `site/setups/ID.json`. For kinds other than serving, the file has only `runs`. */
export interface SetupDetails {
  calibration: Calibration;
  cells: Cell[];
  speeds: SetupSpeeds;
  comparisons: RunComparison[];
  dissent: Dissent[];
  runs: RunDetails[];
}

/** `site/credits.json`. */
export interface SiteCredits {
  /** The year of the latest `captured_at`; null if no run has one. */
  year: string | null;
  contributors: { name: string; runs: number }[];
  sources: (Pick<HarvestSource, "name" | "repository" | "licence" | "credit"> & { runs: number })[];
}

/** An entry of the list of all setups, which is paginated into `site/list/0.json`, `site/list/1.json` and so on. */
export type ListedSetup = SetupDescription & { speeds: SetupSpeeds };

export type SetupListFilter = (typeof SETUP_LIST_FILTERS)[number];

/** `site/list/index.json`. It lets the explorer filter the setup list and load only the pages that it displays. */
export interface SetupListIndex {
  /** The page size: the number of setups in each list file. */
  inAFile: number;
  /** Setups with equal filter values are contiguous in the list: `setups` entries, starting at index `first`. */
  groups: (Record<SetupListFilter, string> & { first: number; setups: number })[];
}

/** `site/models/KEY.json` and `site/cards/KEY.json`. */
export interface Ranking {
  ranks: RankingRow[];
}

/** An entry of `site/curves/models/KEY.json` and `site/curves/cards/KEY.json`: a setup's cells that have both timings. */
export interface SetupCurve {
  setup: SetupDescription & Pick<Calibration, "clock" | "cpu">;
  cells: (CellCoordinates & Latency & Pick<Cell, "achieved_rate">)[];
}

/** An entry of `site/pairs.json`: an accelerator and a model that have been measured together. */
export interface MeasuredPair {
  silicon: string;
  model: string;
  setups: number;
  /** True if one of the setups has neither random weights nor offload. */
  real_weights: boolean;
}

/**
 * For an accelerator, the number of models and cells measured on it. For a model, the number of accelerators and cells.
 */
export type MeasurementCounts = [counterpartCount: number, cellCount: number];

/** `site/overview.json`. */
export interface SiteOverview {
  silicon: Record<string, MeasurementCounts>;
  model: Record<string, MeasurementCounts>;
  servers: string[];
  popular: string[];
  /** The best batch-1 decode speed on one device, for popular models and accelerators. MEASURED speeds are preferred. */
  matrix: { cards: string[]; models: string[]; ranks: RankingRow[] };
}

/** The fields by which the setup list can be filtered. */
export const SETUP_LIST_FILTERS = ["silicon", "model", "weights", "server", "status"] as const;

type SetupDescription = Pick<Calibration, (typeof SETUP_DESCRIPTION_KEYS)[number]>;

type SiteSection = "model" | "silicon";
const SECTION_DIRECTORIES = { model: "models", silicon: "cards" };

/** The path of each data file, relative to the build directory. */
export const SITE_PATHS = {
  catalog: "site/catalog.json",
  credits: "site/credits.json",
  overview: "site/overview.json",
  pairs: "site/pairs.json",
  corrections: "site/corrections.json",
  listIndex: "site/list/index.json",
  listPage: (index: number) => `site/list/${index}.json`,
  coverageIndex: "site/gaps.json",
  coverage: (silicon: string) => `site/gaps/${silicon}.json`,
  predictionData: (model: string) => `site/numbers/${model}.json`,
  ranking: (section: SiteSection, key: string) => `site/${SECTION_DIRECTORIES[section]}/${key}.json`,
  curves: (section: SiteSection, key: string) => `site/curves/${SECTION_DIRECTORIES[section]}/${key}.json`,
  setup: (id: string) => `site/setups/${encodeURIComponent(id)}.json`,
  run: (id: string) => `site/runs/${id}.jsonl`,
};
