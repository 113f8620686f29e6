import { difference, memoize, uniq } from "es-toolkit";
import type { RunComparison } from "#aggregate/agreement.js";
import type { Dissent } from "#aggregate/pooling.js";
import { toResolvedRun } from "#aggregate/resolved-run.js";
import { type Calibration, type SetupSummary, summariseSetups } from "#aggregate/summary.js";
import type { EfficiencyFit } from "#calibration/efficiency.js";
import { fitEfficiency } from "#calibration/efficiency.js";
import type { Catalog } from "#catalog/types.js";
import { getCellName } from "#dataset/serving/cells.js";
import { describeSetupVariants, formatCellLabel, formatOptionalMs, formatSetupLabel } from "#dataset/serving/labels.js";
import { getRunSetup } from "#dataset/serving/setup.js";
import { getComparisonKey } from "#dataset/serving/setup-keys.js";
import type { CheckedServingRun, PartialLatency } from "#dataset/serving/types.js";
import type { ReportSection } from "#dataset/table.js";
import { resolveDeployment } from "#perf-model/deployment.js";
import type { FindingInput } from "#schema/findings.js";
import { formatNumber, formatPercent, plural } from "#util/format.js";
import { findMovedAnswers } from "./moved-answers.js";
import type { MovedValue } from "./moved-values.js";
import { findMovedValues } from "./moved-values.js";

export interface ServingImpact {
  setups: { setup: string; label: string; new_cells: number; before: Calibration | null; after: Calibration | null }[];
  /** Silicon and model pairs that had only a prior. */
  priors_replaced: { silicon: string; model: string }[];
  /** The comparisons that involve a new run. */
  comparisons: RunComparison[];
  /** New runs with cells that others contradict. */
  dissenting: { run: string; setup: string; standing: Dissent["standing"]; cells: number; example: Dissent }[];
  /** Changes to other contributors' values. `run` is the id of the first new run of that setup. */
  moves: (MovedValue & { run: string })[];
  /** Setups whose efficiencies change because a catalog entry changes. */
  recalibrated: { setup: string; label: string; before: EfficiencyFit; after: EfficiencyFit }[];
}

const EFFICIENCY_KEYS = ["floor_ms", "mfu", "bw_eff"] as const;

/** `evidenced`: a merged run with a new evidence file. `recatalogued`: a run whose silicon or model entry changes. */
export type ImpactRole = "unchanged" | "added" | "retracted" | "evidenced" | "recatalogued";

export const getChipModelKey = (catalog: Catalog, silicon: string, model: string): string =>
  `${catalog.silicon.get(silicon)?.chip ?? silicon} ${model}`;

