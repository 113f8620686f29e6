// Measures the predictor's held-out error, its properties and its speed.
// Usage: npm run bench:answers -- [DATA_DIRECTORY] [--only accuracy|properties|speed] [--samples COUNT] [--verbose]

import { parseArgs } from "node:util";
import { once } from "es-toolkit";
import { summariseSetups } from "#aggregate/summary.js";
import { requireDataDirectory } from "#dataset/data-directory.js";
import { isServingRun } from "#dataset/serving/types.js";
import { formatTextTable } from "#util/format.js";
import { createSeededRandom } from "#util/statistics.js";
import { requireCorpus } from "#validate/check.js";
import { reportAccuracy } from "./accuracy.js";
import { listPropertyFailures, PROPERTY_CHECKS } from "./properties.js";
import { reportSpeed } from "./speed.js";

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: { only: { type: "string" }, samples: { type: "string", default: "300" }, verbose: { type: "boolean" } },
});
const dataDirectory = requireDataDirectory(positionals[0]);
const { runs, catalog } = requireCorpus(dataDirectory);
const servingRuns = runs.filter(isServingRun);
const getSummaries = once(() => summariseSetups(servingRuns, catalog));

function reportProperties(): string[] {
  const dataset = { catalog, setups: getSummaries() };
  const rows = Object.entries(PROPERTY_CHECKS).map(([name, check]) => {
    const failures = listPropertyFailures(dataset, check, Number(options.samples), createSeededRandom(1));
    if (options.verbose) console.log([name, ...failures].join("\n"));
    return [name, failures.length];
  });
  return formatTextTable([["Property", `Failures in ${options.samples}`], ...rows]);
}

const REPORTS = {
  accuracy: () => reportAccuracy(getSummaries(), catalog),
  properties: reportProperties,
  speed: () => reportSpeed(dataDirectory, servingRuns),
};
for (const [name, report] of Object.entries(REPORTS))
  if ((options.only ?? name) === name) console.log(`${report().join("\n")}\n`);
