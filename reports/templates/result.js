// One result's page.

async function resultView(state) {
  const row = data.id.findIndex((id, row) =>
    id.toWellFormed() === state.id && field("place", row)[2].toWellFormed() === (state.hardware ?? ""));
  if (row < 0) return html("p", { class: "notice known" }, `This report has no result ${state.id ?? ""}`);
  const chunk = `details-${data.chunk[row]}`;
  const included = document.getElementById(chunk) !== null;
  const [evidence, script] = included ? (await unpack(chunk))[row] : [{}, ""];
  const [status, place, path] = ["status", "place", "script"].map((name) => field(name, row));
  return [
    html("div", { class: `verdict ${status}` },
      html("h1", {}, `${data.statuses[status][1]} ${field("diagnosis", row) || data.statuses[status][0]}`),
      html("p", {}, html("b", {}, field("subject", row)), ` on ${placeName(place)}, ${field("dtype", row)}`)),
    field("message", row) && html("pre", { class: "card message" }, field("message", row)),
    html("dl", { class: "card" },
      resultFacts(row).map(([label, ...value]) => [html("dt", {}, label), html("dd", {}, value)])),
    tensorView(evidence),
    layersView(evidence),
    field("rerun", row) && listing("Rerun this check", field("rerun", row), "message rerun"),
    script && listing("Reproduce", script, "script", path),
    data.chunk[row] >= 0 && !included && html("p", { class: "notice void" },
      "To keep this file small, this failure's evidence is only in results.json",
      path && [", and its script is ", html("a", { href: path }, path)], "."),
  ];
}

function resultFacts(row) {
  const facts = [["Check", html("code", {}, data.id[row])]];
  const cause = data.causes[data.cause[row]];
  if (cause?.known) {
    facts.push(["Known defect", html("code", {}, cause.known), ` ${cause.summary} `,
      cause.upstream && html("a", { href: cause.upstream, rel: "noreferrer" }, "upstream report")]);
  }
  if (cause) {
    const size = data.cause.filter((number) => number === data.cause[row]).length;
    const href = address({ view: "results", cause: data.cause[row] });
    facts.push(["Same cause", html("a", { href }, counted(size, "result")), `: ${cause.title}`]);
  }
  if (field("blamed", row)) facts.push(["Wrong side", field("blamed", row)]);
  facts.push(...field("notes", row));
  const others = Array.from(data.id.keys()).filter((other) => other !== row && data.case[other] === data.case[row]);
  if (others.length) {
    facts.push(["Other targets", html("div", { class: "counts" }, others.slice(0, 100).map((other) => {
      const status = field("status", other);
      const [label, symbol] = data.statuses[status];
      return html("a", { class: `count ${status}`, href: resultAddress(other), title: label },
        `${symbol} ${placeName(field("place", other))}`);
    }))]);
  }
  return facts;
}

function listing(title, text, kind, path) {
  const block = html("pre", { class: `card ${kind}`, tabindex: 0 }, text);
  const button = (label, onclick) => Object.assign(html("button", { type: "button" }, label), { onclick });
  const copy = button("Copy", async () => {
    try {
      await navigator.clipboard.writeText(text);
      copy.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(block);
      copy.textContent = "Selected";
    }
  });
  const download = path && button("Download", () => {
    const href = URL.createObjectURL(new Blob([text], { type: "text/x-python" }));
    html("a", { href, download: path.split("/").pop() }).click();
  });
  return [html("h2", {}, title, copy, download), block];
}