/** `unchanged` needs only the stored runs that share a chip and model with an added, retracted or evidenced run. */
export function assessServingImpact(
  { unchanged: relatedRuns, added, retracted, evidenced, recatalogued }: Record<ImpactRole, CheckedServingRun[]>,
  catalog: Catalog,
  proposedCatalog: Catalog,
): ServingImpact {
  const submitted = [...added, ...evidenced];
  const comparisonKeys = new Set([...submitted, ...retracted].map((run) => getComparisonKey(getRunSetup(run))));
  const evidencedIds = new Set(evidenced.map(({ id }) => id));
  const unchanged = relatedRuns.filter(
    (run) => comparisonKeys.has(getComparisonKey(getRunSetup(run))) && !evidencedIds.has(run.id),
  );
  const retainedRuns = [...unchanged, ...evidenced.map((run) => ({ ...run, requests: undefined }))];
  const measuredSiliconModels = new Set(
    [...relatedRuns, ...retracted].map(({ records: [first] }) => `${first!.silicon} ${first!.model_name}`),
  );
  const affectedSetups = new Map([...submitted, ...retracted].map(getRunSetup).map((setup) => [setup.id, setup]));
  const summariseAffectedSetups = (runs: CheckedServingRun[]): Map<string, SetupSummary> =>
    new Map(
      summariseSetups(runs, catalog, (id) => affectedSetups.has(id)).map((summary) => [summary.setup.id, summary]),
    );
  const before = summariseAffectedSetups([...retainedRuns, ...retracted]);
  const after = summariseAffectedSetups([...unchanged, ...submitted]);
  // Retractions are approved separately, so moves are measured from the state after them.
  const afterRetractions = retracted.length > 0 ? summariseAffectedSetups(retainedRuns) : before;
  const getRunKey = ({ records: [first] }: CheckedServingRun): string =>
    getChipModelKey(catalog, first!.silicon, first!.model_name);
  const summariseChipModel = memoize((key: string): [SetupSummary[], SetupSummary[]] | undefined => {
    const storedRuns = relatedRuns.filter((run) => getRunKey(run) === key && !evidencedIds.has(run.id));
    if (storedRuns.length === 0) return undefined;
    const summarise = (runs: CheckedServingRun[]): SetupSummary[] =>
      summariseSetups([...storedRuns, ...runs.filter((run) => getRunKey(run) === key)], catalog);
    return [summarise(evidenced), summarise(submitted)];
  });
  const addedIds = new Set(added.map(({ id }) => id));
  const newlyMeasuredSetups = added
    .map(getRunSetup)
    .filter(({ silicon, model }) => !measuredSiliconModels.has(`${silicon} ${model}`));
  const variants = describeSetupVariants([...relatedRuns, ...submitted, ...retracted].map(getRunSetup));
  return {
    setups: [...affectedSetups].map(([id, setup]) => ({
      setup: id,
      label: formatSetupLabel(setup, variants.get(id)),
      new_cells: difference(listCellNames(after.get(id)), listCellNames(before.get(id))).length,
      before: before.get(id)?.calibration ?? null,
      after: after.get(id)?.calibration ?? null,
    })),
    priors_replaced: [
      ...new Map(newlyMeasuredSetups.map(({ silicon, model }) => [`${silicon} ${model}`, { silicon, model }])).values(),
    ],
    comparisons: uniq([...after.values()].flatMap(({ comparisons }) => comparisons)).filter(
      ({ run_a, run_b }) => addedIds.has(run_a) || addedIds.has(run_b),
    ),
    dissenting: [...after].flatMap(([setup, { dissent }]) =>
      [...Map.groupBy(dissent, ({ run }) => run)]
        .filter(([run]) => addedIds.has(run))
        .map(([run, cells]) => ({ run, setup, standing: cells[0]!.standing, cells: cells.length, example: cells[0]! })),
    ),
    moves: [...Map.groupBy(submitted.map(toResolvedRun), ({ setup }) => setup.id)].flatMap(([id, runs]) => {
      const contributorIds = uniq(runs.map(({ contributorId }) => contributorId));
      const isSubmitter = (contributorId: string | undefined): boolean =>
        contributorId !== undefined && contributorIds.length === 1 && contributorId === contributorIds[0];
      const moves = afterRetractions.has(id)
        ? findMovedValues(afterRetractions.get(id)!, after.get(id)!, isSubmitter)
        : [];
      // A moved cell already needs approval, and explains the answers that move with it.
      const summaries = moves.length === 0 && summariseChipModel(getRunKey(runs[0]!.run));
      if (summaries) moves.push(...findMovedAnswers(summaries, id, catalog, isSubmitter));
      return moves.map((move) => ({ ...move, run: runs[0]!.run.id }));
    }),
    recalibrated: summariseSetups(recatalogued, catalog).flatMap((summary) => {
      const { setup, calibration } = summary;
      const [before, after] = [catalog, proposedCatalog].map((version) =>
        fitEfficiency(summary.validMeasurements, setup, resolveDeployment(setup, version)),
      ) as [EfficiencyFit, EfficiencyFit];
      return EFFICIENCY_KEYS.every((key) => before[key] === after[key])
        ? []
        : [{ setup: setup.id, label: calibration.label, before, after }];
    }),
  };
}

const listCellNames = (summary: SetupSummary | undefined): string[] => uniq(summary?.cells.map(getCellName) ?? []);

