import { execFileSync } from "node:child_process";
import { expect, it } from "vitest";
import { loadCatalog } from "#catalog/load.js";
import { isClassifiedFlag } from "#dataset/serving/flags/index.js";
import { plan } from "#index.js";
import { LAUNCH_QUERIES } from "../support/launch-queries.js";
import { getPeerPath } from "../support/real-model.js";

const VLLM_PARSER = `
from vllm.entrypoints.common.cli_args import make_arg_parser
from vllm.utils.argparse_utils import FlexibleArgumentParser
parser = make_arg_parser(FlexibleArgumentParser())`;
const SGLANG_PARSER = `
import argparse
from sglang.srt.server_args import ServerArgs
parser = argparse.ArgumentParser()
ServerArgs.add_cli_args(parser)`;

function listPythonFlags(peer, parserSource) {
  const source = `${parserSource}\nprint(*(flag for action in parser._actions for flag in action.option_strings))`;
  const env = { ...process.env, PATH: getPeerPath(peer), VLLM_TARGET_DEVICE: "cpu" };
  return execFileSync("python", ["-c", source], { env, encoding: "utf8" }).trim().split("\n").at(-1).split(" ");
}

/** Each entry of `--help` starts with the comma-separated spellings of one flag. */
function listHelpFlags(program) {
  const entries = execFileSync(program, ["--help"], { encoding: "utf8" }).match(
    /^ {0,2}--?\w[\w-]*(?:, +--?[\w-]+)*/gm,
  );
  return entries.flatMap((entry) => entry.trim().split(/, +/));
}

it.each([
  ["vLLM", () => listPythonFlags("vllm", VLLM_PARSER), "--tensor-parallel-size"],
  ["SGLang", () => listPythonFlags("sglang", SGLANG_PARSER), "--tp-size"],
  ["llama-server", () => listHelpFlags("llama-server"), "--n-cpu-moe"],
  ["llama-bench", () => listHelpFlags("llama-bench"), "--n-cpu-moe"],
])("has a table entry for every flag of %s", (_name, listFlags, knownFlag) => {
  const flags = listFlags().map((flag) => flag.replaceAll("_", "-"));
  expect(flags).toContain(knownFlag);
  expect(
    flags.filter((flag) => !isClassifiedFlag(flag)),
    "Add these to scripts/dataset/serving/flags/",
  ).toEqual([]);
});

/** Returns the arguments of each launch command of `server`, as a shell expands them. */
function listLaunchArgs(server) {
  const env = { CHECKPOINT: "a", GGUF: "a", DRAFTER: "a", NODE_RANK: "1", HEAD_ADDRESS: "a" };
  return LAUNCH_QUERIES.filter((query) => query.server === server).map((query) => {
    const [{ launch }] = plan(
      { catalog: loadCatalog(undefined), setups: [] },
      { prompt: 2048, output: 256, ttft: 5000, tpot: 100, ...query },
    ).plans;
    const script = launch.replace(/^\S+(?: serve)?/, "printf '%s\\n'");
    return execFileSync("/bin/sh", ["-c", script], { env, encoding: "utf8" }).trim().split("\n");
  });
}

it.each([
  ["vllm", VLLM_PARSER],
  ["sglang", SGLANG_PARSER],
])("prints launch commands that the parser of %s accepts", (server, parserSource) => {
  const source = `${parserSource}\nimport json, sys\nprint(len([parser.parse_args(args) for args in json.load(sys.stdin)]))`;
  const env = { ...process.env, PATH: getPeerPath(server), VLLM_TARGET_DEVICE: "cpu" };
  const output = execFileSync("python", ["-c", source], {
    env,
    encoding: "utf8",
    input: JSON.stringify(listLaunchArgs(server)),
  });
  expect(output.trim().split("\n").at(-1)).toBe("4");
});

it("prints launch commands with flags that llama-server has", () => {
  const flags = listLaunchArgs("llama.cpp")
    .flat()
    .filter((word) => word.startsWith("-"));
  expect(listHelpFlags("llama-server")).toEqual(expect.arrayContaining(flags));
});
