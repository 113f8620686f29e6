import { sum, uniq } from "es-toolkit";
import { type EfficiencyFit, fitEfficiency } from "#calibration/efficiency.js";
import { fitSetupFactors } from "#calibration/factors.js";
import { crossValidateLatencyModel, getCellRanges, type LatencyModelFit } from "#calibration/held-out.js";
import type { Catalog } from "#catalog/types.js";
import type { EvidenceLevel } from "#dataset/origin.js";
import { getRunLicence, getWeakestEvidenceLevel } from "#dataset/origin.js";
import { describeSetupVariants, formatSetupLabel } from "#dataset/serving/labels.js";
import { getCellDecodeDepth } from "#dataset/serving/record-timings.js";
import { getComparisonKey } from "#dataset/serving/setup-keys.js";
import type { Cell, CellStatus, CheckedServingRun, Setup } from "#dataset/serving/types.js";
import { getSourceName } from "#dataset/sources.js";
import type { CorrectionFactors } from "#perf-model/constants.js";
import { resolveDeployment } from "#perf-model/deployment.js";
import { sortedBy } from "#util/collections.js";
import { formatPercent } from "#util/format.js";
import type { ContributorSweep } from "./agreement.js";
import { compareRuns, findReproducedCells, type RunComparison } from "./agreement.js";
import type { DisputeSide, ObservationsByCell, PooledCells } from "./pooling.js";
import { groupObservationsByCell, poolObservations } from "./pooling.js";
import { selectReferenceContributor } from "./reference-contributor.js";
import { toResolvedRun } from "./resolved-run.js";

/** One entry of `calibration.json`. */
export interface Calibration extends Omit<Setup, "id">, EfficiencyFit, LatencyModelFit {
  setup: string;
  private: boolean;
  /** MEASURED if nothing could be fitted. */
  tag: "FITTED" | "MEASURED";
  status: CellStatus;
  contributors: string[];
  run_ids: string[];
  runs: number;
  records: number;
  cells: number;
  evidence: EvidenceLevel;
  sources: string[];
  licences: string[];
  /** A display name that is unique among the setups in the tables. */
  label: string;
  /**
   * How it differs from other setups of the same silicon, model, precision and server version; empty if there are none.
   */
  variant: string;
  /** The ids of the runs that are outvoted in at least half of the cells that they share with other runs. */
  outliers: string[];
  /** Empty unless the setup is disputed. The fits exclude the disputed cells. */
  sides: DisputeSide[];
  /**
   * The multipliers that adapt the simulation's step cost to the cells of its reference contributor; null if it cannot
   * be simulated.
   */
  factors: CorrectionFactors | null;
  /** See `FactorFit`. */
  factor_precision: number[] | null;
}

export interface SetupSummary extends PooledCells {
  setup: Setup;
  runs: CheckedServingRun[];
  comparisons: RunComparison[];
  calibration: Calibration;
}

/** A latency model whose held-out error exceeds this for either metric is not published. */
const MAX_FIT_ERROR = 0.5;
const ALL_DISPUTED_REASON =
  "Every cell is disputed, so nothing is fitted. A third contributor can resolve the dispute.";
const NO_CELLS_REASON = "None of its records describes a cell; runs.csv has the warnings.";

/**
 * Pools runs by setup and calibrates each setup for which `includesSetup` is true. The runs of the other setups can
 * still reproduce its cells. The order of the result does not depend on file names.
 */