/** Yields a warning or, where a maintainer must approve, an error. `getFile` maps a run's id to its file. */
export function* findImpactProblems(
  { moves, dissenting }: ServingImpact,
  getFile: (runId: string) => string,
): Generator<FindingInput> {
  const advice = "Check its labels, and that nothing else ran on the machine.";
  for (const [run, runMoves] of Map.groupBy(moves, (move) => move.run)) {
    const { setup, place: location, effect, before, after } = runMoves[0]!;
    yield {
      file: getFile(run),
      severity: "error",
      message: `The run changes ${plural(runMoves.length, "number")} that others gave for setup ${setup}. It ${effect} ${location}: ${before} ${before === after ? "is left out of the fit" : `becomes ${after}`}. ${advice}`,
    };
  }
  const movedSetupIds = new Set(moves.map(({ setup }) => setup));
  for (const { run, setup, standing, cells, example } of dissenting.filter(({ setup }) => !movedSetupIds.has(setup))) {
    const formatTimings = ({ ttft_ms, tpot_ms }: PartialLatency): string =>
      `TTFT ${formatOptionalMs(ttft_ms)} ms and TPOT ${formatOptionalMs(tpot_ms)} ms`;
    const consensusText = example.consensus ? `, against ${formatTimings(example.consensus)}` : "";
    const outcome = standing === "outlier" ? "an outlier, outside the tables" : "one side of a dispute";
    yield {
      file: getFile(run),
      severity: "warning",
      message: `The run disagrees with setup ${setup} in ${plural(cells, "cell")}: at ${formatCellLabel(example.cell)} it has ${formatTimings(example.cell)}${consensusText}. That will be published as ${outcome}. ${advice}`,
    };
  }
}

function formatTransition(...values: (number | string | null | undefined)[]): string {
  return values.map((value) => (typeof value === "number" ? formatNumber(value) : (value ?? "none"))).join(" → ");
}

export function formatServingImpact({
  setups,
  moves,
  priors_replaced,
  comparisons,
  recalibrated,
}: ServingImpact): ReportSection[] {
  const keys = [...EFFICIENCY_KEYS, "status"] as const;
  return [
    {
      title: "Other people's numbers that move",
      header: ["Setup", "What", "The change", "Before", "After", "Whose"],
      rows: moves.map(({ setup, place, effect, before, after, contributors }) => [
        setup,
        place,
        `${effect} it`,
        before,
        after,
        contributors.join(", "),
      ]),
    },
    {
      title: "Priors replaced by measurements",
      header: ["Silicon", "Model"],
      rows: priors_replaced.map(({ silicon, model }) => [silicon, model]),
    },
    {
      title: "Calibration, before → after",
      header: ["Setup", "Description", "New cells", ...keys],
      rows: setups.map(({ setup, label, new_cells, before, after }) => [
        before ? setup : `${setup} (new setup)`,
        label,
        String(new_cells),
        ...keys.map((key) => formatTransition(before?.[key], after?.[key])),
      ]),
    },
    {
      title: "What the catalog change does to the tables",
      header: ["Setup", "Description", ...EFFICIENCY_KEYS],
      rows: recalibrated.map(({ setup, label, before, after }) => [
        setup,
        label,
        ...EFFICIENCY_KEYS.map((key) => formatTransition(before[key], after[key])),
      ]),
    },
    {
      title: "Agreement with earlier runs",
      header: ["Runs", "Setup", "Cells", "TTFT gap", "TPOT gap", "Verdict"],
      rows: comparisons.map((pair) => [
        `${pair.run_a}, ${pair.run_b}`,
        pair.setup_a === pair.setup_b ? "same" : "differs",
        String(pair.cells),
        formatPercent(pair.ttft_gap),
        formatPercent(pair.tpot_gap),
        `${pair.agrees ? "agree" : "DISAGREE"}${pair.substantial ? "" : " (too few cells to count)"}`,
      ]),
    },
  ];
}
