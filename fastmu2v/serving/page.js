"use strict";

const SOURCE_DESCRIPTIONS = {
  history: "From what they liked.",
  labels: "From who they are.",
  popular: "Nothing is known of them, so these are popular.",
};
const getElement = (id) => document.getElementById(id);
const likedTitles = new Map(); // by item id
let latestRequestId = 0; // responses can arrive out of order

// Ids and titles are appended as text nodes, so they are never parsed as HTML.
function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

async function fetchJson(path, requestBody) {
  const response = await fetch(path, {
    method: requestBody ? "POST" : "GET",
    headers: {
      "Content-Type": "application/json",
      Authorization: `Bearer ${getElement("token").value}`,
    },
    body: requestBody && JSON.stringify(requestBody),
  });
  if (response.status === 401) {
    getElement("login").hidden = false;
    throw new Error("Enter the server's token above.");
  }
  const responseBody = await response.json();
  if (!response.ok) throw new Error(responseBody.detail[0].msg);
  return responseBody;
}

function showError(error) {
  getElement("notes").textContent = error.message;
}

function getSelectedLabels(containerId) {
  const selects = [...getElement(containerId).querySelectorAll("select")];
  return Object.fromEntries(selects.filter(({ value }) => value).map(({ name, value }) => [name, value]));
}

function createItemRow(title, detail, buttonText, updateHistory) {
  const onclick = () => {
    updateHistory();
    refreshLists().catch(showError);
  };
  const button = createElement("button", { onclick, ariaLabel: `${buttonText} ${title}` }, buttonText);
  const texts = [createElement("span", {}, title), createElement("small", {}, detail)];
  return createElement("li", {}, ...texts, button);
}

async function refreshLists() {
  const requestId = ++latestRequestId;
  const historyRows = [...likedTitles].map(([itemId, title]) =>
    createItemRow(title, "", "Undo", () => likedTitles.delete(itemId)),
  );
  getElement("history").replaceChildren(...historyRows);
  const response = await fetchJson("recommend", {
    labels: getSelectedLabels("users"),
    where: getSelectedLabels("items"),
    history: [...likedTitles.keys()],
  });
  if (requestId !== latestRequestId) return;
  const itemRows = response.items.map(({ item_id: itemId, title, score }) => {
    const name = title || itemId;
    return createItemRow(name, score.toFixed(3), "Like", () => likedTitles.set(itemId, name));
  });
  getElement("list").replaceChildren(...itemRows);
  getElement("source").textContent = SOURCE_DESCRIPTIONS[response.source] ?? "No item is left to recommend.";
  getElement("notes").textContent = response.notes.join(" ");
}

function createFieldSelect([name, values]) {
  const options = ["", ...values].map((value) => createElement("option", { value }, value || "(any)"));
  const onchange = () => refreshLists().catch(showError);
  return createElement("label", {}, name, createElement("select", { name, onchange }, ...options));
}

async function initializePage() {
  for (const [containerId, fields] of Object.entries(await fetchJson("labels"))) {
    getElement(containerId).replaceChildren(...Object.entries(fields).map(createFieldSelect));
  }
  await refreshLists();
}

getElement("token").onchange = () => initializePage().catch(showError);
initializePage().catch(showError);
