// Finds a server on this machine, and the flags that it was started with.

import { basename } from "node:path";
import { parseFlagValues } from "#dataset/serving/launch-flags.js";
import { parseLaunchCommand } from "#importers/context/launch-command.js";
import { getList, getText } from "#util/fields.js";
import { httpGet, parseEndpoint } from "../client/http.js";
import { runGpuTool } from "../hardware/gpus.js";

export interface LocalServer {
  url: string;
  /** The model that Ollama has in memory. */
  modelId: string | undefined;
  /** llama-server's flags, which it does not report itself. */
  args: string[] | undefined;
}

const LLAMA_SERVER_PORT = 8080;
/** Those of llama-server, vLLM, SGLang, LM Studio and Ollama. Ollama is last, because it also runs when it is not in use. */
export const USUAL_PORTS = [LLAMA_SERVER_PORT, 8000, 30000, 1234, 11434];
const PROBE_TIMEOUT_SECONDS = 2;

/** Returns the flags of the one llama-server on `port` among the command lines in `processList`. */
export function findLlamaServerArgs(processList: string, port: number): string[] | undefined {
  const commandLines = processList.split("\n").filter((line) => {
    const isLlamaServer = basename(line.trim().split(" ")[0]!) === "llama-server";
    return isLlamaServer && Number(parseFlagValues([line]).get("--port") ?? LLAMA_SERVER_PORT) === port;
  });
  return commandLines.length === 1 ? parseLaunchCommand(commandLines[0]!, [])?.args : undefined;
}

/** Returns the first of `USUAL_PORTS` on the loopback address that lists a model. It sends no API key. */
export async function findLocalServer(signal: AbortSignal): Promise<LocalServer | undefined> {
  for (const port of USUAL_PORTS) {
    const url = `http://127.0.0.1:${port}`;
    const endpoint = parseEndpoint(url, undefined, PROBE_TIMEOUT_SECONDS, signal);
    const getJson = async (path: string): Promise<unknown> => (await httpGet(endpoint, path, endpoint.timeoutMs)).json;
    if (getList(await getJson("/v1/models"), "data").length === 0) continue;
    const loadedModels = getList(await getJson("/api/ps"), "models");
    return {
      url,
      modelId: loadedModels.length === 1 ? getText(loadedModels[0], "name") : undefined,
      args: findLlamaServerArgs(runGpuTool("ps", ["-A", "-ww", "-o", "args="]), port),
    };
  }
  return undefined;
}
