import { compact, uniq } from "es-toolkit";
import { coversTimings, sortCells } from "#dataset/serving/cells.js";
import type { Cell, CellStatus, Measurements } from "#dataset/serving/types.js";
import type { Observation } from "./consensus.js";
import { hasAgreeingPair, mergeByContributor, resolveConsensus } from "./consensus.js";
import { findOffCurveCells } from "./off-curve.js";
import type { ResolvedRun } from "./resolved-run.js";

/**
 * A group of runs that are on the same side in each disputed cell of a setup, with all cells that they contribute to.
 */
export interface DisputeSide {
  contributors: string[];
  run_ids: string[];
  cells: Cell[];
}

/** One run's measurement of a cell that other runs contradict: a row of `dissent.csv`. */
export interface Dissent {
  run: string;
  standing: "outlier" | "other side";
  cell: Cell;
  /** The published cell that outvoted it; null if the cell is disputed. */
  consensus: Cell | null;
}

/** The observations of one setup by cell name: one per run, and the result of merging those by contributor. */
export type ObservationsByCell = Map<
  string,
  ReturnType<typeof mergeByContributor> & { runObservations: Observation[] }
>;

/** The names of each contributor's cells that another contributor has reproduced, by contributor id. */
type ReproducedCellNames = ReadonlyMap<string, ReadonlySet<string>>;

export function groupObservationsByCell(runs: readonly ResolvedRun[]): ObservationsByCell {
  const observations = runs.flatMap((run) =>
    [...run.cells].map(([name, { cell }]) => ({ name, cell, runs: [run], contributorId: run.contributorId })),
  );
  return new Map(
    [...Map.groupBy(observations, ({ name }) => name)].map(([name, runObservations]) => [
      name,
      { runObservations, ...mergeByContributor(runObservations) },
    ]),
  );
}

export interface PooledCells {
  /** The published cells. A disputed cell has one entry per side. */
  cells: Cell[];
  /** The runs that each of `cells` was merged from. */
  runsByCell: Map<Cell, ResolvedRun[]>;
  /** The input of the fits: the cells that are not disputed, off the curve, or measured only by outlier runs. */
  validMeasurements: Measurements;
  dissent: Dissent[];
}

export interface PooledSetup extends PooledCells {
  status: CellStatus;
  sides: DisputeSide[];
  /** The ids of the runs that are outvoted in at least half of the cells that they share with other runs. */
  outliers: string[];
}

/**
 * Pools the runs of one setup. It resolves the consensus of each cell (consensus.ts), and then identifies the outlier
 * runs. A cell that only outlier runs measured gets the caution "outlier". Of the remaining undisputed cells, those
 * that are far from the largest sweep's fit get the caution "off-curve" (off-curve.ts).
 */
