import { parseArgs } from "node:util";
import { Command, CommanderError } from "commander";
import { DataError, describeError, getErrorCode, isFileSystemError, UsageError } from "#util/errors.js";
import { escapeUnprintable } from "#util/format.js";
import { toPrettyJson } from "#util/json.js";
import manifest from "../../package.json" with { type: "json" };
import { createAddCommand } from "./commands/add.js";
import { createBandwidthCommand } from "./commands/bandwidth.js";
import { createBlocksCommand } from "./commands/blocks/index.js";
import { createBuildCommand } from "./commands/build.js";
import { createCatalogCommand } from "./commands/catalog.js";
import { createCheckCommand } from "./commands/check.js";
import { createCompareCommand } from "./commands/compare.js";
import { createConfigureRepositoryCommand } from "./commands/configure-repository.js";
import { createCorrectCommand } from "./commands/correct.js";
import { createHarvestCommand } from "./commands/harvest.js";
import { createPreviewCommand } from "./commands/preview.js";
import { createProfileCommand } from "./commands/profile.js";
import { createRetractCommand } from "./commands/retract.js";
import { createEstimateCommand } from "./commands/serving/estimate.js";
import { createFloorCommand } from "./commands/serving/floor.js";
import { createMeasureCommand } from "./commands/serving/measure.js";
import { createPlanCommand } from "./commands/serving/plan.js";
import { createRecommendCommand } from "./commands/serving/recommend.js";
import { createScoreCommand } from "./commands/serving/score.js";
import { createVerifyCommand } from "./commands/serving/verify.js";
import { createSubmitCommand } from "./commands/submit.js";
import type { ActionRunner } from "./support/command.js";
import type { Terminal } from "./support/terminal.js";

const COMMAND_FACTORIES = [
  createCheckCommand,
  createAddCommand,
  createSubmitCommand,
  createHarvestCommand,
  createBuildCommand,
  createRetractCommand,
  createCorrectCommand,
  createFloorCommand,
  createVerifyCommand,
  createEstimateCommand,
  createPlanCommand,
  createRecommendCommand,
  createMeasureCommand,
  createCatalogCommand,
  createPreviewCommand,
  createBandwidthCommand,
  createBlocksCommand,
  createProfileCommand,
  createCompareCommand,
  createScoreCommand,
  createConfigureRepositoryCommand,
];

/** Runs one command line. Returns the exit code: 0 for success, 1 for invalid data, 2 if the command could not run. */
export async function main(args: readonly string[], terminal: Terminal): Promise<number> {
  // Read before commander runs, so that its usage errors are printed in the requested format too.
  const { values } = parseArgs({ args, options: { format: { type: "string" } }, strict: false });
  const asJson = values.format === "json";
  let exitCode = 0;
  const runAction: ActionRunner = async (action) => {
    const result = await action(terminal);
    terminal.out(
      asJson ? formatEscapedJson(result.json) : result.lines.map((line) => `${escapeLine(line)}\n`).join(""),
    );
    exitCode = result.exitCode ?? 0;
  };
  const program = createCommandTree(runAction);
  configureCommand(program, terminal);
  try {
    await program.parseAsync(args, { from: "user" });
    return exitCode;
  } catch (error) {
    if (error instanceof CommanderError && error.exitCode === 0) return 0;
    const message = formatError(error);
    if (asJson) terminal.out(formatEscapedJson({ ok: false, error: message, findings: [] }));
    if (!(error instanceof CommanderError)) terminal.err(`error: ${escapeUnprintable(message)}\n`);
    return error instanceof DataError ? 1 : 2;
  }
}

export function createCommandTree(runAction: ActionRunner): Command {
  const program = new Command("tracebank")
    .description(manifest.description)
    .version(manifest.version)
    .enablePositionalOptions();
  for (const createCommand of COMMAND_FACTORIES) program.addCommand(createCommand(runAction));
  return program;
}

function configureCommand(command: Command, terminal: Terminal): void {
  command
    .exitOverride()
    .showHelpAfterError("Add --help to see how it is used.")
    .configureOutput({ writeOut: terminal.out, writeErr: terminal.err });
  for (const child of command.commands) configureCommand(child, terminal);
}

function formatError(error: unknown): string {
  if (error instanceof UsageError || error instanceof DataError || error instanceof CommanderError)
    return error.message;
  const path = (error as { path?: string } | undefined)?.path;
  if (getErrorCode(error) && path) return `${path}: ${describeError(error)}.`;
  // An error from a write to an open descriptor has no path.
  if (isFileSystemError(error))
    return `A file operation failed: ${describeError(error)}. Fix that and run the command again.`;
  return `tracebank failed unexpectedly (${describeError(error)}). Please report it with the command and the file.`;
}

/** Neutralizes terminal control characters, and the leading `::` of a GitHub Actions workflow command. */
function escapeLine(line: string): string {
  return escapeUnprintable(line).replace(/^(\s*):(?=:)/, "$1: ");
}

/** Serializes `value`, with Unicode escapes for control characters and for the `##[` of a CI runner command. */
function formatEscapedJson(value: object): string {
  return toPrettyJson(value).replace(
    /#(?=#\[)|[\u007f-\u009f\u2028-\u202e]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
