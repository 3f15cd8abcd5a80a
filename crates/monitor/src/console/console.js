// The console's script. Names come from clients, so text reaches the page only as text nodes.

/**
 * @typedef {{name: string, cluster: string, link: string}} Server
 * @typedef {{server_id: string, server_name: string, gnatwire_version: string, now: string,
 *   uptime: string, mem?: number, cpu?: number, connections: number, subscriptions: number,
 *   slow_consumers: number, in_msgs: number, out_msgs: number, in_bytes: number,
 *   out_bytes: number}} Varz
 * @typedef {{cid: number, name?: string, account?: string, authorized_user?: string, ip?: string,
 *   port?: number, subscriptions: number, pending_bytes: number, in_msgs: number, out_msgs: number,
 *   rtt?: string, uptime: string}} Connection
 * @typedef {{account: string, name: string, storage: string, replicas: number, messages: number,
 *   bytes: number, last: number, consumers: number, leader: ?string, trouble: ?string}} Stream
 * @typedef {{lag: number, unacked: number, pulls: number, delivered: number, redeliveries: number,
 *   letters: number}} Figures
 * @typedef {{account: string, stream: string, name: string, leader: ?string, holdup: ?string,
 *   figures: ?Figures}} Consumer
 * @typedef {{varz: Varz, health: {error?: string}, servers: Server[], connections: Table<Connection>,
 *   streams?: Table<Stream>, consumers?: Table<Consumer>}} Data
 * @typedef {{x: number, y: number}} Point
 */
/**
 * @template Row
 * @typedef {{total: number, rows: Row[]}} Table
 */
/**
 * A heading, and a row's cell under it. A heading that starts with `#` is over numbers.
 * @template Row
 * @typedef {[string, (row: Row) => string | Element]} Column
 */

const INTERVAL_MS = 1000;
const PATIENCE_MS = 5000;
/** How many readings a chart shows. */
const HISTORY = 60;
/** The most clusters in the picture, and the most servers of each. */
const MOST_DRAWN = 12;

/** @type {Varz[]} */
let readings = [];
/** Each row's counters at the last reading and at this one, for its rates. */
let [before, counters] = [/** @type {Map<string, number>} */ (new Map()), new Map()];

/** @type {(selector: string) => HTMLElement} */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @type {(tag: string, classes: string, ...children: (string | Element)[]) => HTMLElement} */
function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  made.className = classes;
  made.append(...children);
  return made;
}

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: (string | Element)[]) => Element} */
function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, String(value)));
  made.append(...children);
  return made;
}

/** @type {(mood: string, text: string) => HTMLElement} */
const badge = (mood, text) => element("span", `badge ${mood}`, text);

/** @type {(value: number | undefined) => string} */
const count = (value) => (value === undefined ? "" : Math.round(value).toLocaleString("en"));

/** @type {(bytes: number) => string} */
function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @type {(from: Varz, to: Varz) => number} */
const seconds = (from, to) => Math.max(1, Date.parse(to.now) - Date.parse(from.now)) / 1000;

/**
 * How fast the counter that `key` names has grown since the last reading, if it was in that.
 * @type {(key: (string | number)[], value: number | undefined) => string}
 */
function rate(key, value) {
  const name = JSON.stringify(key);
  const [earlier, from, to] = [before.get(name), readings.at(-2), readings.at(-1)];
  counters.set(name, value);
  if (value === undefined || earlier === undefined || !from || !to) return "";
  return count(Math.max(0, value - earlier) / seconds(from, to));
}

/** @type {(field: "in_msgs" | "out_msgs" | "in_bytes" | "out_bytes") => number[]} */
const rates = (field) =>
  readings.slice(1).map((to, at) => {
    const from = readings[at] ?? to;
    return Math.max(0, to[field] - from[field]) / seconds(from, to);
  });

/** @type {(title: string, format: (value: number) => string, lines: Record<string, number[]>) => Element} */
function chart(title, format, lines) {
  const top = Math.max(1, ...Object.values(lines).flat());
  const picture = shape("svg", { viewBox: `0 0 ${HISTORY - 1} 100`, preserveAspectRatio: "none" });
  const legend = Object.entries(lines).flatMap(([name, values], index) => {
    const color = index ? "two" : "one";
    const points = values.map(
      (value, at) => `${HISTORY - values.length + at},${99 - (95 * value) / top}`,
    );
    picture.append(shape("polyline", { class: color, points: points.join(" ") }));
    return [element("span", "faint", `${name} `), element("b", color, format(values.at(-1) ?? 0))];
  });
  const heading = element("h2", "", `${title} `, element("small", "", `peak ${format(top)}`));
  return element("section", "", heading, ...legend, picture);
}