export function poolObservations(
  observationsByCell: ObservationsByCell,
  context: Parameters<typeof findOffCurveCells>[2],
  reproducedNames: ReproducedCellNames = new Map(),
): PooledSetup {
  const runsByCell = new Map<Cell, ResolvedRun[]>();
  const namesByCell = new Map<Cell, string>();
  const dissent: Dissent[] = [];
  /**
   * For each run that shares a cell: the number of shared cells in which it is outvoted, minus the number of others.
   */
  const netOutvotedCounts = new Map<ResolvedRun, number>();
  const addToOutvotedCount = (runs: ResolvedRun[], increment: number): void => {
    for (const run of runs) netOutvotedCounts.set(run, (netOutvotedCounts.get(run) ?? 0) + increment);
  };
  for (const [name, { runObservations, observations, outvoted: outvotedBySameContributor }] of observationsByCell) {
    const { sides, outvoted } = resolveConsensus(observations, (contributorId) =>
      reproducedNames.has(contributorId ?? ""),
    );
    const recordDissent = (runs: ResolvedRun[], standing: Dissent["standing"], consensus: Cell | null): void => {
      for (const { run, cells } of runs)
        dissent.push({ run: run.id, standing, cell: cells.get(name)!.cell, consensus });
    };
    const isDisputed = sides.length > 1;
    for (const [sideIndex, { cell, runs }] of sides.entries()) {
      const status = isDisputed ? "disputed" : getCellStatus(name, cell, runs, reproducedNames);
      const publishedCell = { ...cell, status, ...(isDisputed && { side: sideIndex + 1 }) } as const;
      runsByCell.set(publishedCell, runs);
      namesByCell.set(publishedCell, name);
      if (runObservations.length > 1) addToOutvotedCount(runs, -1);
      if (isDisputed) recordDissent(runs, "other side", null);
    }
    const outvotedRuns = [...outvotedBySameContributor, ...outvoted].flatMap(({ runs }) => runs);
    recordDissent(outvotedRuns, "outlier", isDisputed ? null : sides[0]!.cell);
    addToOutvotedCount(outvotedRuns, 1);
  }

  const outlierRuns = new Set([...netOutvotedCounts].flatMap(([run, netCount]) => (netCount >= 0 ? [run] : [])));
  const cells = sortCells(runsByCell.keys());
  const listContributorIds = (cell: Cell): (string | undefined)[] =>
    uniq(runsByCell.get(cell)!.map(({ contributorId }) => contributorId));
  if (uniq(cells.flatMap(listContributorIds)).length > 1)
    for (const cell of cells) cell.contributors = compact(listContributorIds(cell)).sort();
  const isOutlierOnly = (cell: Cell): boolean => runsByCell.get(cell)!.every((run) => outlierRuns.has(run));
  for (const cell of cells.filter(isOutlierOnly)) cell.cautions = [...(cell.cautions ?? []), "outlier"].sort();
  const acceptedCells = cells.filter((cell) => !cell.side && !isOutlierOnly(cell));
  const offCurveCells = findOffCurveCells(acceptedCells, listContributorIds, context);
  for (const cell of offCurveCells) cell.cautions = [...(cell.cautions ?? []), "off-curve"].sort();
  const validCells = acceptedCells.filter((cell) => !offCurveCells.has(cell));
  return {
    status: getSetupStatus(cells),
    cells,
    runsByCell,
    validMeasurements: {
      cells: validCells,
      records: validCells.flatMap((cell) =>
        runsByCell.get(cell)!.flatMap((run) => run.cells.get(namesByCell.get(cell)!)!.records),
      ),
    },
    sides: groupRunsBySide(cells, runsByCell),
    dissent,
    outliers: [...outlierRuns].map(({ run }) => run.id).sort(),
  };
}

/** Returns the status of an undisputed cell. Only runs that name a contributor and have all of its timings count. */
function getCellStatus(
  name: string,
  cell: Cell,
  runs: ResolvedRun[],
  reproducedNames: ReproducedCellNames,
): CellStatus {
  const namedRuns = runs.filter(
    (run) => run.contributorId !== undefined && coversTimings(run.cells.get(name)!.cell, cell),
  );
  if (namedRuns.some(({ contributorId }) => reproducedNames.get(contributorId!)?.has(name))) return "reproduced";
  const observations = namedRuns.map((run) => ({
    cell: run.cells.get(name)!.cell,
    runs: [run],
    contributorId: run.contributorId,
  }));
  if (hasAgreeingPair(observations)) return "repeated";
  return namedRuns.length > 1 ? "unconfirmed" : "single run";
}

function getSetupStatus(cells: readonly Cell[]): CellStatus {
  const countCells = (status: CellStatus): number => cells.filter((cell) => cell.status === status).length;
  if (countCells("disputed") > 0) return "disputed";
  if (countCells("reproduced") > 0) return "reproduced";
  if (countCells("repeated") * 2 >= Math.max(1, cells.length)) return "repeated";
  return countCells("single run") < cells.length ? "unconfirmed" : "single run";
}

/** Groups the runs that contribute to the same set of disputed rows. Returns an empty array if no cell is disputed. */
function groupRunsBySide(cells: readonly Cell[], runsByCell: Map<Cell, ResolvedRun[]>): DisputeSide[] {
  if (!cells.some(({ side }) => side)) return [];
  const entries = cells.flatMap((cell, cellIndex) =>
    runsByCell.get(cell)!.map(({ run }) => ({ run, cell, cellIndex })),
  );
  const entriesPerDisputingRun = [...Map.groupBy(entries, ({ run }) => run).values()].filter((runEntries) =>
    runEntries.some(({ cell }) => cell.side),
  );
  const groups = Map.groupBy(entriesPerDisputingRun, (runEntries) =>
    runEntries.flatMap(({ cell, cellIndex }) => (cell.side ? [cellIndex] : [])).join(),
  );
  return [...groups.values()].map((group) => {
    const runs = group.map((runEntries) => runEntries[0]!.run);
    return {
      contributors: uniq(runs.flatMap(({ conditions }) => conditions.contributor ?? [])).sort(),
      run_ids: runs.map(({ id }) => id).sort(),
      cells: sortCells(uniq(group.flat().map(({ cell }) => cell))),
    };
  });
}
