import { randomInt } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { Command } from "commander";
import type { BenchmarkClient, LoadSpec, LoadType } from "#benchmark/serving/client.js";
import { FIRST_RUN_MINUTES, prioritizeCells } from "#benchmark/serving/grid.js";
import { findLocalServer, USUAL_PORTS } from "#benchmark/serving/local-server.js";
import { createMockClient } from "#benchmark/serving/mock.js";
import { checkOutputFile, RunFile } from "#benchmark/serving/run-file.js";
import { createServerClient } from "#benchmark/serving/server.js";
import { runServingSweep, type SweepResult } from "#benchmark/serving/sweep.js";
import { withResultValidation } from "#benchmark/serving/validate-measurements.js";
import { type ActionRunner, type CommandResult, getProgramInvocation } from "#cli/support/command.js";
import { ensurePrivateDirectory, loadMergedCatalog, requireMergedCatalog } from "#cli/support/directories.js";
import { runInterruptible } from "#cli/support/interruptible.js";
import { promptUntilValid } from "#cli/support/metadata-options.js";
import { createEndpointFromOptions } from "#cli/support/server-options.js";
import type { Terminal } from "#cli/support/terminal.js";
import { findDataDirectory } from "#dataset/data-directory.js";
import { readRun } from "#dataset/loader/run.js";
import { formatCellLabel } from "#dataset/serving/labels.js";
import type { ServingRun } from "#dataset/serving/types.js";
import { MOCK_BANNER } from "#predict/analysis/sample.js";
import { withFileLock } from "#util/atomic.js";
import { DataError, MissingOptionsError, UsageError } from "#util/errors.js";
import { getText } from "#util/fields.js";
import { escapeUnprintable, plural, quoteShellPath } from "#util/format.js";
import { checkPaths } from "#validate/check.js";
import { formatReportLines } from "#validate/report.js";
import { storeTrial } from "#validate/trials.js";
import { loadLazyDataset } from "./load-dataset.js";
import type { PassesByCell } from "./measure-comparison.js";
import { compareCells, createTrial, describeGap, formatComparisons, getMeasuredSetup } from "./measure-comparison.js";
import type { MeasureOptions } from "./measure-options.js";
import {
  chooseOutputFile,
  createMeasureOptions,
  hasTargets,
  isFirstRun,
  isTrialOnly,
  listLoadSpecs,
  parseBenchmarkOptions,
  resolveGrid,
  resolveLoad,
} from "./measure-options.js";
import { listRepeatSuggestions, loadRepeatPlan } from "./repeat.js";

/** The longest delay that a Node.js timer accepts. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

export function createMeasureCommand(runAction: ActionRunner): Command {
  return createMeasureOptions().action((options: MeasureOptions) =>
    runAction((terminal) => {
      const out = chooseOutputFile(options);
      return runInterruptible((signal) => withFileLock(out, () => measureServer(options, out, terminal, signal)));
    }),
  );
}

/** Returns `options` with the address, and what else is known, of a server on this machine. */
async function locateServer(
  options: MeasureOptions,
  log: (line: string) => void,
  signal: AbortSignal,
): Promise<MeasureOptions> {
  if (options.mock || options.baseUrl !== undefined) return options;
  const server = await findLocalServer(signal);
  if (!server)
    throw new UsageError(
      `No server lists a model on this machine's ports ${USUAL_PORTS.join(", ")}. Start one, give its address with --base-url, or do a dry run with --mock.`,
    );
  log(`Found a server at ${server.url}.`);
  return {
    ...options,
    baseUrl: server.url,
    modelId: options.modelId ?? (options.model === undefined ? server.modelId : undefined),
    serverArgs: server.args,
    minutes: options.minutes ?? (isFirstRun(options) ? FIRST_RUN_MINUTES : undefined),
  };
}

