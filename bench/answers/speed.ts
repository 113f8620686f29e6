// The run time of `estimate`, `plan` and `recommend`, as a multiple of that of `--version`.

import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { CheckedServingRun } from "#dataset/serving/types.js";
import { formatNumber, formatTextTable } from "#util/format.js";
import { writeTenfoldCorpus } from "../tenfold.js";

const WORKLOAD_FLAGS = "--model llama3-8b --prompt 2048 --output 256";
const COMMANDS = {
  estimate: `estimate ${WORKLOAD_FLAGS} --silicon h100-sxm --batch 32`,
  "plan, one card": `plan ${WORKLOAD_FLAGS} --users 200 --ttft 1500 --tpot 40 --silicon h100-sxm`,
  "plan, the fleet": `plan ${WORKLOAD_FLAGS} --users 200 --ttft 1500 --tpot 40`,
  "plan, the fleet at a rate": `plan ${WORKLOAD_FLAGS} --rate 20 --ttft 1500 --tpot 40`,
  "plan, the fleet, a large model":
    "plan --model deepseek-v3 --prompt 8000 --output 1000 --rate 50 --ttft 3000 --tpot 60",
  "plan, every row of the fleet": `plan ${WORKLOAD_FLAGS} --users 200 --ttft 1500 --tpot 40 --all`,
  recommend: "recommend --silicon rtx-3060",
};

export function reportSpeed(dataDirectory: string, runs: readonly CheckedServingRun[]): string[] {
  const tempDirectory = mkdtempSync(join(tmpdir(), "tracebank-answers-"));
  const env = { ...process.env, XDG_CACHE_HOME: join(tempDirectory, "cache") };
  const timeOnce = (commandLine: string, directory?: string): number => {
    const args = [...commandLine.split(" "), ...(directory ? ["--data", directory] : [])];
    const startMs = performance.now();
    execFileSync(process.execPath, ["dist/tracebank.mjs", ...args], { env, stdio: "ignore" });
    return performance.now() - startMs;
  };
  const timeBest = (commandLine: string, directory?: string): number =>
    Math.min(...Array.from({ length: 5 }, () => timeOnce(commandLine, directory)));
  const baselineMs = timeBest("--version");
  const copiedDirectory = join(tempDirectory, "copy");
  cpSync(dataDirectory, copiedDirectory, { recursive: true, filter: (path) => !path.endsWith(".cache") });
  const otherModelRuns = runs.filter(({ records }) => records[0]!.model_name !== "llama3-8b");
  const columns = [
    copiedDirectory,
    writeTenfoldCorpus(dataDirectory, otherModelRuns, join(tempDirectory, "tenfold")),
  ].map((directory) => {
    // One run's directory is moved away while the cache is filled, and then restored.
    const runPath = runs.find(({ path }) => path.startsWith("contributed/"))!.path;
    const runDirectory = join(directory, runPath, "..");
    const movedRunDirectory = join(tempDirectory, "moved-run");
    renameSync(runDirectory, movedRunDirectory);
    const uncachedMs = timeOnce(COMMANDS.estimate, directory);
    renameSync(movedRunDirectory, runDirectory);
    return [
      uncachedMs,
      timeOnce(COMMANDS.estimate, directory),
      ...Object.values(COMMANDS).map((command) => timeBest(command, directory)),
    ];
  });
  rmSync(tempDirectory, { recursive: true });
  return formatTextTable([
    [`Times --version (${formatNumber(baselineMs)} ms)`, "This corpus", "Tenfold"],
    ...["estimate, with no cache", "estimate, after one added run", ...Object.keys(COMMANDS)].map((name, index) => [
      name,
      ...columns.map((column) => formatNumber(column[index]! / baselineMs)),
    ]),
  ]);
}
