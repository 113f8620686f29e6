import { parseWeightsPrecision } from "#catalog/precision.js";
import { isSimulatorName, normalizeServerName } from "#dataset/normalize-names.js";
import { parseSglangConditions } from "#parsers/sglang-settings.js";
import { DataError, UsageError } from "#util/errors.js";
import type { JsonObject } from "#util/fields.js";
import { compact, getList, getNumber, getObject, getText } from "#util/fields.js";
import { type Endpoint, type HttpResponse, httpGet } from "./http.js";

/** What a server reports about itself. Only specific fields are read, since SGLang's response includes its API keys. */
export interface ServerIdentity {
  /** The entries of `/v1/models`. */
  models: unknown[];
  /** In the format of a conditions file. `server` is absent if a gateway hides the server's identity. */
  conditions: JsonObject;
  modelPath?: string | undefined;
  contextTokens?: number | undefined;
  maxPromptTokens?: number | undefined;
  /** The maximum number of concurrent requests. */
  slots?: number | undefined;
  /** True for llama-server in router mode, which reports a model's properties only if the request names that model. */
  isRouter?: boolean;
}

/** Maps the `owned_by` field of `/v1/models` to a server name. */
const SERVER_NAME_BY_OWNER = new Map([
  ["vllm", "vllm"],
  ["sglang", "sglang"],
  ["llamacpp", "llama.cpp"],
  ["tensorrt_llm", "tensorrt-llm"],
]);

/**
 * Identifies the server by probing its metadata routes. If `routedModel` is set, a llama-server router first loads that
 * model. Throws DataError for a simulator.
 */
export async function identifyServer(endpoint: Endpoint, routedModel?: string): Promise<ServerIdentity> {
  const query = routedModel === undefined ? "" : `?model=${encodeURIComponent(routedModel)}`;
  const routedProps = query ? (await httpGet(endpoint, `/props${query}`, endpoint.timeoutMs)).json : undefined;
  const modelsResponse = await httpGet(endpoint, "/v1/models");
  assertReachable(endpoint, modelsResponse);
  const models = getList(modelsResponse.json, "data");
  const owner = getText(models[0], "owned_by") ?? "";
  const getJson = async (path: string): Promise<unknown> => (await httpGet(endpoint, path)).json;
  const version = getText(await getJson("/version"), "version");
  const simulatorEvidence = await detectSimulator(modelsResponse, owner, version, getJson);
  if (simulatorEvidence)
    throw new DataError(
      `This server is a simulator (${simulatorEvidence}), so its timings are not measurements. Use a real server, or do a dry run with --mock.`,
    );

  const serverName =
    SERVER_NAME_BY_OWNER.get(owner.startsWith("vllm-") ? "vllm" : owner) ??
    (modelsResponse.headers.server === "llama.cpp" ? "llama.cpp" : undefined);
  const createIdentity = (
    name: string,
    serverVersion: string | undefined,
    extraConditions: JsonObject = {},
  ): Pick<ServerIdentity, "models" | "conditions"> => ({
    models,
    conditions: compact({
      ...extraConditions,
      server: { ...getObject(extraConditions, "server"), name, version: serverVersion ?? "unknown" },
    }),
  });
  // vLLM registers these counters only if speculative decoding is enabled.
  const speculative =
    (serverName === "vllm" && /^vllm:spec_decode_num_draft/m.test((await httpGet(endpoint, "/metrics")).text)) ||
    undefined;
  if (serverName === "vllm" || serverName === "tensorrt-llm")
    return createIdentity(serverName, version, { speculative });

  const props = serverName === "sglang" ? undefined : (routedProps ?? (await getJson("/props")));
  if (serverName === "llama.cpp" || getText(props, "build_info")) {
    const isRouter = getText(props, "role") === "router" || getText(props, "model_path") === "none";
    return {
      ...createIdentity("llama.cpp", getText(props, "build_info")),
      isRouter,
      modelPath: isRouter ? undefined : getText(props, "model_path"),
      contextTokens: getNumber(props, "default_generation_settings.n_ctx") || undefined,
      slots: getNumber(props, "total_slots"),
    };
  }
  const sglangSettings = (await getJson("/server_info")) ?? (await getJson("/get_server_info"));
  if (serverName === "sglang" || getText(sglangSettings, "model_path")) {
    return {
      ...createIdentity("sglang", getText(sglangSettings, "version"), parseSglangConditions(sglangSettings)),
      modelPath: getText(sglangSettings, "model_path"),
      contextTokens: getNumber(sglangSettings, "context_length"),
      maxPromptTokens: getNumber(sglangSettings, "max_req_input_len"),
      slots: getNumber(sglangSettings, "max_running_requests"),
    };
  }
  const ollamaVersion = getText(await getJson("/api/version"), "version");
  if (ollamaVersion) return createIdentity("ollama", ollamaVersion);
  const lmStudioModels = getList(await getJson("/api/v0/models"), "data").filter((entry) =>
    getText(entry, "compatibility_type"),
  );
  if (lmStudioModels.length > 0) {
    const loadedModels = lmStudioModels.filter(
      (entry) => getText(entry, "state") === "loaded" && getText(entry, "type") !== "embeddings",
    );
    const [loadedModel] = loadedModels.length === 1 ? loadedModels : [];
    return {
      ...createIdentity(normalizeServerName("LM Studio"), undefined, {
        weights: parseWeightsPrecision(getText(loadedModel, "quantization") ?? ""),
      }),
      ...(loadedModels.length > 0 && { models: loadedModels }),
      contextTokens: getNumber(loadedModel, "loaded_context_length"),
    };
  }
  const tgiInfo = await getJson("/info");
  if (!getText(tgiInfo, "model_id")) return { models, conditions: {} };
  return {
    ...createIdentity("tgi", getText(tgiInfo, "version"), {
      speculative: (getNumber(tgiInfo, "speculate") ?? 0) > 0 || undefined,
    }),
    modelPath: getText(tgiInfo, "model_id"),
    contextTokens: getNumber(tgiInfo, "max_total_tokens"),
    maxPromptTokens: getNumber(tgiInfo, "max_input_tokens"),
    slots: getNumber(tgiInfo, "max_concurrent_requests"),
  };
}

function assertReachable({ root }: Endpoint, { status, text }: HttpResponse): void {
  if (status === 0) throw new UsageError(`Cannot reach ${root}: ${text}. Start the server, and check its address.`);
  if (status === 401 || status === 403)
    throw new UsageError(`${root} answered ${status}. Pass its key with --api-key, or in TRACEBANK_API_KEY.`);
  if (status >= 500)
    throw new UsageError(`${root} answered ${status}. It may still be loading the model; try again when it is ready.`);
}

/** Returns a description of the evidence that the server is a simulator, or undefined if there is none. */
async function detectSimulator(
  modelsResponse: HttpResponse,
  owner: string,
  version: string | undefined,
  getJson: (path: string) => Promise<unknown>,
): Promise<string | undefined> {
  if (isSimulatorName(String(modelsResponse.headers.server ?? ""))) return "its Server header says so";
  if (isSimulatorName(owner)) return "its model list says so";
  if (isSimulatorName(getText(await getJson("/"), "message") ?? "")) return "its front page says so";
  if (getObject(await getJson("/health"), "config")) return "it answers /health like AIPerf's mock server";
  const imitatesVllm =
    owner === "vllm" &&
    version === undefined &&
    (modelsResponse.headers["x-inference-pod"] ?? (await getJson("/admin/config")));
  return imitatesVllm ? "it answers like llm-d-inference-sim" : undefined;
}
