import { uniqBy } from "es-toolkit";
import { METRICS } from "#dataset/serving/cells.js";
import { formatHardwareLabel } from "#dataset/serving/labels.js";
import type { PredictionDataset } from "#predict/dataset.js";
import type { Estimate, EstimateQuery, Estimates } from "#predict/estimate.js";
import { formatPriorHeading, listEstimateNotes, TAG_MEANINGS } from "#predict/estimate-text.js";
import { truncateText } from "#util/format.js";
import { renderAsyncContent } from "../async-content.js";
import { type Child, collapsible, h, link, mutedBlock, mutedParagraph, tag, userText } from "../dom.js";
import { createFormReader, renderCatalogSelect, renderFilterForm, renderSelect } from "../form.js";
import { createCellHref, renderAcceleratorLink, renderContributeLink, renderSetupLink } from "../links.js";
import { loadOverview, loadPredictionDataset, loadSiteCatalog } from "../load.js";
import { renderEquivalentCommand } from "../question/command-line.js";
import { createQueryForm } from "../question/form.js";
import { renderLoadCharts } from "../question/load-charts.js";
import { runInWorker } from "../question/worker-client.js";
import type { Page, Route } from "../route.js";
import { createHref } from "../route.js";
import { paginate, renderTable } from "../tables.js";
import { pickTerms } from "../terms.js";
import { formatNumberOrDash, renderTimingCell, renderWeightsCell } from "../value-cells.js";

const ROWS_PER_PAGE = 15;
const MEASURED_SHOWN = 8;
const LOADS = [
  ["burst", "burst"],
  ["closed_loop", "closed loop"],
] as const;

export async function renderEstimatePage({ query: url }: Route): Promise<Page> {
  const [catalog, overview] = await Promise.all([loadSiteCatalog(), loadOverview()]);
  // A price belongs to the card that it was typed for.
  if (url.has("priced") && url.get("priced") !== url.get("silicon")) url.delete("price");
  const reader = createFormReader(url);
  const { text, field, amount } = reader;
  const form = createQueryForm("estimate", reader, catalog, overview);
  const isBatch = form.demand === "count";
  return {
    title: "Estimate a workload",
    terms: pickTerms("TTFT", "TPOT", "p95", "batch", "burst", "closed loop", "open loop", "extrapolated"),
    form: renderFilterForm(
      form.first,
      renderCatalogSelect("silicon", catalog.silicon.values(), overview, text("silicon"), "Whole fleet"),
      isBatch && renderSelect("load", "Load", LOADS, text("load"), "Any"),
      field("devices", "Devices"),
      text("silicon") &&
        h(
          "div",
          { key: text("silicon") },
          field("price", "Price/device/hour"),
          h("input", { type: "hidden", name: "priced", value: text("silicon") }),
        ),
      form.last,
    ),
    content: renderAsyncContent(async (signal) => {
      const {
        question: { model, ...asked },
        count: batch,
        files,
      } = form.read();
      const load = isBatch ? (text("load") as EstimateQuery["load"]) : undefined;
      const query: EstimateQuery = {
        model,
        silicon: text("silicon"),
        batch,
        ...asked,
        load,
        devices: amount("devices"),
        price: amount("price"),
      };
      const tables = await loadPredictionDataset(model);
      signal.throwIfAborted();
      const { first, curve, prices, ...result } = await runInWorker("estimate", tables, query, files);
      return [
        answer(result, { ...query, prices }, tables, url),
        first && renderLoadCharts(curve!, `${formatHardwareLabel(first)} at ${first.weights}`),
        renderEquivalentCommand("estimate", query, files, prices),
      ];
    }),
  };
}

function answer(
  { estimates, nearby }: Estimates,
  query: EstimateQuery,
  { setups }: PredictionDataset,
  url: URLSearchParams,
): Child {
  const variants = new Map(setups.map(({ calibration }) => [calibration.setup, calibration.variant]));
  const priced = (query.price ?? query.prices) !== undefined;
  const header = [
    "Tag",
    "Card",
    "TTFT ms",
    "TPOT ms",
    "Tokens/s a user",
    "Output tokens/s",
    ...(priced ? ["Cost/M output tokens"] : []),
    "Basis",
  ];
  const rowOf = (row: Estimate): Child[] => [
    [tag(row.tag), row.extrapolated && row.setup && mutedBlock("extrapolated")],
    renderAcceleratorLink(row.silicon, formatHardwareLabel(row)),
    ...METRICS.map((metric) => renderTimingCell(row, metric, true)),
    formatNumberOrDash(row.user_tokens_per_second),
    formatNumberOrDash(row.tokens_per_second),
    ...(priced ? [formatNumberOrDash(row.cost_per_million_tokens)] : []),
    [
      row.setup
        ? [
            renderWeightsCell(row),
            " ",
            link(row.cell ? createCellHref(row.setup, row.cell) : createHref(`setup/${row.setup}`), row.server),
            mutedBlock(userText(truncateText(variants.get(row.setup)!, 80))),
          ]
        : renderContributeLink({ silicon: row.silicon, model: query.model }),
      mutedBlock(listEstimateNotes(row).join("; ")),
    ],
  ];
  const own = estimates.filter((row) => row.tag !== "PRIOR");
  const priors = estimates.filter((row) => row.tag === "PRIOR");
  const { items, pager } = paginate(priors, url, ROWS_PER_PAGE);
  const measured = (rows: Estimate[]): Child => renderTable("From measured setups", header, rows.map(rowOf));
  // One card's many setups would hide all the other cards.
  const first = (query.silicon ? own : uniqBy(own, formatHardwareLabel)).slice(0, MEASURED_SHOWN);
  const rest = own.filter((row) => !first.includes(row));
  return [
    own.length > 0 && [h("h2", {}, "From measured setups, each under its own conditions"), measured(first)],
    rest.length > 0 && collapsible(`${rest.length} more`, measured(rest)),
    priors.length > 0 && [
      h("h2", {}, formatPriorHeading(priors[0]!)),
      renderTable("Priors", header, items.map(rowOf)),
      pager,
    ],
    mutedParagraph(TAG_MEANINGS),
    query.silicon &&
      nearby.length > 0 && [
        h("h2", {}, "Measured nearby"),
        h(
          "ul",
          {},
          nearby.map(({ setup, label }) => h("li", {}, renderSetupLink(setup, label))),
        ),
      ],
  ];
}
