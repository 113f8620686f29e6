import type { Calibration } from "#aggregate/summary.js";
import { fromCatalogDocument } from "#catalog/document.js";
import type { Cell, PartialLatency, Setup } from "#dataset/serving/types.js";
import type { PredictionDataset } from "#predict/dataset.js";
import type { ServingRecord } from "#schema/generated-types.js";
import { type JsonObject, omit } from "#util/fields.js";
import { decodeText } from "#util/text.js";

/** A line of `corpus.jsonl`. A key that the record lacks is null. */
export type CorpusRecord = {
  [Key in keyof ServingRecord]-?: undefined extends ServingRecord[Key]
    ? NonNullable<ServingRecord[Key]> | null
    : ServingRecord[Key];
} & Omit<Setup, "id" | "server_args"> &
  PartialLatency & {
    pin: string | null;
    cautions: string;
    prompt: number;
    output: number;
    tag: "MEASURED";
    run: string;
    setup: string;
  };

export interface BuiltCorpus extends PredictionDataset {
  setups: readonly { calibration: Calibration; cells: readonly Cell[] }[];
  /** Fetches `corpus.jsonl`, verifies its checksum, and returns every serving record. */
  records(): Promise<CorpusRecord[]>;
  /** Fetches any file of the build and verifies its checksum. */
  file(path: string): Promise<Uint8Array>;
}

/** The keys that `cells.json` adds for its readers. Without them, a build gives the same answers as its runs. */
const PUBLISHED_CELL_KEYS = [
  "decode_depth",
  "tokens_per_second",
  "user_tokens_per_second",
  "captured_at",
  "origin",
  "checkpoint",
];

const LF = 0x0a;

/** Loads a build's catalog, calibrations and cells through `readFile`. */
export async function readBuiltCorpus(readFile: (path: string) => Promise<Uint8Array>): Promise<BuiltCorpus> {
  const [catalog, calibration, cells] = await Promise.all(
    ["catalog.json", "calibration.json", "cells.json"].map(async (path) =>
      JSON.parse(decodeText(await readFile(path))),
    ),
  );
  return {
    catalog: fromCatalogDocument(catalog),
    setups: (calibration.setups as Calibration[]).map((entry) => ({
      calibration: entry,
      cells: cells.setups[entry.setup].map((cell: JsonObject) => omit(cell, PUBLISHED_CELL_KEYS)) as Cell[],
    })),
    file: readFile,
    async records() {
      // Decode line by line, since a large corpus exceeds V8's maximum string length.
      const bytes = await readFile("corpus.jsonl");
      const records: CorpusRecord[] = [];
      for (let start = 0, end = bytes.indexOf(LF); end >= 0; start = end + 1, end = bytes.indexOf(LF, start))
        records.push(JSON.parse(decodeText(bytes.subarray(start, end))));
      return records;
    },
  };
}
