import { execFileSync, spawn, spawnSync } from "node:child_process";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { onTestFinished } from "vitest";
import { writeRandomGguf } from "#extensions/blocks/benchmark/gguf.js";

export const SMALL_SHAPE = {
  layers: 2,
  hidden: 256,
  ffn: 1024,
  query_heads: 4,
  kv_heads: 2,
  head_dim: 64,
  vocab: 600,
  tied: false,
};
export const TEST_CPU = { key: "test-cpu", type: "cpu", tflops: { f16: 4 }, memory_gb: 8, bandwidth_gbs: 200 };

/** Throws if `name` is not on PATH, so that the test fails instead of being skipped. */
export function requireProgram(name) {
  if (spawnSync(name, ["--help"]).error)
    throw new Error(`${name} is not on PATH. \`source .ci/install-tools\` installs it.`);
  return name;
}

export async function findFreePort() {
  const server = createServer();
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}

/** Writes a random-weights model, and returns the command line and URL of a llama-server for it on loopback. */
export async function buildLlamaServerCommand(workspace, { slots, context }) {
  writeRandomGguf(workspace.path("tiny-f16.gguf"), SMALL_SHAPE, context);
  const port = await findFreePort();
  const args = [
    "-m",
    workspace.path("tiny-f16.gguf"),
    "--host",
    "127.0.0.1",
    "--port",
    port,
    "-np",
    slots,
    "-c",
    slots * context,
    "-t",
    1,
  ];
  return { url: `http://127.0.0.1:${port}`, command: [requireProgram("llama-server"), ...args.map(String)] };
}

/** Starts a server and polls `readyUrl` until it responds. Returns a function that stops the server. */
export async function startServer([program, ...args], readyUrl, env = {}) {
  const server = spawn(requireProgram(program), args.map(String), { stdio: "ignore", env: { ...process.env, ...env } });
  const stop = () => server.kill();
  for (let attempt = 0; attempt < 1200 && server.exitCode === null; attempt++) {
    if ((await fetch(readyUrl).catch(() => undefined))?.ok) return stop;
    await sleep(100);
  }
  stop();
  throw new Error(`${program} did not become ready at ${readyUrl}; its exit code is ${server.exitCode}.`);
}

export async function startLlamaServer(workspace, options) {
  const { url, command } = await buildLlamaServerCommand(workspace, options);
  onTestFinished(await startServer(command, `${url}/health`));
  return url;
}

/** Starts Ollama with default settings and a temporary model directory. `createModel` imports `modelPath` as `tag`. */
export async function startOllama(workspace, port) {
  const url = `http://127.0.0.1:${port ?? (await findFreePort())}`;
  const env = { OLLAMA_HOST: url, OLLAMA_MODELS: workspace.path("ollama"), OLLAMA_NO_CLOUD: "1", HOME: workspace.root };
  const stop = await startServer(["ollama", "serve"], `${url}/api/version`, env);
  const createModel = (tag, modelPath) =>
    execFileSync("ollama", ["create", tag, "-f", workspace.write("Modelfile", `FROM ${modelPath}\n`)], {
      env: { ...process.env, ...env },
      stdio: "ignore",
    });
  return { url, env, stop, createModel };
}
