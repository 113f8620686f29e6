import { least } from "d3-array";
import { mean, uniq } from "es-toolkit";
import type { CellMetricKey } from "#aggregate/consensus.js";
import { AGREEMENT_TOLERANCE, CELL_METRIC_KEYS, getCellMetric } from "#aggregate/consensus.js";
import type { ResolvedRun } from "#aggregate/resolved-run.js";
import type { SetupSummary } from "#aggregate/summary.js";
import { getFittedTimings } from "#calibration/latency-model.js";
import { computeLatencyGap, getCellName } from "#dataset/serving/cells.js";
import { formatCellLabel } from "#dataset/serving/labels.js";
import type { Cell } from "#dataset/serving/types.js";
import { formatNumber, formatPercent } from "#util/format.js";
import { computeRelativeGap } from "#util/statistics.js";

/** A published value that new runs change. It is printed as JSON. */
export interface MovedValue {
  setup: string;
  /** The label of a cell or an answer, or the name of a calibration value. */
  place: string;
  /**
   * - moves: the value changes by more than the agreement tolerance.
   * - hides: a calibration value becomes null, or no row matches this side of a disputed cell any more.
   * - disputes: the cell or the setup becomes disputed.
   * - outvotes: another contributor's run no longer counts towards the cell.
   * - contradicts: the cell is newly marked `off-curve`, and so is excluded from the fit.
   */
  effect: "moves" | "hides" | "disputes" | "outvotes" | "contradicts";
  before: string;
  after: string;
  /** The other contributors whose runs produced the old value. */
  contributors: string[];
}

const MIN_FLOOR_CHANGE_MS = 2;
/** A percentile that only the submitted run has may be up to this multiple of the cell's existing TTFT or TPOT. */
const MAX_NEW_PERCENTILE_RATIO = 2;
/** A legitimate repetition can outvote a run at the edge of the tolerance, but changes the cell by less than this fraction. */
const MIN_OUTVOTE_CHANGE = 0.05;
export const ANONYMOUS_LABEL = "(nobody named)";

/**
 * Compares one setup before and after new runs, and returns the changes to other contributors' values. Calibration changes
 * are reported only if no cell changes. `isSubmitter` identifies the contributor of the new runs.
 */
export function findMovedValues(
  before: SetupSummary,
  after: SetupSummary,
  isSubmitter: (contributorId: string | undefined) => boolean,
): MovedValue[] {
  const listOtherContributors = (cell: Cell): string[] =>
    uniq(
      before.runsByCell
        .get(cell)!
        .flatMap(({ contributorId }) => (isSubmitter(contributorId) ? [] : [contributorId ?? ANONYMOUS_LABEL])),
    );
  const otherCells = before.cells.filter((cell) => listOtherContributors(cell).length > 0);
  const setup = before.setup.id;
  // A disputed cell has one row per side.
  const newRowsByCell = Map.groupBy(after.cells, getCellName);
  const classifyEffect = (cell: Cell, newRows: Cell[], hasMovedMetric: boolean): MovedValue["effect"] | undefined => {
    if (cell.side) return hasMovedMetric ? "hides" : undefined;
    if (newRows.length > 1) return "disputes";
    if (hasMovedMetric) return "moves";
    const newRow = newRows[0]!;
    const isOutvoted = (oldRun: ResolvedRun): boolean =>
      !isSubmitter(oldRun.contributorId) && !after.runsByCell.get(newRow)!.some(({ run }) => run.id === oldRun.run.id);
    if (before.runsByCell.get(cell)!.some(isOutvoted) && computeLatencyGap(cell, newRow) > MIN_OUTVOTE_CHANGE)
      return "outvotes";
    return isOffCurve(newRow) && !isOffCurve(cell) ? "contradicts" : undefined;
  };
  const moves = otherCells.flatMap((cell): MovedValue[] => {
    const newRows = newRowsByCell.get(getCellName(cell)) ?? [];
    const listMovedMetrics = (row: Cell): CellMetricKey[] =>
      CELL_METRIC_KEYS.filter((name) => hasMoved(cell, row, name));
    const movedMetrics = least(newRows.map(listMovedMetrics), (names) => names.length) ?? [];
    const effect = classifyEffect(cell, newRows, movedMetrics.length > 0);
    if (!effect) return [];
    const printedMetrics = uniq(["ttft_ms", "tpot_ms", ...movedMetrics] as CellMetricKey[]);
    const formatRow = (row: Cell): string =>
      printedMetrics.map((name) => `${name} ${formatOptionalValue(getCellMetric(row, name))}`).join(", ");
    return [
      {
        setup,
        place: formatCellLabel(cell),
        effect,
        before: formatRow(cell),
        after: newRows.slice(0, 3).map(formatRow).join(" against "),
        contributors: listOtherContributors(cell),
      },
    ];
  });
  if (otherCells.length === 0 || moves.length > 0) return moves;

  const contributors = uniq(otherCells.flatMap(listOtherContributors));
  const oldCalibration = before.calibration;
  const newCalibration = after.calibration;
  const createCalibrationMove = (
    name: string,
    effect: MovedValue["effect"],
    oldText: string,
    newText: string,
  ): MovedValue => ({
    setup,
    place: name,
    effect,
    before: oldText,
    after: newText,
    contributors,
  });
  if (newCalibration.status === "disputed" && oldCalibration.status !== "disputed")
    return [createCalibrationMove("status", "disputes", oldCalibration.status, newCalibration.status)];
  // Without new cells, the fit changes only as much as the existing cells do, and those were checked above.
  if (newCalibration.cells === oldCalibration.cells) return [];
  for (const key of ["floor_ms", "mfu", "bw_eff"] as const) {
    const oldValue = oldCalibration[key];
    const newValue = newCalibration[key];
    if (oldValue === null) continue;
    if (key === "floor_ms" && Math.abs((newValue ?? 0) - oldValue) <= MIN_FLOOR_CHANGE_MS) continue;
    if (newValue === null || computeRelativeGap(oldValue, newValue) > AGREEMENT_TOLERANCE) {
      const effect = newValue === null ? "hides" : "moves";
      moves.push(createCalibrationMove(key, effect, formatOptionalValue(oldValue), formatOptionalValue(newValue)));
    }
  }
  const [oldFitError, newFitError] = [oldCalibration, newCalibration].map(
    ({ latency_model: model }) =>
      model && mean(otherCells.map((cell) => computeLatencyGap(cell, getFittedTimings(model, cell)))),
  );
  if (oldFitError && newFitError && newFitError > oldFitError + AGREEMENT_TOLERANCE)
    moves.push(
      createCalibrationMove(
        "the fit's error on their cells",
        "moves",
        formatPercent(oldFitError),
        formatPercent(newFitError),
      ),
    );
  return moves;
}

const isOffCurve = ({ cautions }: Cell): boolean => cautions?.includes("off-curve") ?? false;

/** True if metric `name` disappears, changes by more than the tolerance, or is new and far above the existing timing. */
function hasMoved(before: Cell, after: Cell, name: CellMetricKey): boolean {
  const oldValue = getCellMetric(before, name);
  const newValue = getCellMetric(after, name);
  if (oldValue !== undefined)
    return newValue === undefined || computeRelativeGap(oldValue, newValue) > AGREEMENT_TOLERANCE;
  const baselineMs = before[name.startsWith("ttft") ? "ttft_ms" : "tpot_ms"] ?? Number.POSITIVE_INFINITY;
  return (newValue ?? 0) > MAX_NEW_PERCENTILE_RATIO * baselineMs;
}

const formatOptionalValue = (value: number | null | undefined): string => (value ? formatNumber(value) : "none");
