// A model's page ranks its cards, and a card's page its models.

import { pick } from "es-toolkit";
import { h as createElement } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { CatalogSection } from "#catalog/names.js";
import { getCatalogEntries, requireCatalogKey } from "#catalog/names.js";
import { hasBothTimings } from "#dataset/serving/cells.js";
import { findSmallestDeployment, formatQuickMeasureCommand } from "#predict/coverage.js";
import type { PredictionDataset } from "#predict/dataset.js";
import { createDeploymentPredictor } from "#predict/deployment-setups.js";
import type { RankingRow } from "#predict/rankings.js";
import { getRankingKey, REFERENCE_WORKLOAD, SPEED_NAMES } from "#predict/rankings.js";
import type { Silicon } from "#schema/generated-types.js";
import { sortedBy } from "#util/collections.js";
import { formatNumber, plural } from "#util/format.js";
import { renderAsyncContent } from "../async-content.js";
import { renderCommandLine, renderGapList, toStandaloneCommand } from "../commands.js";
import type { Child, View } from "../dom.js";
import { collapsible, h, mutedBlock, mutedParagraph, notice, tag, userText } from "../dom.js";
import { renderFilterForm, renderNameSelect, renderSelect } from "../form.js";
import { renderCatalogLink, renderSetupLink } from "../links.js";
import {
  findSetupIndexes,
  loadCorrections,
  loadGaps,
  loadListedSetups,
  loadOverview,
  loadRankingRows,
  loadSiteCatalog,
} from "../load.js";
import { SECTION_LABELS } from "../names.js";
import type { Page, Route } from "../route.js";
import { paginate, renderTable, renderTableRow } from "../tables.js";
import { pickTerms } from "../terms.js";
import { formatUserSpeed, renderSpeedCell, renderWeightsCell, SPEED_TITLES } from "../value-cells.js";
import { renderEntryIntro } from "./entry.js";

const PRIORS_PER_PAGE = 10;
/** The rows that are open, so that Back finds them so. */
const opened = new Set<string>();

export async function renderRankingPage(axis: CatalogSection, { id = "", query }: Route): Promise<Page> {
  const [catalog, all, corrections] = await Promise.all([
    loadSiteCatalog(),
    loadRankingRows(axis, id),
    loadCorrections(),
  ]);
  const entry = getCatalogEntries(catalog, axis).get(requireCatalogKey(catalog, axis, id))!;
  const across = axis === "model" ? "silicon" : "model";
  const only = requireCatalogKey(catalog, across, query.get("only") || undefined);
  const by = SPEED_NAMES.find((name) => name === query.get("by")) ?? "decode";
  const ranks = sortedBy(
    all.filter((rank) => !only || rank[across] === only),
    ({ speeds }) => -(speeds[by]?.value ?? 0),
  );
  const header = [SECTION_LABELS[across], "Weights", ...SPEED_NAMES.map((name) => SPEED_TITLES[name]), "Setups"];
  const rows = ranks.map((rank) => {
    const name = [
      rank.devices > 1 && axis === "model" && `${rank.devices} × `,
      renderCatalogLink(catalog, across, rank[across]),
      rank.devices > 1 && axis !== "model" && ` on ${rank.devices}`,
    ];
    return createElement(RankRow, { key: getRankingKey(rank), rank, name, header }) as View;
  });
  const candidates: [Silicon, string][] =
    axis === "model"
      ? [...catalog.silicon.values()]
          .filter(({ key, type, variants }) => (only ? key === only : type !== "cpu" && !variants))
          .map((card) => [card, id])
      : (only ? [only] : (await loadOverview()).popular).map((model) => [entry as Silicon, model]);
  const unmeasured = candidates.filter(
    ([card, model]) => !all.some((rank) => rank.silicon === card.key && rank.model === model && !rank.offload),
  );
  const gaps = axis === "silicon" ? await loadGaps(id) : [];
  return {
    title: entry.name,
    intro: renderEntryIntro(axis, entry, all.length > 0, false),
    terms: pickTerms(
      "MEASURED",
      "FITTED",
      "PRIOR",
      "decode",
      "prefill",
      "throughput",
      ...(["offload", "speculative"] as const).filter((mark) => ranks.some((rank) => rank[mark])),
    ),
    form:
      (all.length > 1 || only) &&
      renderFilterForm(
        renderSelect("by", "Rank by", SPEED_NAMES, by),
        renderNameSelect(
          "only",
          across,
          all.map((rank) => rank[across]),
          catalog,
          only,
          "All",
        ),
      ),
    content: [
      rows.length > 0
        ? [
            renderTable("Ranking", header, rows),
            mutedParagraph(
              "Each figure is the best of the row's setups, with the lowest beneath it. It is ",
              tag("MEASURED"),
              " unless it is tagged ",
              tag("FITTED"),
              `: then it was carried from that setup's other cells to one user and a prompt of ${REFERENCE_WORKLOAD.prompt} tokens.`,
            ),
          ]
        : notice("Nobody has measured this yet."),
      priors(unmeasured, across, { catalog, setups: [], corrections }, query),
      gaps.length > 0 && [h("h2", {}, "Most wanted on this card"), renderGapList(gaps, catalog)],
    ],
  };
}

