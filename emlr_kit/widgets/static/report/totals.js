// New rows against the model: the running total of actual less expected, and the departures.
import { axes, extent, linear, tickRoom } from "../shared/axes.js";
import { brief, counted, hint, html, legendEntry, svg } from "../shared/dom.js";

const [TOTAL_HEIGHT, TOTAL_TICK] = [140, 26]; // pixels

export function newRowsPart(newRows, scene) {
  const { places, total, band, departures, moreDepartures } = newRows;
  const chart = html("div");

  function draw() {
    const width = chart.clientWidth;
    const y = linear(extent([0, ...total, ...(band?.flat() ?? [])]), [TOTAL_HEIGHT - 20, 4]);
    const x = linear(extent(places, 0), [tickRoom(y, TOTAL_TICK), width - 34]);
    const along = (values) => values.map((value, at) => `${x(places[at])},${y(value)}`);
    const path = (kind, d) => svg("path", { class: `emlr-${kind}`, d });
    const shades = newRows.shaded.map(([start, end]) => {
      const box = { x: x(start), width: Math.max(x(end) - x(start), 2), y: y.end };
      return svg("rect", { class: "emlr-departure", ...box, height: y.start - y.end });
    });
    const across = { scale: x, title: "", kind: scene.dateOf ? "dates" : "rows" };
    const shapes = [
      axes(across, { scale: y, title: "", room: TOTAL_TICK }),
      ...shades,
      band && path("interval", `M${[...along(band[1]), ...along(band[0]).reverse()].join("L")}Z`),
      path("zero", `M${x.start},${y(0)}H${x.end}`),
      path("effect", `M${along(total).join("L")}h0`),
    ];
    chart.replaceChildren(
      svg("svg", { viewBox: `0 0 ${width} ${TOTAL_HEIGHT}`, role: "img" }, shapes),
    );
  }

  const line = (cells) =>
    html(
      "tr",
      {},
      cells.map((cell) => html("td", {}, cell)),
    );
  const keys = [
    legendEntry("var(--predicted)", "running total of actual − expected"),
    band && legendEntry("var(--interval)", `${brief(100 * scene.coverage)}% interval`),
    departures.length > 0 && legendEntry("var(--departure)", "departure from the model"),
  ];
  const table = html(
    "table",
    { class: "emlr-departures" },
    html("thead", {}, line(["departure from", "to", "mean", "total"])),
    html("tbody", {}, departures.map(line)),
  );
  const body = [
    html("p", {}, newRows.sentence),
    chart,
    html("div", { class: "emlr-keys" }, keys),
    departures.length > 0 && table,
    moreDepartures > 0 && hint(`Not listed: ${counted(moreDepartures, "smaller departure")}.`),
  ];
  return { title: newRows.title, body, draw };
}
