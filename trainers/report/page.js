// Draws the charts that are in view, and on a live page fetches the content anew.
"use strict";

const POLL_MS = 2000;
const main = document.querySelector("main");
const drawn = new WeakMap(); // What each chart shows now, so that it is drawn again only after a change.
const inView = new Set();
const chosen = new Map(); // By behavior, the earlier run that the reader has chosen to compare with.
const dark = matchMedia("(prefers-color-scheme: dark)");

function draw(chart) {
  const axis = document.querySelector("input[name=axis]:checked").value;
  const state = [axis, dark.matches, document.documentElement.className, chart.clientWidth, chart.dataset.figure].join();
  if (drawn.get(chart) === state) return;
  drawn.set(chart, state);

  const style = getComputedStyle(chart);
  const colour = (name) => style.getPropertyValue(name).trim();
  const { data, layout } = JSON.parse(chart.dataset.figure);
  if (data.some((trace) => trace.minutes)) {
    layout.xaxis.title = { text: axis, standoff: 4 };
    layout.xaxis.hoverformat = axis === "steps" ? ",.0f" : ".1f";
    if (axis === "minutes") data.forEach((trace) => (trace.x = trace.minutes));
  }
  const axes = { gridcolor: colour("--line"), zerolinecolor: colour("--muted"), automargin: true };
  const theme = {
    paper_bgcolor: "transparent",
    plot_bgcolor: colour("--card"),
    font: { family: style.fontFamily, size: 11, color: colour("--muted") },
    hoverlabel: { bgcolor: colour("--card"), bordercolor: colour("--line"), font: { color: colour("--text") }, namelength: -1 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    margin: { l: 8, r: 12, t: 8, b: 8 },
    xaxis: { ...axes, showgrid: false, zeroline: false, spikethickness: 1, spikecolor: colour("--muted") },
    yaxis: axes,
  };
  const size = { width: chart.clientWidth, height: chart.clientHeight };
  // While uirevision stays the same, Plotly keeps the reader's zoom and hidden lines.
  Plotly.react(chart, data, { ...layout, ...size, template: { layout: theme }, uirevision: axis }, { displayModeBar: false });
}

function drawAll() {
  inView.forEach((chart) => chart.clientWidth && draw(chart));
}

const observer = new IntersectionObserver((entries) => {
  entries.forEach((entry) => (entry.isIntersecting ? inView.add(entry.target) : inView.delete(entry.target)));
  drawAll();
}, { rootMargin: "200px" });

function watchCharts() {
  main.querySelectorAll(".chart").forEach((chart) => observer.observe(chart));
}

function discard(node) {
  if (node instanceof Element) {
    for (const chart of [node, ...node.querySelectorAll(".chart")].filter((each) => each.matches(".chart"))) {
      observer.unobserve(chart);
      inView.delete(chart);
      Plotly.purge(chart);
    }
  }
  node.remove();
}

// Changes only what differs, so that the scroll position, open sections and a selection survive an update.
function update(parent, fresh) {
  const key = (node) => `${node.nodeName} ${node.dataset?.key ?? ""} ${node.classList?.[0] ?? ""}`;
  const old = [...parent.childNodes];
  [...fresh.childNodes].forEach((wanted, place) => {
    const index = old.findIndex((node) => key(node) === key(wanted));
    const node = index < 0 ? wanted : old.splice(index, 1)[0];
    if (parent.childNodes[place] !== node) parent.insertBefore(node, parent.childNodes[place] ?? null);
    if (node === wanted) return;
    if (!(node instanceof Element)) {
      if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    } else if (node.matches(".chart")) {
      node.dataset.figure = wanted.dataset.figure;
    } else {
      for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
        if (name === "open") continue;
        if (wanted.hasAttribute(name)) node.setAttribute(name, wanted.getAttribute(name));
        else node.removeAttribute(name);
      }
      update(node, wanted);
    }
  });
  old.forEach(discard);
}

function showComparisons() {
  for (const select of main.querySelectorAll(".comparison select")) {
    const section = select.closest("section");
    select.value = chosen.get(section.dataset.key);
    select.selectedIndex = Math.max(select.selectedIndex, 0);
    section.querySelectorAll("[data-earlier]").forEach((part) => (part.hidden = part.dataset.earlier !== select.value));
  }
}

// Whatever the reader looks at stays where it is, however much comes or goes above it.
function keepingPlace(change) {
  const top = (part) => part.getBoundingClientRect().top;
  const parts = scrollY ? [...main.querySelectorAll("h2, h3, figure, summary, table")] : [];
  const places = parts.filter((part) => part.offsetHeight && top(part) >= 0).map((part) => [part, top(part)]);
  change();
  const [part, before] = places.find(([each]) => each.offsetHeight) ?? [];
  if (part) scrollBy(0, top(part) - before);
}

// Paper shows everything at once, and in its own width and colours.
function layOutForPaper() {
  const closed = [...main.querySelectorAll("details:not([open])")];
  const place = scrollY;
  const switchTo = (isPaper) => {
    document.documentElement.classList.toggle("paper", isPaper);
    closed.forEach((details) => (details.open = isPaper));
  };
  switchTo(true);
  main.querySelectorAll(".chart").forEach(draw);
  addEventListener("afterprint", () => (switchTo(false), scrollTo(0, place), drawAll()), { once: true });
}

async function poll(shown) {
  let html = shown;
  try {
    if (!document.hidden) {
      const response = await fetch("content");
      if (response.ok) html = await response.text();
      document.body.classList.remove("ended");
    }
  } catch {
    document.body.classList.add("ended");
  }
  setTimeout(poll, POLL_MS, html);
  if (html !== shown) {
    keepingPlace(() => {
      update(main, new DOMParser().parseFromString(html, "text/html").body);
      showComparisons();
    });
    watchCharts();
    drawAll();
  }
}

dark.addEventListener("change", drawAll);
addEventListener("resize", drawAll);
document.querySelector(".axis").addEventListener("change", drawAll);
addEventListener("beforeprint", layOutForPaper);
// Plotly would take a swipe for a zoom. A tap still reaches it, as a click.
main.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
main.addEventListener("change", ({ target }) => {
  chosen.set(target.closest("section").dataset.key, target.value);
  showComparisons();
});
watchCharts();
if (document.body.classList.contains("live")) setTimeout(poll, POLL_MS, "");
