import type { Catalog } from "#catalog/types.js";
import { getRepositoryUrl } from "#dataset/origin.js";
import { isDenseShape } from "#extensions/blocks/plan.js";
import { formatCliFlags, formatMeasureCommand } from "#predict/command-lines.js";
import { canFitOnOneDevice, findSmallestDeployment } from "#predict/coverage.js";
import type { SiteCredits } from "#publish/site-format.js";
import { SITE_PATHS } from "#publish/site-format.js";
import type { Silicon } from "#schema/generated-types.js";
import { plural, quoteShellWord } from "#util/format.js";
import { renderCommandLine, renderGapList, toStandaloneCommand } from "../commands.js";
import { type Child, download, h, userText } from "../dom.js";
import { createFormReader, renderCatalogSelect, renderFilterForm, renderSelect } from "../form.js";
import { renderExternalLink, renderLinkRow, renderRepositoryLink, repositoryFlag } from "../links.js";
import { loadGaps, loadJson, loadOverview, loadSiteCatalog } from "../load.js";
import type { Page, Route } from "../route.js";
import { renderTable } from "../tables.js";

const TOOL = "node tracebank.mjs";
const KINDS = [
  ["serving", "Time a server"],
  ["results", "Results that I have"],
  ["bandwidth", "Bandwidth"],
  ["blocks", "Blocks"],
  ["phases", "Phases"],
] as const;

export async function renderContributePage({ query }: Route): Promise<Page> {
  const [catalog, overview, credits] = await Promise.all([
    loadSiteCatalog(),
    loadOverview(),
    loadJson<SiteCredits>(SITE_PATHS.credits),
  ]);
  const { text } = createFormReader(query);
  const [kind = "serving", silicon, model] = [text("kind"), text("silicon"), text("model")];
  const card = silicon ? catalog.silicon.get(silicon) : undefined;
  const models = [...catalog.models.values()].filter(({ key, shape }) =>
    kind === "blocks"
      ? isDenseShape(shape)
      : kind !== "serving" || !card || key === model || canFitOnOneDevice(card, key, catalog),
  );
  const known = models.some(({ key }) => key === model) ? model : undefined;
  const { how, make, file } = stepsOf(kind, card, known, text("repeat"), catalog);
  const gaps = kind === "serving" && card && !known ? await loadGaps(card.key) : [];
  return {
    title: "Contribute a measurement",
    intro: h(
      "p",
      {},
      "Any card and model is welcome, and so is repeating what someone else measured. You need Node 26 and one file. The run is published under CC BY 4.0, credited to your GitHub login.",
    ),
    form: renderFilterForm(
      renderSelect("kind", "What", KINDS, kind),
      kind !== "bandwidth" && renderCatalogSelect("silicon", catalog.silicon.values(), overview, silicon, "Detect it"),
      !["bandwidth", "phases"].includes(kind) &&
        renderCatalogSelect(
          "model",
          models,
          overview,
          known ?? (kind === "blocks" ? "llama3-8b" : undefined),
          kind === "blocks" ? undefined : "Detect it",
        ),
    ),
    content: [
      h("h2", {}, "1. Get the tool"),
      h("p", {}, download("tracebank.mjs", "Download tracebank.mjs"), ", or on the machine itself:"),
      renderCommandLine(`curl -O ${quoteShellWord(new URL("tracebank.mjs", location.href).href)}`),
      h("h2", {}, "2. Measure"),
      h("p", {}, how),
      make && renderCommandLine(make),
      gaps.length > 0 && [h("p", {}, "On this card, these would teach the most:"), renderGapList(gaps, catalog)],
      h("h2", {}, "3. Submit"),
      h(
        "p",
        {},
        "This shows what will be published, asks once, and opens the pull request through your own ",
        h("code", {}, "gh"),
        " login.",
        repositoryFlag
          ? " Without gh it writes an archive for the issue form."
          : " This build does not know its repository, so add --repository OWNER/NAME.",
      ),
      renderCommandLine(`${TOOL} submit ${file}${repositoryFlag}`),
      renderLinkRow(
        renderRepositoryLink("", "The repository"),
        renderRepositoryLink("/blob/HEAD/CONTRIBUTING.md", "The contributor's guide"),
        renderRepositoryLink("/issues/new?template=trace.yml", "The issue form"),
      ),
      creditsOf(credits),
    ],
  };
}

