// Reads and writes the trials of a private directory. See predict/trials.ts.

import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { computeTrialId } from "#predict/trials.js";
import { readEntryFiles, validateEntries } from "#schema/entries.js";
import { describeFinding } from "#schema/findings.js";
import type { Trial } from "#schema/generated-types.js";
import { writeAtomically } from "#util/atomic.js";
import { DataError } from "#util/errors.js";
import trialSchema from "../../schemas/trial.schema.json" with { type: "json" };

const TRIALS_DIRECTORY = "trials";

/** Throws DataError if a trial is invalid. */
export function loadTrials(privateDirectory: string): Trial[] {
  const directory = join(privateDirectory, TRIALS_DIRECTORY);
  const { valid, findings } = validateEntries<Trial>(
    readEntryFiles(directory),
    directory,
    trialSchema,
    () => undefined,
  );
  if (findings[0]) throw new DataError(`${describeFinding(findings[0])} Delete the file, and measure again.`);
  return [...valid.values()];
}

/** Returns the path of the new file. */
export function storeTrial(privateDirectory: string, trial: Trial): string {
  const file = join(privateDirectory, TRIALS_DIRECTORY, `${computeTrialId(trial)}.json`);
  mkdirSync(join(privateDirectory, TRIALS_DIRECTORY), { recursive: true });
  writeAtomically(file, `${JSON.stringify(trial)}\n`);
  return file;
}
