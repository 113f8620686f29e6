import { mean, uniqBy } from "es-toolkit";
import type { Sheet } from "#parsers/spreadsheet.js";
import { readSheet } from "#parsers/spreadsheet.js";
import type { SimulatedRequest } from "#perf-model/scheduler.js";
import { compact } from "#util/fields.js";
import { formatNumber, plural, quote } from "#util/format.js";
import { extent } from "#util/statistics.js";

export const MAX_WORKLOAD_BYTES = 20e6;
const COLUMNS = ["sent_ms", "prompt_tokens", "output_tokens"] as const;
const FORMAT_HINT = `A workload is a CSV with the columns ${COLUMNS.join(", ")}, optionally session and prefix_tokens, and a row for each request.`;

/** Unix times in seconds have had this many digits since 2001. */
const EPOCH_SECONDS_RANGE = [1e9, 1e10] as const;
/** A log with this many distinct send times, in under 10 s and at over 1,000 a second, is taken to count seconds. */
const MIN_TIMES_FOR_UNIT_CHECK = 100;
const MAX_DURATION_MS = 400 * 86_400_000;

export interface WorkloadFile {
  requests: SimulatedRequest[];
  /** The number of rows with no output tokens, which are taken to be failed requests. */
  skippedCount: number;
}

/** Parses CSV `text` into requests to replay. `fileName` is used only in error messages. */
export const parseWorkload = (text: string, fileName: string): SimulatedRequest[] =>
  parseWorkloadFile(text, fileName).requests;

export function parseWorkloadFile(text: string, fileName: string): WorkloadFile {
  const { rows, throwLineError, readNumbers } = readSheet(
    text,
    fileName,
    (header) => COLUMNS.every((name) => header.includes(name)),
    FORMAT_HINT,
  );
  if (rows.length === 0) throwLineError(1, "No header with those columns, or no row under it, was found.");
  assertTimestampsIntact(rows, throwLineError);
  const readColumn = (column: string, minValue: number, isRequired: boolean): (number | undefined)[] =>
    readNumbers(column).map((value, index) => {
      const { cells, line } = rows[index]!;
      if (value === null) return isRequired ? throwLineError(line, `${column} is empty.`) : undefined;
      // "2.000" parses as 2, but may be 2000 with a thousands separator.
      const isTokenCount =
        Number.isInteger(value) && value >= minValue && value <= 1e9 && !/^\d{1,3}\.000$/.test(cells[column]!);
      if (column === "sent_ms" ? Math.abs(value) < 1e15 : isTokenCount) return value;
      return throwLineError(
        line,
        `${column} is ${quote(cells[column])}. Times are in ms, and tokens are whole numbers from 1 with no thousands separator.`,
      );
    });
  const sendTimesMs = readColumn("sent_ms", 0, true) as number[];
  const promptLengths = readColumn("prompt_tokens", 1, true) as number[];
  const outputLengths = readColumn("output_tokens", 0, false);
  const prefixLengths = readColumn("prefix_tokens", 0, false);
  const isEvidenceFile = "record" in rows[0]!.cells && "last_token_ms" in rows[0]!.cells;
  if (isEvidenceFile) alignRecords(sendTimesMs, readNumbers("last_token_ms"), rows);
  else assertMilliseconds(sendTimesMs, rows[0]!, throwLineError);
  const requests = rows.flatMap(({ cells, line }, index): SimulatedRequest[] => {
    const [prompt_tokens, output_tokens, prefix_tokens] = [
      promptLengths[index]!,
      outputLengths[index],
      prefixLengths[index],
    ];
    if ((prefix_tokens ?? 0) > prompt_tokens)
      throwLineError(
        line,
        `prefix_tokens is ${prefix_tokens}, more than the ${prompt_tokens} of prompt_tokens, which includes it.`,
      );
    if (!output_tokens) return [];
    return [
      {
        sent_ms: sendTimesMs[index]!,
        prompt_tokens,
        output_tokens,
        ...compact({ session: cells.session || undefined, prefix_tokens }),
      },
    ];
  });
  if (requests.length === 0) throwLineError(rows[0]!.line, "No row has any output_tokens.");
  return { requests, skippedCount: rows.length - requests.length };
}

