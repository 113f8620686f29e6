// The predictor's error on cells, setups and sources that it was not given.

import { mean, uniq } from "es-toolkit";
import type { SetupSummary } from "#aggregate/summary.js";
import { fitSetupFactors } from "#calibration/factors.js";
import { toTraffic } from "#calibration/prior/measured-setup.js";
import type { Catalog } from "#catalog/types.js";
import { isSameLength, METRICS } from "#dataset/serving/cells.js";
import type { Cell } from "#dataset/serving/types.js";
import type { HeldOutTiming } from "#predict/analysis/held-out-errors.js";
import {
  compareTimings,
  computeRelativeError,
  MAX_CELLS_PER_SETUP,
  scoreHeldOutSetups,
} from "#predict/analysis/held-out-errors.js";
import { fitSharedCorrections } from "#predict/correction/shared.js";
import { createSetupPredictor } from "#predict/predictor.js";
import { sampleEvenly } from "#util/collections.js";
import { formatPercent, formatTextTable } from "#util/format.js";
import { median } from "#util/statistics.js";

/** Predicts each sampled cell from other cells of its setup, with shared corrections that have not seen its source. */
function scoreHeldOutCells(
  summaries: readonly SetupSummary[],
  catalog: Catalog,
): [test: string, timing: HeldOutTiming][] {
  return [...Map.groupBy(summaries, getSource)].flatMap(([source, group]) => {
    const corrections = fitSharedCorrections(
      summaries.filter((summary) => getSource(summary) !== source),
      catalog,
    );
    return group.flatMap((summary) => {
      const { setup, calibration, validMeasurements } = summary;
      const predictFrom = (cells: Cell[], cell: Cell) =>
        createSetupPredictor(
          { catalog, setups: [], corrections },
          { calibration: { ...calibration, ...fitSetupFactors(setup, cells, catalog) }, cells },
        )!.predict(toTraffic(cell, setup));
      return sampleEvenly(calibration.factors ? validMeasurements.cells : [], MAX_CELLS_PER_SETUP).flatMap((cell) => {
        const otherCells = validMeasurements.cells.filter(
          (other) => other.batch !== cell.batch || !isSameLength(other.prompt, cell.prompt),
        );
        if (otherCells.length === 0) return [];
        const prediction = predictFrom(otherCells, cell);
        const test =
          prediction.tag === "PRIOR"
            ? "A cell far from the others"
            : `A cell ${prediction.extrapolated ? "outside" : "inside"} the range`;
        const oneCellPrediction = predictFrom([otherCells[Math.floor(otherCells.length / 2)]!], cell);
        return [
          ...compareTimings(summary, cell, prediction).map((timing): [string, HeldOutTiming] => [test, timing]),
          ...compareTimings(summary, cell, oneCellPrediction).map((timing): [string, HeldOutTiming] => [
            "All cells but one",
            timing,
          ]),
        ];
      });
    });
  });
}

const getSource = ({ calibration }: SetupSummary): string => calibration.sources[0]!;

/** Each card has equal weight in the second error, since a few cards have most of the setups. */
function formatRow(name: string, timings: readonly HeldOutTiming[]): (string | number)[] {
  return [
    name,
    uniq(timings.map(({ cell }) => cell)).length,
    ...METRICS.flatMap((metric) => {
      const metricTimings = timings.filter((timing) => timing.metric === metric);
      const timingsByCard = [...Map.groupBy(metricTimings, ({ calibration }) => calibration.silicon).values()];
      return [
        median(metricTimings.map(computeRelativeError)),
        median(timingsByCard.map((group) => median(group.map(computeRelativeError)))),
        mean(metricTimings.map(({ isCovered }) => Number(isCovered))),
        Math.expm1(median(metricTimings.map(({ predictedMs, measuredMs }) => Math.log(predictedMs / measuredMs)))),
      ].map((fraction) => formatPercent(Number.isFinite(fraction) ? fraction : null));
    }),
  ];
}

export function reportAccuracy(summaries: readonly SetupSummary[], catalog: Catalog): string[] {
  const dataset = { catalog, setups: summaries };
  const sourceTimings = scoreHeldOutSetups(dataset, getSource);
  const groups: Record<string, (timing: HeldOutTiming) => boolean> = {
    "vLLM closed loops": ({ calibration }) => calibration.server === "vllm" && calibration.load === "closed_loop",
    "vLLM open loops": ({ calibration }) => calibration.server === "vllm" && calibration.load === "open_loop",
    SGLang: ({ calibration }) => calibration.server === "sglang",
    "llama.cpp": ({ calibration }) => calibration.server === "llama.cpp",
  };
  return formatTextTable([
    ["Held out", "Cells", ...METRICS.flatMap((metric) => [metric.toUpperCase(), "By card", "Coverage", "Bias"])],
    ...[...Map.groupBy(scoreHeldOutCells(summaries, catalog), ([test]) => test)].map(([test, group]) =>
      formatRow(
        test,
        group.map(([, timing]) => timing),
      ),
    ),
    formatRow(
      "A model",
      scoreHeldOutSetups(dataset, ({ setup }) => setup.model),
    ),
    formatRow("A source", sourceTimings),
    ...Object.entries(groups).map(([name, isInGroup]) => formatRow(`  ${name}`, sourceTimings.filter(isInGroup))),
  ]);
}