function stepsOf(
  kind: string,
  card: Silicon | undefined,
  model: string | undefined,
  repeat: string | undefined,
  catalog: Catalog,
): { how: string; make?: string; file: string } {
  const silicon = card?.key;
  if (kind === "results")
    return {
      how: "Results of vLLM, SGLang, GuideLLM, AIPerf, llama.cpp, Ollama or MLX will do as they are. Name their file or directory below.",
      file: `RESULTS${formatCliFlags({ silicon, model })}`,
    };
  if (kind === "bandwidth")
    return {
      how: "If you have FreeToken, its own benchmark times how fast experts in host memory reach the card.",
      make: "ft bench bw",
      file: "~/.cache/freetoken/benchbw",
    };
  if (kind === "blocks")
    return {
      how: "With llama-bench on PATH, this times single layers of a model's shape.",
      make: `${TOOL} blocks measure${formatCliFlags({ model: model ?? "llama3-8b", silicon })} --out blocks.jsonl`,
      file: "blocks.jsonl",
    };
  if (kind === "phases")
    return {
      how: "With your server running, this shows where one request's time goes. It writes a new directory under profiles/, and the next command sends the newest.",
      make: `${TOOL} profile --url http://127.0.0.1:8080${formatCliFlags({ silicon })}`,
      file: '"$(ls -dt profiles/*/ | head -1)results.json"',
    };
  if (repeat) {
    const how =
      "Start the same server version, model and precision as that setup has, and run this on its machine. It times the same cells.";
    return {
      how,
      make: toStandaloneCommand(formatMeasureCommand("vllm", { repeat, out: "run.jsonl" })),
      file: "run.jsonl",
    };
  }
  const how =
    "Start any OpenAI-compatible server, and run this on its machine. It reads what it can, asks for the rest, and stops within the minutes that you give it.";
  const measure = (flags: object, server = "vllm"): string =>
    toStandaloneCommand(formatMeasureCommand(server, { ...flags, minutes: 10, out: "run.jsonl" }));
  if (!card || !model || card.type === "cpu") return { how, make: measure({ silicon, model }), file: "run.jsonl" };
  const deployment = findSmallestDeployment(card, model, catalog);
  if (!deployment)
    return {
      how: "This model does not fit in such cards at any usual precision. Choose another; the list holds those that fit.",
      file: "run.jsonl",
    };
  const { weights, devices } = deployment;
  const fit =
    devices > 1
      ? `This model does not fit one such card: it needs ${devices} of them at ${weights}.`
      : `It fits this card at ${weights}, under ${deployment.server}.`;
  return {
    how: `${fit} ${how}`,
    make: measure({ silicon, model, devices: devices > 1 ? devices : undefined }, deployment.server),
    file: "run.jsonl",
  };
}

function creditsOf({ contributors, sources }: SiteCredits): Child {
  return [
    contributors.length > 0 && [
      h("h2", {}, "Contributors"),
      h("p", {}, userText(contributors.map(({ name, runs }) => `${name} (${plural(runs, "run")})`).join(", "))),
    ],
    sources.length > 0 && [
      h("h2", {}, "Public sources"),
      renderTable(
        "Public sources",
        ["Source", "Runs", "Licence", "Credit"],
        sources.map(({ name, repository, runs, licence, credit }) => [
          renderExternalLink(getRepositoryUrl(repository), name),
          runs,
          licence,
          userText(credit),
        ]),
      ),
    ],
  ];
}
