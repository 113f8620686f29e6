import type { Command } from "commander";
import type { ActionRunner, CommonOptions } from "#cli/support/command.js";
import { addCorpusOption, addPrivateOption, createBaseCommand } from "#cli/support/command.js";
import { requireMergedCatalog } from "#cli/support/directories.js";
import type { GroupScores, MedianErrors, ScoreReport } from "#predict/analysis/score.js";
import { scorePredictions } from "#predict/analysis/score.js";
import { requireBytes } from "#schema/documents.js";
import { MAX_IMPORT_BYTES } from "#schema/limits.js";
import { formatNumber, formatPercent, formatTextTable } from "#util/format.js";
import { decodeText } from "#util/text.js";
import { loadLazyDataset } from "./load-dataset.js";

export function createScoreCommand(runAction: ActionRunner): Command {
  return addCorpusOption(
    addPrivateOption(createBaseCommand("score", "score a predictor on the published cells, beside our prior")),
  )
    .argument("<file>", "cells.csv, with predicted_ttft_ms and predicted_tpot_ms added")
    .action((file: string, options: CommonOptions) =>
      runAction(async (terminal) => {
        const catalog =
          options.corpus === undefined
            ? requireMergedCatalog(options)
            : (await loadLazyDataset(options, terminal)).catalog;
        const result = scorePredictions(decodeText(requireBytes(file, MAX_IMPORT_BYTES)), file, catalog);
        return { json: { ok: true, ...result }, lines: formatScore(result) };
      }),
    );
}

function formatScore(result: ScoreReport): string[] {
  const formatErrors = ({ ttft_error, tpot_error }: MedianErrors): string =>
    [ttft_error, tpot_error].map((error) => (error === null ? "-" : formatPercent(error))).join(" / ");
  const formatRow = (name: string, scores: GroupScores): string[] => [
    name,
    `${scores.cells} of ${scores.total}`,
    formatErrors(scores),
    formatErrors(scores.by_setup),
    formatErrors(scores.prior),
  ];
  return [
    `${formatPercent(result.answered)} of the file's ${result.total} cells have a prediction. Median errors, as TTFT / TPOT:`,
    ...formatTextTable([
      ["", "Cells", "By cell", "By setup", "Our prior"],
      formatRow("all", result),
      ...result.groups.map((group) => formatRow(`${group.by} ${group.name}`, group)),
    ]),
    "",
    "The largest errors:",
    ...formatTextTable([
      ["Line", "Setup", "Cell", "Timing", "Measured ms", "Predicted ms"],
      ...result.worst.map((cell) => [
        cell.line,
        cell.setup,
        cell.label,
        cell.metric.toUpperCase(),
        formatNumber(cell.measured_ms),
        formatNumber(cell.predicted_ms),
      ]),
    ]),
    "",
    `Our prior is scored on the timings that you predicted, except where the amount of offload or the acceptance length is unknown. It has an advantage on the sources that it was fitted to: ${result.prior_sources.join(", ")}.`,
  ];
}
