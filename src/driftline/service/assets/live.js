// The live page. Server data is inserted as text nodes, never as HTML.
(() => {
  const REQUEST_LIMIT = 200, VISIBLE_REQUEST_COUNT = 8, POLL_INTERVAL_MS = 2000, CHART_INTERVAL_MS = 5000;
  const getElement = (id) => document.getElementById(id);
  const createElement = (tag, properties, ...children) => {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  };
  let queue = [], classes = [], currentRequest = null, lastLabeledRequest = null;
  let renderedQueueKey = "", renderedChartKey = "", chartRenderTime = 0;
  const labeledIds = new Set(); // filters the responses of polls that started before a label was submitted

  // JSON reviver: an integer id or class beyond Number.MAX_SAFE_INTEGER is kept as its source text.
  const preserveLargeInteger = (key, value, { source } = {}) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? source : value;

  // GET `path`, or POST `body` to it, and return the parsed response.
  async function fetchJson(path, body) {
    const headers = { "Content-Type": "application/json" };
    if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
    const response = await fetch(path, { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) });
    getElement("sign-in").hidden = response.status !== 401;
    const payload = JSON.parse(await response.text(), preserveLargeInteger);
    if (!response.ok) throw new Error(response.status === 401 ? "This server needs its token." : payload.detail);
    return payload;
  }

  const formatPrediction = ({ prediction, confidence }) =>
    prediction === null ? "none yet" : `${prediction} (${Math.round(100 * confidence)}%)`;
  const formatFeatureValue = (value) =>
    value === null ? "missing" : typeof value === "number" ? `${+value.toPrecision(12)}` : `${value}`;

  function renderQueue() {
    currentRequest = queue.find(({ id }) => id === currentRequest?.id) ?? queue[0] ?? null;
    const start = Math.max(0, queue.indexOf(currentRequest) - VISIBLE_REQUEST_COUNT + 2);
    const visibleRequests = queue.slice(start, start + VISIBLE_REQUEST_COUNT);
    const queueKey = JSON.stringify([currentRequest?.id, classes, visibleRequests.map(({ id }) => id)]);
    if (queueKey === renderedQueueKey) return; // replacing a button between mousedown and mouseup would lose the click
    renderedQueueKey = queueKey;
    getElement("row").hidden = getElement("queue-table").hidden = !currentRequest;
    if (!currentRequest) return;
    getElement("request-summary").replaceChildren(
      createElement("b", {}, `Row ${currentRequest.id}`), `: ${currentRequest.reason}. The model's guess: `,
      createElement("b", {}, formatPrediction(currentRequest)), ".");
    getElement("features").replaceChildren(...Object.entries(currentRequest.features).map(([name, value]) =>
      createElement("li", {}, createElement("span", {}, name), formatFeatureValue(value))));
    getElement("classes").replaceChildren(...classes.slice(0, 9).map((label, index) => createElement(
      "button", { className: label === currentRequest.prediction ? "predicted" : "", onclick: () => submitLabel(label) },
      createElement("kbd", {}, `${index + 1}`), `${label}`)));
    getElement("known-classes").replaceChildren(...classes.map((label) => createElement("option", { value: label })));
    getElement("queue-rows").replaceChildren(...visibleRequests.map((request) => createElement(
      "tr", { className: request === currentRequest ? "current" : "", onclick: () => selectRequest(request) },
      createElement("td", {}, `${request.id}`), createElement("td", {}, formatPrediction(request)),
      createElement("td", { className: "long" }, request.reason))));
  }

  function selectRequest(request) {
    currentRequest = request;
    renderQueue();
  }

  const skipRequest = () => selectRequest(queue[(queue.indexOf(currentRequest) + 1) % queue.length]);

  async function submitLabel(label) {
    const request = currentRequest;
    if (!request) return;
    labeledIds.add(request.id);
    skipRequest();
    queue = queue.filter(({ id }) => id !== request.id);
    renderQueue();
    try {
      const { outcomes: [outcome] } = await fetchJson("v1/labels", { labels: [{ id: request.id, label }] });
      if (outcome === "unknown") throw new Error("It has expired.");
      lastLabeledRequest = request;
      getElement("label-status").textContent = `Row ${request.id} is ${label}. Press U to change that.`;
    } catch (error) {
      labeledIds.delete(request.id);
      getElement("label-status").textContent = `Row ${request.id} was not labelled. ${error.message}`;
    }
    await refreshPage();
  }

  function reopenLastRequest() {
    if (!lastLabeledRequest) return;
    queue.unshift({ ...lastLabeledRequest, isReopened: true });
    labeledIds.delete(lastLabeledRequest.id);
    lastLabeledRequest = null;
    selectRequest(queue[0]);
  }

  async function renderCharts() {
    const { lead: summary, figures: metrics, sections } = await fetchJson("view");
    getElement("summary").textContent = summary;
    getElement("metrics").replaceChildren(...metrics.map(([name, value]) =>
      createElement("div", {}, createElement("dt", {}, name), createElement("dd", {}, value))));
    for (const [index, { title, text, chart }] of sections.entries()) {
      const existing = getElement("charts").children[index];
      const section = existing?.dataset.title === title ? existing : getElement("charts").insertBefore(
        createElement("section", {}, createElement("h2", {}, title), createElement("p", {}), createElement("figure", {})),
        existing ?? null);
      section.dataset.title = title;
      section.children[1].textContent = text;
      await drawFigure(section.children[2], chart);
    }
    document.body.dataset.drawn = "yes";
  }

  async function refreshPage() {
    try {
      const status = await fetchJson("v1/status");
      const [{ requests, open: openCount }, { events }] =
        await Promise.all([fetchJson(`v1/requests?limit=${REQUEST_LIMIT}`), fetchJson("v1/events?limit=50")]);
      getElement("error").hidden = true;
      getElement("content").hidden = false;
      classes = status.classes;
      queue = [...queue.filter(({ isReopened }) => isReopened), ...requests.filter(({ id }) => !labeledIds.has(id))];
      getElement("queue-status").textContent = openCount
        ? `${openCount.toLocaleString("en")} waiting. Press a class's number to label the row, or Enter to accept the guess.`
        : `No row is waiting. The model may ask about ${+(100 * status.budget).toPrecision(3)}% of the rows that it predicts.`;
      renderQueue();
      getElement("no-events").hidden = events.length > 0;
      getElement("events").replaceChildren(...events.toReversed().map(({ row, message }) => createElement(
        "tr", {}, createElement("td", { className: "numeric" }, `row ${row.toLocaleString("en")}`),
        createElement("td", { className: "long" }, message))));
      const chartKey = JSON.stringify([status.rows, status.labels, status.corrected, status.version]);
      if (chartKey !== renderedChartKey && Date.now() - chartRenderTime > CHART_INTERVAL_MS) {
        [renderedChartKey, chartRenderTime] = [chartKey, Date.now()];
        await renderCharts();
      }
    } catch (error) {
      getElement("error").textContent = error instanceof TypeError ? "The server does not answer. Trying again." : error.message;
      getElement("error").hidden = false;
    }
  }

  const classInput = getElement("new-class").elements[0];
  getElement("skip").onclick = skipRequest;
  getElement("new-class").onsubmit = (event) => {
    event.preventDefault();
    if (classInput.value.trim()) submitLabel(classInput.value.trim());
    classInput.value = "";
    document.activeElement.blur();
  };
  getElement("sign-in").onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.token = event.target.elements[0].value.trim();
    document.activeElement.blur();
    refreshPage();
  };
  document.onkeydown = (event) => {
    const isTyping = event.target.matches("input:not([type=range])");
    if (isTyping && event.key === "Escape") event.target.blur();
    if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    const key = event.key.toLowerCase(), prediction = currentRequest?.prediction ?? null;
    if (/^[1-9]$/.test(key) && key <= classes.length) submitLabel(classes[key - 1]);
    else if (key === "enter" && !event.target.matches("button") && prediction !== null) submitLabel(prediction);
    else if (key === "s") skipRequest();
    else if (key === "u") reopenLastRequest();
    else if (key === "n") classInput.focus();
    else return;
    event.preventDefault();
  };

  (async function pollServer() {
    if (!document.hidden) await refreshPage();
    setTimeout(pollServer, POLL_INTERVAL_MS);
  })();
})();
