"use strict";
// The data, the address and the filters. Text from a report reaches the page only as text nodes.

const NEW = new Set(["crash", "timeout", "fail"]);
const FAILING = new Set([...NEW, "known"]);
const FILTERS = ["q", "backend", "suite", "dtype", "status", "failures", "differences", "new"];
let data;

async function unpack(id) {
  const text = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

async function load() {
  data = await unpack("index");
  data.cells = new Map(data.cells.map(([subject, target, ...about]) => [`${subject}\n${target}`, about]));
  // A blamed baseline gets a column even if the run did not select it.
  const places = data.columns.place.values;
  data.blamedPlaces = data.columns.blamed.values.map((name) => {
    const found = places.findIndex(([, target]) => target === name);
    return name && found < 0 ? places.push([name.split("/")[0], name, ""]) - 1 : found;
  });
}

// A failure's evidence, its script and, for a cause's example, the bug report. Empty if they did not fit in the page.
async function detailsOf(row) {
  const chunk = `details-${data.chunk[row]}`;
  return document.getElementById(chunk) ? (await unpack(chunk))[row] : [];
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const placeName = ([, target, hardware]) => (hardware ? `${target} [${hardware}]` : target);

// A column holds each distinct value once, and for each result (a "row") its value's position.
const code = (name, row) => data.columns[name].codes[row];
const field = (name, row) => data.columns[name].values[code(name, row)];

// The targets that a result speaks of, each with its status. One that blames its baseline is itself right.
function sides(row) {
  const [own, blamed, status] = [code("place", row), data.blamedPlaces[code("blamed", row)], field("status", row)];
  return blamed < 0 ? [[own, status]] : [[own, "pass"], [blamed, status]];
}

const marks = (row) =>
  field("notes", row).filter(([topic]) => ["flaky", "batch-only"].includes(topic)).map(([topic, text]) =>
    [" ", html("span", { class: "tag void", title: text }, topic)]);
const factList = (facts) => html("dl", { class: "card" },
  facts.filter(Boolean).map(([label, ...value]) => [html("dt", {}, label), html("dd", {}, value)]));
const searchWords = (state) => (state.q ?? "").toLowerCase().split(/\s+/).filter(Boolean);

function statusTag(status, text = data.statuses[status][0]) {
  return html("span", { class: `tag ${status}` }, `${data.statuses[status][1]} ${text}`);
}

const readAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const address = (state) =>
  "#" + new URLSearchParams(Object.entries(state).filter(([, value]) => value !== "" && value !== undefined));
const resultAddress = (row) => address({ view: "result", id: data.id[row], hardware: field("place", row)[2] });

// The rows that the search and the selections leave, before the three "only" switches.
function select(state) {
  let rows = Array.from(data.id.keys());
  const keep = (name, wanted, key = (value) => value) => {
    if (!wanted) return;
    const { values, codes } = data.columns[name];
    const matches = values.map((value) => key(value).toWellFormed() === wanted);
    rows = rows.filter((row) => matches[codes[row]]);
  };
  for (const name of ["suite", "dtype", "subject", "status"]) keep(name, state[name]);
  keep("place", state.backend, (place) => place[0]);
  keep("route", state.route, (route) => (route === "every-route" ? state.route : route));
  if (state.target) {
    const named = data.columns.place.values.map((place) => placeName(place).toWellFormed() === state.target);
    rows = rows.filter((row) => sides(row).some(([place]) => named[place]));
  }
  if (state.cause) rows = rows.filter((row) => data.cause[row] === Number(state.cause));
  for (const word of searchWords(state)) {
    const has = (text) => String(text).toLowerCase().includes(word);
    const columns = ["subject", "diagnosis", "message", "place", "names", "notes"].map((name) => data.columns[name]);
    const found = columns.map(({ values, codes }) => [values.map(has), codes]);
    const causes = data.causes.map((cause) => has([cause.known, data.defects[cause.known]?.summary]));
    rows = rows.filter(
      (row) => found.some(([hits, codes]) => hits[codes[row]]) || causes[data.cause[row]] || has(data.id[row]),
    );
  }
  return rows;
}

// The cases that were judged on several of the backend's targets, or of all targets, and not alike.
function differingCases(backend) {
  const verdicts = new Map();
  const differing = new Set();
  for (const row of select({ backend })) {
    const status = field("status", row);
    if (status !== "pass" && !FAILING.has(status)) continue;
    if (field("blamed", row)) differing.add(data.case[row]);
    const verdict = status === "pass" ? -1 : code("diagnosis", row);
    if (!verdicts.has(data.case[row])) verdicts.set(data.case[row], verdict);
    else if (verdicts.get(data.case[row]) !== verdict) differing.add(data.case[row]);
  }
  return differing;
}

function applySwitches(rows, state) {
  if (state.failures) rows = rows.filter((row) => FAILING.has(field("status", row)));
  if (state.new) rows = rows.filter((row) => NEW.has(field("status", row)));
  if (!state.differences) return rows;
  const differing = differingCases(state.backend);
  return rows.filter((row) => differing.has(data.case[row]));
}