function RankRow({ rank, name, header }: { rank: RankingRow; name: Child; header: string[] }): Child {
  const [isOpen, setOpen] = useState(opened.has(getRankingKey(rank)));
  const flip = (): void => {
    opened[isOpen ? "delete" : "add"](getRankingKey(rank));
    setOpen(!isOpen);
  };
  const setups = useMemo(
    () =>
      renderAsyncContent(async () => {
        const own = (
          await loadListedSetups(await findSetupIndexes(pick(rank, ["silicon", "model", "weights"])))
        ).filter((setup) => getRankingKey(setup) === getRankingKey(rank));
        const rows = sortedBy(own, ({ speeds }) => -(speeds.decode?.value ?? 0)).map((setup) => [
          [
            renderSetupLink(setup.setup, `${setup.server} ${setup.server_version}`),
            mutedBlock(userText([setup.weights_variant, setup.variant].filter(Boolean).join(", "))),
          ],
          ...SPEED_NAMES.map((speed) => renderSpeedCell(speed, setup.speeds[speed])),
          tag(setup.status),
        ]);
        return renderTable("Its setups", ["Setup", ...SPEED_NAMES.map((speed) => SPEED_TITLES[speed]), "Status"], rows);
      }),
    [rank],
  );
  const toggle = h("button", { type: "button", "aria-expanded": isOpen, onClick: flip }, plural(rank.setups, "setup"));
  return [
    renderTableRow(header, [
      name,
      renderWeightsCell(rank),
      ...SPEED_NAMES.map((speed) => renderSpeedCell(speed, rank.speeds[speed])),
      toggle,
    ]),
    isOpen && h("tr", { class: "beneath" }, h("td", { class: "long", colSpan: header.length }, setups)),
  ];
}

/** What nobody has measured, and would load. */
function priors(
  pairs: [Silicon, string][],
  across: CatalogSection,
  tables: PredictionDataset,
  query: URLSearchParams,
): Child {
  const { catalog } = tables;
  const predicted = pairs.flatMap(([card, model]) => {
    const key = across === "model" ? model : card.key;
    const deployment = findSmallestDeployment(card, model, catalog);
    const answer =
      deployment &&
      createDeploymentPredictor(tables, deployment)?.predict({ ...REFERENCE_WORKLOAD, load: "closed_loop" });
    return answer && hasBothTimings(answer) ? [{ key, deployment, answer }] : [];
  });
  if (predicted.length === 0)
    return pairs.length === 1 && mutedParagraph("The model does not fit in this card's memory at a usual precision.");
  const { items, pager } = paginate(
    sortedBy(
      predicted,
      ({ deployment }) => deployment.devices,
      ({ answer }) => (across === "model" ? 0 : answer.tpot_ms),
    ),
    query,
    PRIORS_PER_PAGE,
  );
  const rows = items.map(({ key, deployment, answer }) => [
    [deployment.devices > 1 && `${deployment.devices} × `, renderCatalogLink(catalog, across, key)],
    `${deployment.weights}, ${deployment.server}`,
    [
      formatUserSpeed(answer.tpot_ms),
      mutedBlock(answer.tpot_interval_ms!.toReversed().map(formatUserSpeed).join(" to ")),
    ],
    formatNumber((1000 * REFERENCE_WORKLOAD.prompt) / answer.ttft_ms),
    collapsible(
      "Show the command that would measure it",
      renderCommandLine(toStandaloneCommand(formatQuickMeasureCommand(deployment))),
    ),
  ]);
  return [
    h("h2", {}, "Not measured yet ", tag("PRIOR")),
    mutedParagraph(
      `Predicted for one user and a prompt of ${REFERENCE_WORKLOAD.prompt} tokens. They are never ranked against measurements.`,
    ),
    renderTable(
      "Priors",
      [SECTION_LABELS[across], "Weights", SPEED_TITLES.decode, SPEED_TITLES.prefill, "Measure it"],
      rows,
    ),
    pager,
  ];
}