async function measureServer(
  cliOptions: MeasureOptions,
  out: string,
  terminal: Terminal,
  signal: AbortSignal,
): Promise<CommandResult> {
  const log = (line: string): void => terminal.err(`${escapeUnprintable(line)}\n`);
  const repeat =
    cliOptions.repeat === undefined ? undefined : await loadRepeatPlan(cliOptions.repeat, cliOptions, terminal);
  const load = repeat?.options.load ?? resolveLoad(cliOptions);
  const grid = resolveGrid(cliOptions);
  const catalog = requireMergedCatalog(cliOptions);
  const options = await locateServer({ ...repeat?.options, ...cliOptions }, log, signal);
  const { baseUrl, mock, seed = randomInt(2 ** 31) } = options;
  const benchmarkOptions = parseBenchmarkOptions(options, load, catalog);
  const writesRun = !isTrialOnly(options);
  const resumedRun =
    writesRun && checkOutputFile(out, options.resume ?? false) ? (readRun(out) as ServingRun) : undefined;
  const requestedCells: LoadSpec[] = repeat?.cells ?? listLoadSpecs(options, grid, seed, log);
  const deadline = options.minutes === undefined ? undefined : performance.now() + options.minutes * 60_000;
  const cells = deadline ? prioritizeCells(requestedCells) : requestedCells;

  const connectToServer = async (currentOptions: MeasureOptions): Promise<BenchmarkClient> => {
    const remainingMs = (deadline ?? Number.POSITIVE_INFINITY) - performance.now();
    const deadlineSignal = AbortSignal.timeout(Math.ceil(Math.max(0, Math.min(MAX_TIMEOUT_MS, remainingMs))));
    const requestSignal = AbortSignal.any([signal, deadlineSignal]);
    setMaxListeners(0, requestSignal);
    try {
      return await createServerClient(
        createEndpointFromOptions(baseUrl!, options, requestSignal),
        { ...parseBenchmarkOptions(currentOptions, load, catalog), deadline, log },
        catalog,
        cells,
      );
    } catch (error) {
      if (!deadlineSignal.aborted) throw error;
      throw new UsageError(
        "--minutes ran out before the server had answered its first small requests. Nothing was measured; allow more time.",
      );
    }
  };
  const client = mock
    ? createMockClient(benchmarkOptions, catalog, seed + (resumedRun?.rawRecords.length ?? 0))
    : await connectWithPrompts({ ...options, canAsk: terminal.ask !== undefined }, terminal, connectToServer);
  const passesByCell: PassesByCell = new Map();
  // Timings are judged even if they cannot be a record, as when requests queued.
  const observedClient: BenchmarkClient = {
    ...client,
    async measureCell(cell, cellSignal) {
      const measurement = await client.measureCell(cell, cellSignal);
      const isWarmUp = load === "burst" && !passesByCell.has(cell);
      if (!("failure" in measurement))
        passesByCell.set(cell, isWarmUp ? [] : [...(passesByCell.get(cell) ?? []), measurement]);
      return measurement;
    },
  };
  let result: CommandResult;
  try {
    const file = writesRun ? new RunFile(out, client, resumedRun) : undefined;
    log(mock ? MOCK_BANNER : formatBenchmarkHeading(client));
    const repeatNotices = repeat ? [repeat.notice] : [];
    // Loading the corpus takes seconds, which would count against --minutes.
    if (!repeat && !mock && !deadline && writesRun)
      repeatNotices.push(...(await listRepeatSuggestions(client, options, terminal)));
    for (const notice of [...client.notices, ...repeatNotices]) log(notice);
    if (file) {
      const plan = { cells, records: grid.reps - 1, warmUps: load === "burst" ? 1 : 0, deadline };
      const validatedClient = mock ? observedClient : withResultValidation(observedClient, load, catalog);
      const sweepResult = await runServingSweep(validatedClient, plan, file, mock ? () => {} : log, signal);
      file.finalize();
      result = reportSweep(options, out, file.records.length, sweepResult, findDataDirectory(options.data));
    } else result = await runTrials(observedClient, cells, options.workload ? 1 : grid.reps - 1, signal);
  } finally {
    client.close();
  }
  if (mock || signal.aborted || !(hasTargets(options) || isFirstRun(cliOptions) || !writesRun)) return result;
  for (const [cell, passes] of passesByCell) if (passes.length === 0) passesByCell.delete(cell);
  return addComparison(result, { client, passesByCell, cellCount: cells.length }, { ...options, load }, terminal);
}

/** Sends each of `cells` `passCount` times, and writes nothing. */
async function runTrials(
  client: BenchmarkClient,
  cells: readonly LoadSpec[],
  passCount: number,
  signal: AbortSignal,
): Promise<CommandResult> {
  const failed: { cell: string; reason: string }[] = [];
  for (const cell of cells) {
    let reason = client.findExceededLimit(cell);
    for (let pass = 0; pass < passCount && !reason; pass++) {
      const measurement = await client.measureCell(cell, signal);
      if ("failure" in measurement) reason = measurement.failure;
    }
    if (reason) failed.push({ cell: formatCellLabel(cell), reason });
  }
  const exitCode = signal.aborted ? 2 : Number(failed.length > 0);
  return {
    json: { ok: exitCode === 0, file: null, records: 0, failed, findings: [] },
    lines: [
      ...failed.map(({ cell, reason }) => `No timings for ${cell}: ${reason}.`),
      "No run was written: timings with cache hits or mixed lengths do not describe a cell.",
    ],
    exitCode,
  };
}