export function summariseSetups(
  runs: readonly CheckedServingRun[],
  catalog: Catalog,
  includesSetup: (setupId: string) => boolean = () => true,
): SetupSummary[] {
  const resolvedRuns = sortedBy(runs, ({ id }) => id).map(toResolvedRun);
  const comparisonEntries = compareRuns(resolvedRuns).flatMap((comparison) =>
    uniq([comparison.setup_a, comparison.setup_b]).map((id) => ({ id, comparison })),
  );
  const comparisonsBySetupId = Map.groupBy(comparisonEntries, ({ id }) => id);
  const variants = describeSetupVariants(resolvedRuns.map(({ setup }) => setup));
  const setups = [...Map.groupBy(resolvedRuns, ({ setup }) => setup.id).values()].map((group) => {
    const observationsByCell = groupObservationsByCell(group);
    return { group, observationsByCell, sweeps: listContributorSweeps(observationsByCell, group[0]!.setup) };
  });
  const sweepsByComparisonKey = Map.groupBy(
    setups.flatMap(({ sweeps }) => sweeps),
    ({ setup }) => getComparisonKey(setup),
  );
  const summaries = setups
    .filter(({ group }) => includesSetup(group[0]!.setup.id))
    .map(({ group, observationsByCell, sweeps }): SetupSummary => {
      const { setup } = group[0]!;
      const { id, ...setupFieldsWithoutId } = setup;
      const setupRuns = group.map(({ run }) => run);
      const comparisons = comparisonsBySetupId.get(id)?.map(({ comparison }) => comparison) ?? [];
      const deployment = resolveDeployment(setup, catalog);
      const comparableSweeps = sweepsByComparisonKey.get(getComparisonKey(setup)) ?? [];
      const reproducedNames = sweeps
        .map((sweep) => [sweep.contributorId, findReproducedCells(sweep, comparableSweeps)] as const)
        .filter(([, names]) => names.size > 0);
      const { status, cells, runsByCell, validMeasurements, sides, dissent, outliers } = poolObservations(
        observationsByCell,
        { setup, deployment },
        new Map(reproducedNames),
      );
      const fitted = {
        ...fitEfficiency(validMeasurements, setup, deployment),
        ...dropInaccurateModel(crossValidateLatencyModel(validMeasurements.cells, setup, deployment).published),
      };
      if (validMeasurements.cells.length === 0) {
        const reason = cells.length > 0 ? ALL_DISPUTED_REASON : NO_CELLS_REASON;
        Object.assign(fitted, { range: getCellRanges(cells), reason, model_reason: reason });
      }
      const decodeDepths = uniq(cells.flatMap((cell) => getCellDecodeDepth(setup, cell) ?? []));
      const calibration: Calibration = {
        setup: id,
        tag: (fitted.floor_ms ?? fitted.mfu ?? fitted.bw_eff ?? fitted.latency_model) ? "FITTED" : "MEASURED",
        ...setupFieldsWithoutId,
        decode_depth: decodeDepths.length === 1 ? decodeDepths[0]! : null,
        private: setup.private ?? false,
        status,
        contributors: uniq(setupRuns.flatMap((run) => run.conditions.contributor ?? [])).sort(),
        run_ids: setupRuns.map((run) => run.id),
        runs: setupRuns.length,
        records: sum(setupRuns.map((run) => run.records.length)),
        cells: observationsByCell.size,
        evidence: getWeakestEvidenceLevel(setupRuns),
        sources: uniq(setupRuns.map((run) => getSourceName(run) ?? (run.private ? "private" : "contributed"))).sort(),
        licences: uniq(setupRuns.map(getRunLicence)).sort(),
        label: formatSetupLabel(setup, variants.get(id)),
        variant: variants.get(id)!,
        outliers,
        sides,
        ...fitted,
        ...fitSetupFactors(setup, filterReferenceCells(validMeasurements.cells), catalog),
      };
      return {
        setup,
        runs: setupRuns,
        cells,
        runsByCell,
        validMeasurements,
        dissent,
        comparisons,
        calibration,
      };
    });
  return sortedBy(summaries, ({ setup }) => `${setup.silicon} ${setup.model} ${setup.server} ${setup.id}`);
}

function filterReferenceCells(cells: readonly Cell[]): Cell[] {
  const referenceId = selectReferenceContributor(cells.map(({ contributors = [] }) => contributors));
  return cells.filter(({ contributors }) => referenceId === undefined || contributors?.includes(referenceId));
}

function dropInaccurateModel(modelFit: LatencyModelFit): LatencyModelFit {
  const error = Math.max(modelFit.fit_error?.ttft ?? 0, modelFit.fit_error?.tpot ?? 0);
  if (error <= MAX_FIT_ERROR) return modelFit;
  const model_reason = `No latency model follows these cells: the best has a held-out error of ${formatPercent(error)}.`;
  return { ...modelFit, latency_model: null, model_reason };
}

/** Regroups the observations of one setup by contributor, without the anonymous ones. */
function listContributorSweeps(observationsByCell: ObservationsByCell, setup: Setup): ContributorSweep[] {
  const entries = [...observationsByCell].flatMap(([name, { observations }]) =>
    observations.map((observation) => [name, observation] as const),
  );
  return [...Map.groupBy(entries, ([, { contributorId }]) => contributorId)].flatMap(([contributorId, cells]) =>
    contributorId === undefined ? [] : [{ setup, contributorId, cells: new Map(cells) }],
  );
}