/** Returns a sentence that says what was read from a log. */
export function describeWorkloadFile({ requests, skippedCount }: WorkloadFile): string {
  const [startMs, endMs] = extent(requests.map(({ sent_ms }) => sent_ms));
  const seconds = (endMs - startMs) / 1000;
  const describeLengths = (key: "prompt_tokens" | "output_tokens"): string => {
    const lengths = requests.map((request) => request[key]);
    return `${Math.round(mean(lengths))} tokens (at most ${extent(lengths)[1]})`;
  };
  const sessionCount = new Set(requests.flatMap(({ session }) => session ?? [])).size;
  return (
    `Read ${plural(requests.length, "request")}${sessionCount > 0 ? ` in ${plural(sessionCount, "session")}` : ""} over ${seconds < 600 ? `${formatNumber(seconds)} s` : `${formatNumber(seconds / 60)} min`}, ` +
    `with mean prompts of ${describeLengths("prompt_tokens")} and mean outputs of ${describeLengths("output_tokens")}.` +
    (skippedCount > 0 ? ` Skipped ${plural(skippedCount, "row")} with no output tokens.` : "")
  );
}

/** In an evidence file each record has its own time origin. Shifts each in `sendTimesMs` to start when the previous one ends. */
function alignRecords(sendTimesMs: number[], endTimesMs: readonly (number | null)[], rows: Sheet["rows"]): void {
  let previousEndMs = 0;
  for (const rowIndexes of Map.groupBy(rows.keys(), (index) => rows[index]!.cells.record).values()) {
    const offsetMs = previousEndMs - extent(rowIndexes.map((index) => sendTimesMs[index]!))[0];
    previousEndMs = offsetMs + extent(rowIndexes.map((index) => endTimesMs[index] ?? sendTimesMs[index]!))[1];
    for (const index of rowIndexes) sendTimesMs[index]! += offsetMs;
  }
}

/** Rejects send times that are evidently seconds, or microseconds. */
function assertMilliseconds(
  times: readonly number[],
  { line, cells }: Sheet["rows"][number],
  throwLineError: Sheet["throwLineError"],
): void {
  const [first, last] = extent(times);
  const isEpochSeconds = first >= EPOCH_SECONDS_RANGE[0] && last < EPOCH_SECONDS_RANGE[1];
  const isTooDense = last - first < Math.min(10_000, times.length) && new Set(times).size >= MIN_TIMES_FOR_UNIT_CHECK;
  if (isEpochSeconds || isTooDense)
    throwLineError(
      line,
      `sent_ms is ${quote(cells.sent_ms)}, and spans ${formatNumber(last - first)} for ${plural(times.length, "request")}, so it seems to be in seconds. Multiply it by 1000.`,
    );
  if (last - first > MAX_DURATION_MS)
    throwLineError(
      line,
      `sent_ms spans ${Math.round((last - first) / 86_400_000)} days, so it seems not to be in ms. Convert it to ms.`,
    );
}

/**
 * Rejects two ways in which a spreadsheet corrupts `sent_ms` while leaving it a valid number: rounding to scientific
 * notation (1.7E+12) so that timestamps repeat, and a point as the thousands separator (1.250).
 */
function assertTimestampsIntact(rows: Sheet["rows"], throwLineError: Sheet["throwLineError"]): void {
  const getTimestamp = ({ cells }: Sheet["rows"][number]): string => cells.sent_ms ?? "";
  const roundedRow = rows.find((row) => /^\d(?:[.,]\d{1,7})?e\+?(?:09|9|[1-9]\d)$/i.test(getTimestamp(row)));
  if (roundedRow && uniqBy(rows, getTimestamp).length < rows.length)
    throwLineError(
      roundedRow.line,
      `sent_ms is ${quote(getTimestamp(roundedRow))}, which has lost its last digits. Format the column as a whole number, and save it again.`,
    );
  const rowWithPoint = rows.find((row) => getTimestamp(row).includes("."));
  if (rowWithPoint && rows.every((row) => /^(?:\d{1,3}|[1-9]\d{0,2}\.\d{3})$/.test(getTimestamp(row))))
    throwLineError(
      rowWithPoint.line,
      `sent_ms is ${quote(getTimestamp(rowWithPoint))}, whose point may mark thousands. Save the times as whole ms, with no thousands separator.`,
    );
}
