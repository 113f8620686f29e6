// Reads aiconfigurator's whole table, including the rows outside its pin, as sweeps to fit and evaluate the models on.

import { readFileSync } from "node:fs";
import { parse } from "csv-parse/sync";
import { uniqBy } from "es-toolkit";
import type { Catalog } from "#catalog/types.js";
import { normalizeServerName } from "#dataset/normalize-names.js";
import { computeCells } from "#dataset/serving/cells.js";
import { getSetupFields } from "#dataset/serving/setup.js";
import type { Cell, Setup } from "#dataset/serving/types.js";
import type { Deployment } from "#perf-model/deployment.js";
import { resolveDeployment } from "#perf-model/deployment.js";
import { computeMinDeviceCount } from "#perf-model/memory.js";
import type { ServingRecord } from "#schema/generated-types.js";

export interface AiconfiguratorSweep {
  setup: Omit<Setup, "id">;
  deployment: Deployment;
  cells: Cell<number>[];
  records: ServingRecord[];
  source: "aiconfigurator" | "InferenceX";
}

type CsvRow = Record<string, string>;

const SILICON_BY_SYSTEM: Record<string, string> = {
  h100_sxm: "h100-sxm",
  h200_sxm: "h200-sxm",
  b200_sxm: "b200",
  b300_sxm: "b300",
};
const SETUP_COLUMNS = [
  "system",
  "model_path",
  "backend",
  "backend_version",
  "precision",
  "tp_size",
  "moe_ep_size",
  "attention_dp_size",
];

/** This model's sweep has prefix cache hits. data/sources/aiconfigurator.json excludes it too, and gives the reason. */
const EXCLUDED_MODEL_PATH = "nvidia/Llama-3.1-8B-Instruct-FP8";

/** True if aiconfigurator's authors measured the row. The other rows appear to be from InferenceX. */
const isAiconfiguratorRow = (row: CsvRow): boolean => row.silicon_data_source!.includes("aic-auto");

const countRanks = (row: CsvRow): number => Number(row.attention_dp_size) || 1;
/** `batch_size` is that of one data-parallel rank. */
const getConcurrency = (row: CsvRow): number => Number(row.batch_size) * countRanks(row);

/**
 * Returns the rows of `silicon_sample.csv` in which one worker did both prefill and decode, deduplicated, as closed
 * loops.
 */
export function readAiconfiguratorSweeps(
  path: string,
  catalog: Catalog,
  includesExpertSplit = false,
): AiconfiguratorSweep[] {
  const allRows = parse(readFileSync(path), { columns: true }) as CsvRow[];
  const rows = uniqBy(
    allRows.filter(
      (row) =>
        row.mode === "agg" &&
        row.model_path !== EXCLUDED_MODEL_PATH &&
        Number(/silicon_concurrency=(\d+)/.exec(row.silicon_data_source!)?.[1]) === getConcurrency(row) &&
        (countRanks(row) === 1
          ? Number(row.tp_size) <= 8
          : includesExpertSplit && row.tp_size === "1" && countRanks(row) === Number(row.moe_ep_size)),
    ),
    // The table repeats some rows with fewer digits.
    (row) => [row.silicon_ttft_ms, row.silicon_tpot_ms].map((timing) => Number(timing).toPrecision(5)).join(),
  );
  return [
    ...Map.groupBy(rows, (row) =>
      [isAiconfiguratorRow(row), ...SETUP_COLUMNS.map((column) => row[column])].join(),
    ).values(),
  ].flatMap((group) => {
    const firstRow = group[0]!;
    const modelName = firstRow.model_path!.split("/")[1]!.replace(/-FP8$/, "").toLowerCase();
    const model = [...catalog.models.values()].find(({ hf_ids }) =>
      hf_ids?.some((id) => id.split("/")[1]!.toLowerCase() === modelName),
    );
    const records = group.map(
      (row): ServingRecord => ({
        source: "measured",
        silicon: SILICON_BY_SYSTEM[firstRow.system!] ?? "unknown",
        model_name: model?.key ?? "unknown",
        batch: getConcurrency(row),
        avg_prompt_tokens: Number(row.isl),
        avg_output_tokens: Number(row.osl),
        measured_ttft_ms: Number(row.silicon_ttft_ms),
        measured_tpot_ms: Number(row.silicon_tpot_ms),
      }),
    );
    const setup = getSetupFields({
      records,
      conditions: {
        server: {
          name: normalizeServerName(firstRow.backend!),
          version: firstRow.backend_version || "unknown",
          ...(countRanks(firstRow) > 1 && { args: ["--attn-dp-size", firstRow.attention_dp_size!] }),
        },
        // Rows without a precision name a checkpoint that is not quantised.
        weights: firstRow.precision || "bf16",
        devices: Number(firstRow.tp_size) * countRanks(firstRow),
        harness: { load: "closed_loop", ttft: "unknown" },
      },
    });
    const deployment = resolveDeployment(setup, catalog);
    if (!deployment || computeMinDeviceCount(deployment) > setup.devices) return [];
    return [
      {
        setup,
        deployment,
        records,
        cells: computeCells([records]),
        source: isAiconfiguratorRow(firstRow) ? "aiconfigurator" : "InferenceX",
      },
    ];
  });
}
