import { compact } from "es-toolkit";
import type { Catalog } from "#catalog/types.js";
import { formatNumber, formatTextTable } from "#util/format.js";
import { REFERENCE_WORKLOAD } from "./rankings.js";
import type { Recommendation, Recommendations } from "./recommend.js";
import { COMFORTABLE_SPEED } from "./recommend.js";

/** With the other lines, this many rows fit a terminal of 24 lines. */
const MAX_ROWS = 10;

const formatContextTokens = (tokens: number): string => `${Math.floor(tokens / 1024)}k`;

function formatSpeedWithInterval({
  user_tokens_per_second: speed,
  user_tokens_per_second_interval: interval,
}: Recommendation): string {
  const [low, high] = interval?.map((end) => formatNumber(end, 2)) ?? [];
  return formatNumber(speed, 2) + (low === high ? "" : ` (${low}-${high})`);
}

export function formatHostPart({
  n_cpu_moe,
  cpu_layers,
}: Pick<Recommendation, "n_cpu_moe"> & Partial<Recommendation>): string {
  if (cpu_layers) return `${cpu_layers} layers`;
  return n_cpu_moe ? `experts of ${n_cpu_moe}` : "";
}

/** Returns a sentence that states the workload and the order of the rows. */
const formatRecommendAssumptions = ({ context_tokens }: Recommendations): string =>
  `For one user, a prompt of ${REFERENCE_WORKLOAD.prompt} tokens and memory for a context of ${context_tokens}. The largest models that reach ${COMFORTABLE_SPEED} tokens/s come first.`;

export function formatRecommendations(result: Recommendations, catalog: Catalog, showAll: boolean): string[] {
  const { machine, models } = result;
  const silicon = catalog.silicon.get(machine.silicon)!;
  const usesHost = silicon.type === "cpu" || models.some((row) => formatHostPart(row));
  const machineText = compact([
    `${machine.devices > 1 ? `${machine.devices} × ` : ""}${silicon.name ?? silicon.key} with ${machine.memory_gb} GB`,
    !silicon.unified_memory && silicon.type !== "cpu" && ` and ${machine.ram_gb} GB of RAM`,
    usesHost && ` at ${formatNumber(machine.ram_bandwidth_gbs)} GB/s`,
  ]).join("");
  if (models.length === 0) return [`${machineText} runs none of these models. Try a shorter --context, or --all.`];
  const shownRows = showAll ? models : models.slice(0, MAX_ROWS);
  return [
    `${machineText}, under ${models[0]!.server}`,
    ...formatTextTable([
      ["Model", "Weights", "Layers in RAM", "Tokens/s", "First token", "Context", "Basis", "Nearest measured"],
      ...shownRows.map((row) => [
        row.model,
        row.weights,
        formatHostPart(row),
        formatSpeedWithInterval(row),
        `${formatNumber(row.ttft_ms / 1000, 2)} s`,
        formatContextTokens(row.max_context_tokens),
        row.tag,
        row.nearest
          ? `${formatNumber(row.nearest.user_tokens_per_second, 2)} in ${row.nearest.weights}, ${row.nearest.setup}`
          : "",
      ]),
    ]),
    ...(models.length > shownRows.length
      ? [`… and ${models.length - shownRows.length} more; --all lists every model, with its command.`]
      : []),
    formatRecommendAssumptions(result),
    "",
    ...(showAll
      ? ["To start each:", ...models.map(({ launch }) => launch)]
      : ["To start the first:", models[0]!.launch]),
    "Then, to check the first and add your machine to the corpus, in about two minutes:",
    models[0]!.measure,
  ];
}
