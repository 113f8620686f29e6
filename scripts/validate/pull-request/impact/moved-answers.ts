// Finds the predictions, plans and rankings that rest on other contributors' runs, and that new runs move.

import { uniq } from "es-toolkit";
import type { SetupSummary } from "#aggregate/summary.js";
import { resolveSetupModel, toTraffic } from "#calibration/prior/measured-setup.js";
import type { Catalog } from "#catalog/types.js";
import { hasBothTimings, METRICS } from "#dataset/serving/cells.js";
import { formatCellLabel } from "#dataset/serving/labels.js";
import type { PredictionDataset, SetupSnapshot } from "#predict/dataset.js";
import { listCellContributors } from "#predict/dataset.js";
import { listDeploymentSetups } from "#predict/deployment-setups.js";
import { plan } from "#predict/plan.js";
import { createPredictor } from "#predict/predictor.js";
import { computeSetupSpeeds, createRankingRows, getRankingKey, SPEED_NAMES } from "#predict/rankings.js";
import { sampleEvenly } from "#util/collections.js";
import { formatNumber, plural } from "#util/format.js";
import { computeRelativeGap } from "#util/statistics.js";
import type { MovedValue } from "./moved-values.js";
import { ANONYMOUS_LABEL } from "./moved-values.js";

/** One contributor may move an answer that rests on others' runs by this fraction without approval. */
const MAX_INFLUENCE = 0.25;
const MAX_PROBED_CELLS = { predictions: 24, plans: 6 };
/** A probed plan has this many times the users of its cell, so that rounding to whole replicas matters little. */
const PLAN_REPLICAS = 16;
/** Its targets are this many times the cell's timings. */
const PLAN_TARGET_SLACK = 1.25;

/** An answer before and after the new runs. `setup` is the one that it rested on before. */
interface AnswerChange {
  setup: string | null | undefined;
  label: string;
  before: number | null | undefined;
  after: number | null | undefined;
}

type Versions = [before: PredictionDataset, after: PredictionDataset];

function listPredictionChanges(versions: Versions, { calibration, cells }: SetupSnapshot): AnswerChange[] {
  const model = resolveSetupModel(calibration, cells, versions[1].catalog);
  if (!model) return [];
  const [before, after] = versions.map((dataset) =>
    createPredictor(dataset, model.deployment, model.settings, listDeploymentSetups(dataset, model.deployment)),
  );
  return sampleEvenly(model.cells, MAX_PROBED_CELLS.predictions).flatMap((cell) => {
    const [oldPrediction, newPrediction] = [before!, after!].map((predictor) =>
      predictor.predict(toTraffic(cell, calibration)),
    );
    return METRICS.map((metric) => ({
      setup: oldPrediction!.setup,
      label: `the predicted ${metric.toUpperCase()} in ms at ${formatCellLabel(cell)}`,
      before: oldPrediction![`${metric}_ms`],
      after: newPrediction![`${metric}_ms`],
    }));
  });
}

function listPlanChanges(
  versions: Versions,
  { calibration: { model, silicon, factors }, cells }: SetupSnapshot,
): AnswerChange[] {
  const probedCells = factors ? cells.filter(hasBothTimings).filter(({ rate }) => !rate) : [];
  return sampleEvenly(probedCells, MAX_PROBED_CELLS.plans).map(({ batch, prompt, output, ttft_ms, tpot_ms }) => {
    const users = Math.min(1e6, PLAN_REPLICAS * batch);
    const [ttft, tpot] = [PLAN_TARGET_SLACK * ttft_ms, PLAN_TARGET_SLACK * tpot_ms];
    const [before, after] = versions.map(
      (dataset) => plan(dataset, { model, silicon, users, prompt, output, ttft, tpot }).plans[0],
    );
    return {
      setup: before?.setup,
      label: `the devices planned for ${plural(users, "user")}, prompt ${Math.round(prompt)}, output ${Math.round(output)}, TTFT ${formatNumber(ttft)} ms and TPOT ${formatNumber(tpot)} ms`,
      before: before && before.devices * before.replicas,
      after: after && after.devices * after.replicas,
    };
  });
}

function listRankingChanges(versions: Versions, { calibration }: SetupSnapshot): AnswerChange[] {
  const [before, after] = versions.map((dataset) => {
    const group = dataset.setups.filter((setup) => getRankingKey(setup.calibration) === getRankingKey(calibration));
    return createRankingRows(group.map((setup) => ({ ...setup, speeds: computeSetupSpeeds(dataset, setup) })))[0]
      ?.speeds;
  });
  // The highest throughput rises whenever someone measures a larger batch.
  return SPEED_NAMES.filter((name) => name !== "throughput").map((name) => ({
    setup: before?.[name]?.setup,
    label: `the ${name} speed in its ranking, in tokens/s`,
    before: before?.[name]?.value,
    after: after?.[name]?.value,
  }));
}

/**
 * Compares answers at the cells of the setup `changedSetupId`. `before` and `after` hold every setup of its chip
 * and model. `isSubmitter` identifies the contributor of the new runs.
 */
export function findMovedAnswers(
  [before, after]: [readonly SetupSummary[], readonly SetupSummary[]],
  changedSetupId: string,
  catalog: Catalog,
  isSubmitter: (contributorId: string | undefined) => boolean,
): MovedValue[] {
  const versions: Versions = [
    { catalog, setups: before },
    { catalog, setups: after },
  ];
  const changedSetup = after.find(({ setup }) => setup.id === changedSetupId)!;
  // The new cells also correct the other cards of the chip.
  const probes = uniq([changedSetup, ...before].map(({ setup }) => setup.silicon)).map((silicon) => ({
    cells: changedSetup.cells,
    calibration: { ...changedSetup.calibration, silicon },
  }));
  const changes = probes.flatMap((probe) =>
    [listPredictionChanges, listPlanChanges, listRankingChanges].flatMap((listChanges) => listChanges(versions, probe)),
  );
  return changes.flatMap(({ setup, label, before: oldValue, after: newValue }) => {
    const oldSetup = before.find((summary) => summary.setup.id === setup);
    if (!oldSetup || !oldValue || !newValue || computeRelativeGap(oldValue, newValue) <= MAX_INFLUENCE) return [];
    const contributorIds = uniq(oldSetup.cells.flatMap((cell) => listCellContributors(oldSetup, cell)));
    const contributors =
      contributorIds.length > 0 ? contributorIds.filter((id) => !isSubmitter(id)) : [ANONYMOUS_LABEL];
    if (contributors.length === 0) return [];
    return [
      {
        setup: oldSetup.setup.id,
        place: label,
        effect: "moves",
        before: formatNumber(oldValue),
        after: formatNumber(newValue),
        contributors,
      },
    ];
  });
}