function drawCharts() {
  find("#charts").replaceChildren(
    chart("Messages a second", count, { in: rates("in_msgs"), out: rates("out_msgs") }),
    chart("Bytes a second", size, { in: rates("in_bytes"), out: rates("out_bytes") }),
    chart("Connections", count, { open: readings.slice(-HISTORY).map((it) => it.connections) }),
    chart("Memory", size, { resident: readings.slice(-HISTORY).map((it) => it.mem ?? 0) }),
  );
}

/**
 * @template Row
 * @param {string} id
 * @param {Table<Row> | undefined} table
 * @param {Column<Row>[]} columns
 */
function drawTable(id, table, columns) {
  find(`#${id}`).hidden = !table;
  if (!table) return;
  const { total, rows } = table;
  /** @type {(tag: string, heading: string, content: string | Element) => Element} */
  const cell = (tag, heading, content) => {
    const made = element(tag, heading.startsWith("#") ? "number" : "", content);
    // The whole of what is cut short.
    made.title = made.textContent ?? "";
    return made;
  };
  const head = element(
    "tr",
    "",
    ...columns.map(([name]) => cell("th", name, name.replace("#", ""))),
  );
  const body = rows.map((row) =>
    element("tr", "", ...columns.map(([name, of]) => cell("td", name, of(row)))),
  );
  find(`#${id} small`).textContent =
    total > rows.length ? `${rows.length} of ${count(total)}` : count(total);
  // Text that is being selected stays as it is.
  const selection = getSelection();
  if (selection?.toString() && selection.containsNode(find(`#${id}`), true)) return;
  find(`#${id} div`).replaceChildren(
    total ? element("table", "", head, ...body) : element("span", "faint", "None"),
  );
}

/** @type {(consumer: Consumer) => Element} */
function progress({ holdup, figures, leader }) {
  if (holdup) return badge(holdup === "no quorum" ? "bad" : "warn", holdup);
  if (!figures) return element("span", "faint", leader ? `led by ${leader}` : "unknown");
  return badge("good", figures.lag ? "delivering" : "up to date");
}

/** @type {Column<Consumer>[]} */
const CONSUMERS = [
  ["Consumer", (it) => it.name],
  ["Stream", (it) => it.stream],
  ["Account", (it) => it.account],
  ["State", progress],
  ["#Lag", (it) => count(it.figures?.lag)],
  ["#Unacknowledged", (it) => count(it.figures?.unacked)],
  ["#Pulls", (it) => count(it.figures?.pulls)],
  ["#Delivered/s", (it) => rate([it.account, it.stream, it.name], it.figures?.delivered)],
  ["#Redeliveries", (it) => count(it.figures?.redeliveries)],
  ["#Dead letters", (it) => count(it.figures?.letters)],
];

/** @type {Column<Stream>[]} */
const STREAMS = [
  ["Name", (it) => it.name.replace(/^(KV|OBJ)_/, "")],
  [
    "Kind",
    (it) =>
      it.name.startsWith("KV_") ? "key-value" : it.name.startsWith("OBJ_") ? "objects" : "stream",
  ],
  ["Account", (it) => it.account],
  ["State", (it) => (it.trouble ? badge("bad", it.trouble) : badge("good", "running"))],
  ["Storage", (it) => `${it.storage} × ${it.replicas}`],
  ["Leader", (it) => it.leader ?? ""],
  ["#Messages", (it) => count(it.messages)],
  ["#Size", (it) => size(it.bytes)],
  ["#Stored/s", (it) => rate([it.account, it.name], it.last)],
  ["#Consumers", (it) => count(it.consumers)],
];

/** @type {Column<Connection>[]} */
const CONNECTIONS = [
  ["Id", (it) => String(it.cid)],
  ["Name", (it) => it.name ?? ""],
  ["Account", (it) => it.account ?? "$G"],
  ["User", (it) => it.authorized_user ?? ""],
  ["Address", (it) => (it.ip ? `${it.ip.includes(":") ? `[${it.ip}]` : it.ip}:${it.port}` : "")],
  ["#Subscriptions", (it) => count(it.subscriptions)],
  ["#In/s", (it) => rate([it.cid, "in"], it.in_msgs)],
  ["#Out/s", (it) => rate([it.cid, "out"], it.out_msgs)],
  ["#Pending", (it) => size(it.pending_bytes)],
  ["#Round trip", (it) => it.rtt ?? ""],
  ["#Uptime", (it) => it.uptime],
];

/** @type {(at: Point, classes: string, text: string) => Element} */
function label(at, classes, text) {
  const shown = [...text].length > 24 ? `${[...text].slice(0, 23).join("")}…` : text;
  return shape("text", { ...at, class: classes }, shown, shape("title", {}, text));
}

/** @type {(from: Point, to: Point, kind: string) => Element} */
const line = (from, to, kind) =>
  shape(
    "line",
    { x1: from.x, y1: from.y, x2: to.x, y2: to.y, class: kind },
    shape("title", {}, kind),
  );

/**
 * A box for each cluster: its own in the middle, gateways to the left and leaf links to the right.
 * Lines are this server's links; the routes of other clusters are not known here.
 * @param {Server[]} servers
 */
