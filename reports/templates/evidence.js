// Pictures of a failure: the tensors side by side, a heat map of the error, and the error by layer.

const toNumber = (value) => (value === "inf" ? Infinity : value === "-inf" ? -Infinity : Number(value ?? NaN));

function brief(value, digits) {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "nan" : value > 0 ? "inf" : "-inf";
  const rounded = Number(value.toPrecision(digits));
  const size = Math.abs(rounded);
  return size && (size < 1e-3 || size >= 1e5) ? rounded.toExponential().replace("e+", "e") : String(rounded);
}

function tensorView({ tensor, shape, worst = [], origin = [], expected, actual, budget }) {
  if (!expected?.length || !actual?.length) return null;
  const at = (rows, i, j) => toNumber(rows?.[i]?.[j]);
  // An integer beyond 2 ** 53 comes as text, since a number would round it.
  const isLong = (cell) => typeof cell === "string" && /^-?\d+$/.test(cell);
  // In budgets where the evidence has them, else absolute.
  const errors = expected.map((row, i) => row.map((_, j) => {
    const [want, got] = [at(expected, i, j), at(actual, i, j)];
    if ([expected, actual].some((rows) => isLong(rows[i]?.[j])) && [want, got].every(Number.isInteger)) {
      const distance = Math.abs(Number(BigInt(actual[i][j]) - BigInt(expected[i][j])));
      return distance && distance / (budget ? at(budget, i, j) : 1);
    }
    if (want === got || Object.is(want, got)) return 0;
    const error = Math.abs(got - want) / (budget ? at(budget, i, j) : 1);
    return Number.isNaN(error) ? Infinity : error;
  }));
  const limit = budget ? 1 : 0;
  const largest = errors.flat().reduce((most, error) => (Number.isFinite(error) ? Math.max(most, error) : most), 0);
  const heat = (error) => Math.min(1, budget ? Math.log(error) / Math.log(largest) : error / largest);
  const [top, left] = [origin.at(-2) ?? 0, origin.at(-1) ?? 0];
  const [worstRow, worstColumn] = [(worst.at(-2) ?? 0) - top, (worst.at(-1) ?? 0) - left];
  // Enough digits for the worst element to look wrong.
  const pair = [expected, actual].map((rows) => at(rows, worstRow, worstColumn));
  let digits = 4;
  while (digits < 17 && pair[0] !== pair[1] && brief(pair[0], digits) === brief(pair[1], digits)) digits++;

  const panel = (title, kind, cell) => html("div", { class: "card scroll" }, html("h3", {}, title),
    html("table", { class: `tensor ${kind}` },
      html("tr", {}, html("td"), expected[0].map((_, j) => html("th", { scope: "col" }, left + j))),
      errors.map((row, i) => html("tr", {}, html("th", { scope: "row" }, top + i), row.map((error, j) => {
        const td = cell(error, i, j);
        td.classList.toggle("over", error > limit && kind !== "expected");
        td.classList.toggle("worst", worst.length > 0 && i === worstRow && j === worstColumn);
        return td;
      })))));
  const hasLong = [expected, actual].flat(2).some(isLong);
  const values = (rows) => (_, i, j) => (hasLong ? html("td", {}, String(rows[i]?.[j]))
    : html("td", { title: at(rows, i, j) }, brief(at(rows, i, j), digits)));
  const shade = (error) => {
    const share = error <= limit ? 0 : 12 + 43 * (Number.isFinite(error) ? heat(error) : 1);
    return html("td", { style: `background: color-mix(in srgb, var(--fail) ${share}%, var(--page))` }, brief(error, 2));
  };
  const slice = origin.length > 2 ? ` Shown: part of [${origin.slice(0, -2).join(", ")}, :, :].` : "";
  return [
    html("h2", {}, tensor || "Tensor"),
    html("p", { class: "muted small" }, shape && `Shape [${shape.join(", ")}].`, slice,
      worst.length > 0 && ` The worst element, [${worst.join(", ")}], is boxed.`, " Wrong elements are bold."),
    html("div", { class: "panels" },
      panel("Expected", "expected", values(expected)),
      panel("Actual", "actual", values(actual)),
      panel(budget ? "Error, in budgets (over 1 fails)" : "Absolute error", "heat", shade)),
  ];
}

function layersView({ layers }) {
  if (!layers?.length) return null;
  const errors = layers.map((layer) => toNumber(layer.error));
  const first = errors.findIndex((error) => !(error <= 1));
  const highest = errors.reduce((most, error) => (Number.isFinite(error) ? Math.max(most, error) : most), 1);
  const [low, high] = [-3, Math.ceil(Math.log10(highest)) + 1];
  const [left, top, plot] = [64, 14, 170];
  const step = Math.max(18, Math.min(56, 1100 / layers.length));
  const right = left + step * layers.length;
  const y = (power) => top + (plot * (high - Math.max(low, Math.min(high, power)))) / (high - low);
  const stride = Math.ceil((high - low) / 7);
  const powers = Array.from({ length: high - low + 1 }, (_, i) => low + i).filter((power) => power % stride === 0);
  const caption = first < 0 ? "Every layer is within its budget."
    : `The first layer over its budget is ${layers[first].name} (${layers[first].op}).`;
  return [
    html("h2", {}, "Error by layer"),
    html("p", { class: "muted small" }, `${caption} In budgets, on a log scale.`),
    html("div", { class: "card scroll" },
      svg("svg", { class: "layers", width: right + 24, height: top + plot + 100, role: "img", "aria-label": caption },
        powers.map((power) => [
          svg("line", { x1: left, x2: right, y1: y(power), y2: y(power) }),
          svg("text", { x: left - 8, y: y(power) + 4, "text-anchor": "end" }, power ? brief(10 ** power, 1) : "budget"),
        ]),
        layers.map(({ name, op }, i) => {
          const x = left + step * i;
          const peak = Math.min(y(Number.isNaN(errors[i]) ? high : Math.log10(Math.abs(errors[i]))), y(low) - 1);
          const bar = { x: x + 3, y: peak, width: step - 6, height: y(low) - peak };
          const transform = `translate(${x + step / 2 + 3} ${y(low) + 10}) rotate(-50)`;
          return [
            svg("rect", { ...bar, class: errors[i] <= 1 ? "pass" : "fail" },
              svg("title", {}, `${name} (${op}): ${brief(errors[i], 3)} budgets`)),
            svg("text", { transform, "text-anchor": "end" }, String(name).slice(-16)),
          ];
        }),
        svg("line", { class: "limit", x1: left, x2: right, y1: y(0), y2: y(0) }))),
  ];
}
