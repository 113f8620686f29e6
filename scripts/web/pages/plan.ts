import type { Catalog } from "#catalog/types.js";
import { METRICS } from "#dataset/serving/cells.js";
import { getCheckpointPrecision } from "#predict/deployments.js";
import { TAG_MEANINGS } from "#predict/estimate-text.js";
import type { PlanQuery } from "#predict/plan.js";
import type { Plan } from "#predict/plan-row.js";
import { formatDeviceRange, formatPlanAssumptions, listPlanNotes } from "#predict/plan-text.js";
import { formatNumber, plural } from "#util/format.js";
import { renderAsyncContent } from "../async-content.js";
import { renderCommandLine, toStandaloneCommand } from "../commands.js";
import type { Child } from "../dom.js";
import { h, mutedBlock, mutedParagraph, notice, tag } from "../dom.js";
import { createFormReader, renderFilterForm, renderSelect, renderTextField } from "../form.js";
import { renderCatalogLink, renderContributeLink, renderSetupLink } from "../links.js";
import { loadOverview, loadPredictionDataset, loadSiteCatalog } from "../load.js";
import { renderEquivalentCommand } from "../question/command-line.js";
import { createQueryForm } from "../question/form.js";
import { renderLoadCharts } from "../question/load-charts.js";
import { runInWorker } from "../question/worker-client.js";
import type { Page, Route } from "../route.js";
import { paginate, renderTable } from "../tables.js";
import { pickTerms } from "../terms.js";
import { formatNumberOrDash, renderTimingCell, renderWeightsCell } from "../value-cells.js";

const ROWS_PER_PAGE = 15;

export async function renderPlanPage({ query: url }: Route): Promise<Page> {
  const [catalog, overview] = await Promise.all([loadSiteCatalog(), loadOverview()]);
  const reader = createFormReader(url);
  const { text, field, amount } = reader;
  const form = createQueryForm("plan", reader, catalog, overview);
  return {
    title: "Which GPU, and how many?",
    terms: pickTerms("TTFT", "TPOT", "p95", "replica", "closed loop", "open loop"),
    form: renderFilterForm(
      form.first,
      field("ttft", "First token (TTFT), ms", 1000),
      field("tpot", "Each token (TPOT), ms", 30),
      renderSelect("percentile", "Targets are for", [["95", "p95"]], text("percentile"), "the mean"),
      renderTextField(
        "silicon",
        "Cards, with commas between them",
        url.get("silicon"),
        "all; or such as H100 SXM, L40S",
      ),
      form.last,
    ),
    content: renderAsyncContent(async (signal) => {
      const { question, count: users, files } = form.read();
      const percentile = text("percentile") ? (Number(text("percentile")) as 95) : undefined;
      const query: PlanQuery = {
        ...question,
        users,
        ttft: amount("ttft")!,
        tpot: amount("tpot")!,
        percentile,
        silicon: text("silicon"),
      };
      const tables = await loadPredictionDataset(query.model);
      signal.throwIfAborted();
      const { plans, closest, unplanned, first, curve, prices } = await runInWorker("plan", tables, query, files);
      return [
        plans.length > 0
          ? h(
              "p",
              { role: "status" },
              `${plural(plans.length, "card")} can meet both targets. Those that you price come first, by cost; then measured cards that can be rented, with the fewest first.`,
            )
          : notice("Nothing meets both targets. These come closest."),
        planTable([...plans, ...closest], query, url, catalog),
        unplanned.map(({ silicon, reason }) =>
          h("p", {}, "No plan on ", renderCatalogLink(catalog, "silicon", silicon), `. ${reason}`),
        ),
        mutedParagraph(`${formatPlanAssumptions(query)} ${TAG_MEANINGS}`),
        renderLoadCharts(curve, "the first row", query),
        first.launch && [h("h2", {}, "Start it"), renderCommandLine(first.launch)],
        h("h2", {}, "Confirm it"),
        h(
          "p",
          {},
          "Start one replica of the first row and time it. ",
          renderContributeLink({ silicon: first.silicon, model: query.model }, "The result can join the corpus"),
          ".",
        ),
        renderCommandLine(toStandaloneCommand(first.measure)),
        renderEquivalentCommand("plan", query, files, prices),
      ];
    }),
  };
}

function planTable(plans: Plan[], query: PlanQuery, url: URLSearchParams, catalog: Catalog): Child {
  const { items, pager } = paginate(plans, url, ROWS_PER_PAGE);
  const shipped = getCheckpointPrecision(query.model, catalog);
  const rows = items.map((row) => [
    [
      `${formatDeviceRange(row)} × `,
      renderCatalogLink(catalog, "silicon", row.silicon),
      mutedBlock(renderWeightsCell(row), `, ${row.server}`),
    ],
    ...METRICS.map((metric) => renderTimingCell(row, metric, query.percentile !== undefined)),
    formatNumberOrDash(row.user_tokens_per_second),
    row.setup ? renderSetupLink(row.setup, tag(row.tag)) : tag(row.tag),
    row.cost_per_hour?.toFixed(2) ?? "–",
    [
      `${plural(row.replicas, "replica")} of ${plural(row.devices, "card")}, `,
      row.rate
        ? `${formatNumber(row.rate)} requests/s each and at most ${formatNumberOrDash(row.max_rate)} within the targets. `
        : `${plural(row.batch, "user")} each. `,
      h("span", { class: "quiet" }, listPlanNotes(row, shipped).join(" ")),
    ],
  ]);
  return [
    renderTable("Plans", ["Deployment", "TTFT ms", "TPOT ms", "Tokens/s a user", "Basis", "Cost/hour", "Layout"], rows),
    pager,
  ];
}