/** Adds the predictions and the verdict to `result`, and stores trials in the private directory. */
async function addComparison(
  result: CommandResult,
  { client, passesByCell, cellCount }: { client: BenchmarkClient; passesByCell: PassesByCell; cellCount: number },
  options: MeasureOptions & { load: LoadType },
  terminal: Terminal,
): Promise<CommandResult> {
  const privateDirectory = ensurePrivateDirectory(options);
  const lines: string[] = [];
  // The measurement is already made, so an invalid corpus only costs the predictions.
  const dataset = await loadLazyDataset(options, terminal).catch((error) => {
    if (!(error instanceof DataError || error instanceof UsageError)) throw error;
    lines.push(`There is no prediction. ${error.message}`);
    return undefined;
  });
  const setup = getMeasuredSetup(client, options);
  const comparisons = compareCells(passesByCell, setup, options, dataset);
  if (comparisons.length > 0) lines.push(...formatComparisons(comparisons, options));
  const isJudged = hasTargets(options) || isTrialOnly(options);
  if (!isJudged && dataset && comparisons.length > 0) lines.push(...dataset.notices, describeGap(setup, dataset));
  const trialFiles =
    isJudged && dataset && privateDirectory !== undefined
      ? [...passesByCell].map(([spec, passes]) =>
          storeTrial(privateDirectory, createTrial(spec, passes, setup, options.load, options, dataset)),
        )
      : [];
  lines.push(...trialFiles.map((file) => `Stored ${file}, which corrects your next plan.`));
  const meetsTargets = hasTargets(options)
    ? comparisons.length === cellCount && comparisons.every((row) => row.meets_targets)
    : null;
  if (meetsTargets !== null)
    lines.push(meetsTargets ? "The server meets the targets." : "The server does not meet the targets.");
  // With targets, the exit code is the verdict, even if the timings could not be stored as a run.
  const exitCode = meetsTargets === null || result.exitCode === 2 ? result.exitCode! : Number(!meetsTargets);
  return {
    json: { ...result.json, ok: exitCode === 0, comparisons, meets_targets: meetsTargets, trials: trialFiles },
    lines: [...lines, ...result.lines],
    exitCode,
  };
}

/** Calls `connect`. If metadata is missing and the terminal is interactive, prompts for it and tries again. */
async function connectWithPrompts(
  options: MeasureOptions,
  terminal: Terminal,
  connect: (currentOptions: MeasureOptions) => Promise<BenchmarkClient>,
): Promise<BenchmarkClient> {
  try {
    return await connect(options);
  } catch (error) {
    if (!(error instanceof MissingOptionsError) || !terminal.ask) throw error;
    const answers: Record<string, string | number> = {};
    for (const { option, message: reason, isOptional } of error.facts) {
      const answer = await promptUntilValid(
        terminal.ask,
        `${escapeUnprintable(reason)}\n${isOptional ? "Answer, or press Enter if unknown" : "Answer"}`,
        option,
      );
      if (!answer && !isOptional) throw error;
      if (answer) answers[option] = option === "devices" ? Number(answer) : answer;
    }
    return connectWithPrompts({ ...options, ...answers, canAsk: false }, terminal, connect);
  }
}

function formatBenchmarkHeading({ labels, conditions }: BenchmarkClient): string {
  const server = `${getText(conditions, "server.name")} ${getText(conditions, "server.version")}`;
  const weights = conditions.weights ?? `${labels.w_bytes} bytes a weight`;
  return `Measuring ${labels.model_name} (${weights}) on ${conditions.devices ?? 1} × ${labels.silicon} (${labels.silicon_provenance}), ${server}.`;
}

function reportSweep(
  options: MeasureOptions,
  out: string,
  recordCount: number,
  result: SweepResult,
  dataDirectory: string | undefined,
): CommandResult {
  const { mock } = options;
  const report = recordCount > 0 ? checkPaths([out], dataDirectory, undefined, loadMergedCatalog(options)) : undefined;
  const file = quoteShellPath(out);
  const lines = [
    recordCount > 0
      ? `Wrote ${plural(recordCount, "record")} to ${out}.`
      : "No record could be measured, so nothing was written.",
  ];
  if (mock)
    lines.push(
      `The gate ${report?.ok ? "passes" : "refuses"} it: mock data never enters the corpus.`,
      `Next: tracebank floor ${file}; tracebank verify ${file}`,
    );
  else {
    if (result.skipped.length > 0)
      lines.push(`Skipped ${plural(result.skipped.length, "cell")} that would exceed the server's capacity.`);
    if (result.deferred.length > 0)
      lines.push(
        `--minutes left out ${plural(result.deferred.length, "cell")}; the same command with --resume continues.`,
      );
    if (report) lines.push(...formatReportLines(report));
    if (result.stopped)
      lines.push(`The sweep stopped because ${result.stopped}. Next: run the same command with --resume.`);
    else if (result.failed.length > 0)
      lines.push(`Some passes failed (${result.failed.length}); the same command with --resume tries them again.`);
    if (report?.ok && !result.stopped)
      lines.push(
        `Next: ${getProgramInvocation()} ${options.private === undefined ? `submit ${file}` : `add ${file} --private ${quoteShellPath(options.private)}`}`,
      );
  }
  // A sweep that stopped early exits 2, unless it has failures and no records.
  let exitCode = report && (mock || report.ok) ? 0 : 1;
  if (result.stopped && (recordCount > 0 || result.failed.length === 0)) exitCode = 2;
  return {
    json: {
      ok: exitCode === 0,
      file: out,
      mock: mock ?? false,
      records: recordCount,
      ...result,
      findings: report?.findings ?? [],
    },
    lines,
    exitCode,
  };
}
