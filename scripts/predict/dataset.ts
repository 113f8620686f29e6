// The subset of the published tables that predictions need. The CLI's cache and the explorer hold only this.

import { pick, uniq } from "es-toolkit";
import type { Calibration } from "#aggregate/summary.js";
import type { Catalog } from "#catalog/types.js";
import { getContributorId } from "#dataset/normalize-names.js";
import type { Cell } from "#dataset/serving/types.js";

/** The fields of `Calibration` that describe a setup in a listing. */
export const SETUP_DESCRIPTION_KEYS = [
  "setup",
  "silicon",
  "devices",
  "model",
  "weights",
  "random_weights",
  "weights_variant",
  "offload",
  "power_limit_w",
  "clock_limit_mhz",
  "server",
  "server_version",
  "variant",
  "load",
  "ttft_statistic",
  "status",
  "private",
  "speculative",
] as const;
/** The additional fields that a prediction needs. */
const PREDICTION_KEYS = [
  "label",
  "kv_cache",
  "harness",
  "clock",
  "server_args",
  "arrivals",
  "cpu",
  "speculative_tokens",
  "n_cpu_moe",
  "cpu_layers",
  "ram_bandwidth_gbs",
  "contributors",
  "factors",
  "factor_precision",
] as const;

/** The data of one setup that `estimate` and `plan` read. */
export interface SetupSnapshot {
  calibration: Pick<Calibration, (typeof SETUP_DESCRIPTION_KEYS)[number] | (typeof PREDICTION_KEYS)[number]>;
  cells: readonly Cell[];
}

/** What all setups together say about hardware, models and servers. See correction/shared.ts. */
export interface SharedCorrections {
  /** The log factors of each effect, by its name, such as "engines chip gh100". */
  effects: Record<string, number[]>;
  /** The setups behind each chip's effect, by the same name. */
  chips: Record<string, ChipEvidence>;
  /** The keys of the accelerators that have a setup. */
  measuredSilicon: string[];
}

export interface ChipEvidence {
  /** A sample of the setup ids. */
  basis: string[];
  setupCount: number;
  /** True if all those setups are from one contributor. */
  unconfirmed: boolean;
  /** True if all those setups have random weights. */
  random_weights: boolean;
  private: boolean;
}

export interface PredictionDataset {
  catalog: Catalog;
  setups: readonly SetupSnapshot[];
  /** If omitted, they are fitted to `setups`. */
  corrections?: SharedCorrections;
  /** Setups of other models. They are only listed as nearby alternatives, so their cells need not be loaded. */
  others?: readonly Pick<Calibration, "setup" | "silicon" | "model" | "label">[];
}

/** Returns a copy without the fields that predictions do not read. */
export function toSetupSnapshot({ calibration, cells }: SetupSnapshot): SetupSnapshot {
  return { calibration: pick(calibration, [...SETUP_DESCRIPTION_KEYS, ...PREDICTION_KEYS]), cells };
}

/** The contributor id of a team's private runs. No GitHub login has a space. */
export const PRIVATE_CONTRIBUTOR = "private runs";

/** Returns the ids of the contributors who measured `cell` of `setup`. The list is empty for an anonymous cell. */
export function listCellContributors({ calibration }: SetupSnapshot, cell: Cell): string[] {
  if (calibration.private) return [PRIVATE_CONTRIBUTOR];
  return cell.contributors ?? uniq(calibration.contributors.map(getContributorId));
}