function drawTopology(servers) {
  const isLeaf = (/** @type {Server} */ it) => it.link === "leaf" || it.link === "hub";
  const groupOf = (/** @type {Server} */ it) => {
    if (it.link === "self" || it.link === "route") return "1";
    // A leaf that is in no cluster gives its own name for one.
    if (isLeaf(it) && (!it.cluster || it.cluster === it.name))
      return `2${it.link === "hub" ? "hubs" : "leaf nodes"}`;
    const isGateway = servers.some(
      (other) => other.cluster === it.cluster && other.link === "gateway",
    );
    return (isGateway ? "0" : "2") + it.cluster;
  };
  const all = [
    ...Map.groupBy(
      servers.toSorted((a, b) => a.name.localeCompare(b.name)),
      groupOf,
    ),
  ];
  all.sort(([a], [b]) => a.localeCompare(b));
  const first = Math.max(0, all.findIndex(([key]) => key === "1") - MOST_DRAWN / 2);
  const [boxes, lines, marks] = /** @type {[Element[], Element[], Element[]]} */ ([[], [], []]);
  /** @type {Map<Server, Point>} */
  const places = new Map();
  const most = Math.min(MOST_DRAWN, Math.max(...all.map(([, members]) => members.length)));
  const radius = most > 1 ? 22 + 8 * most : 0;
  const [width, height] = [3 * radius + 170, 2 * radius + 76];
  const groups = all.slice(first, first + MOST_DRAWN);
  groups.forEach(([key, members], index) => {
    const middle = { x: index * (width + 40) + width / 2 + 1, y: radius + 44 };
    const drawn = members.filter((it, at) => at < MOST_DRAWN || it.link === "self");
    const name = key === "1" ? members[0]?.cluster || "single server" : key.slice(1);
    const more = members.length > drawn.length ? ` (${members.length})` : "";
    boxes.push(shape("rect", { x: middle.x - width / 2, y: 1, width, height, rx: 10 }));
    marks.push(label({ x: middle.x, y: 20 }, "faint", name + more));
    drawn.forEach((server, at) => {
      const [angle, reach] = [(2 * Math.PI * at) / drawn.length, drawn.length > 1 ? radius : 0];
      const place = {
        x: middle.x + 1.5 * reach * Math.sin(angle),
        y: middle.y - reach * Math.cos(angle),
      };
      places.set(server, place);
      marks.push(shape("circle", { cx: place.x, cy: place.y, r: 8, class: server.link }));
      marks.push(label({ x: place.x, y: place.y + 23 }, "", server.name));
    });
  });
  const own = [...places].find(([server]) => server.link === "self")?.[1];
  places.forEach(
    (place, { link }) =>
      own && link !== "self" && link !== "none" && lines.push(line(own, place, link)),
  );
  const extent = { width: groups.length * (width + 40) - 38, height: height + 2 };
  const about = {
    ...extent,
    role: "img",
    "aria-label": `${servers.length} servers in ${all.length} groups`,
  };
  find("#topology div").replaceChildren(shape("svg", about, ...boxes, ...lines, ...marks));
}

/** @type {(mood: string, text: string) => void} */
function showHealth(mood, text) {
  Object.assign(find("#health"), { className: `badge ${mood}`, textContent: text });
}

/** @param {Data} data */
function draw({ varz, health, servers, connections, streams, consumers }) {
  // A restarted server counts from zero.
  readings = [...readings.filter((it) => it.server_id === varz.server_id).slice(-HISTORY), varz];
  [before, counters] = [counters, new Map()];
  document.title = `${varz.server_name} · gnatwire`;
  find("#name").textContent = varz.server_name;
  showHealth(health.error ? "bad" : "good", health.error ?? "healthy");
  const facts = [
    `v${varz.gnatwire_version}`,
    `up ${varz.uptime}`,
    `${count(varz.subscriptions)} subscriptions`,
  ];
  facts.push(
    `${count(varz.slow_consumers)} slow consumers`,
    ...(varz.cpu === undefined ? [] : [`CPU ${count(varz.cpu)}%`]),
  );
  find("#facts").textContent = facts.join(" · ");
  drawCharts();
  drawTopology(servers);
  drawTable("consumers", consumers, CONSUMERS);
  drawTable("streams", streams, STREAMS);
  drawTable("connections", connections, CONNECTIONS);
}

async function refresh() {
  const query = new URLSearchParams({
    filter: /** @type {HTMLInputElement} */ (find("#filter")).value,
  });
  const data = await fetch(`console.json?${query}`, { signal: AbortSignal.timeout(PATIENCE_MS) })
    .then((response) => /** @type {Promise<Data>} */ (response.json()))
    .catch(() => null);
  document.body.classList.toggle("stale", !data);
  if (data) draw(data);
  else showHealth("bad", "the server does not answer");
}

for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
}
