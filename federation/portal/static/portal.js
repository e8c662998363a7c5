// Every page works without this. It asks before what cannot be undone, fits tables, and keeps live pages fresh.
"use strict";

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// On a phone each cell needs its column's name. Elsewhere a table that is too wide must be reachable by keyboard.
function fitTables() {
  for (const box of document.querySelectorAll(".scroll")) {
    const table = box.querySelector("table"), heads = table.tHead.rows[0].cells;
    for (const cell of table.querySelectorAll("td")) {
      const head = heads[cell.cellIndex];
      cell.dataset.label = head.firstElementChild ? "" : head.textContent.trim().replace(/^./, (c) => c.toUpperCase());
      cell.toggleAttribute("data-empty", !cell.textContent.trim());
    }
    table.classList.add("labelled");
    if (box.scrollWidth > box.clientWidth) box.tabIndex = 0;
  }
}

const shown = {};

// replace swaps one part of the page, and keeps the focus and the tables' positions.
function replace(id, fresh) {
  const old = document.getElementById(id);
  if (!old || !fresh || shown[id] === fresh.innerHTML) return;
  const focusable = (part) => [...part.querySelectorAll("a, button, .scroll")];
  const focus = focusable(old).indexOf(document.activeElement), focused = document.activeElement;
  const offsets = [...old.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  shown[id] = fresh.innerHTML;
  old.replaceWith(fresh);
  fitTables();
  fresh.querySelectorAll(".scroll").forEach((box, i) => { box.scrollLeft = offsets[i] ?? 0; });
  if (focus < 0) return;
  // Never hand the focus to another button, such as Run where Cancel was.
  const same = (e) => e.id === focused.id && e.href === focused.href && e.tagName === focused.tagName;
  focusable(fresh).find(same)?.focus({ preventScroll: true });
}

async function follow() {
  for (let pause = 400; ; pause = Math.min(pause * 1.3, 3000)) {
    await new Promise((resume) => setTimeout(resume, pause));
    if (document.hidden || !getSelection().isCollapsed) continue;
    const reply = await fetch(location.href).catch(() => null);
    if (!reply || reply.status >= 500) continue; // the server may be restarting
    if (!reply.ok) return location.reload();
    const page = new DOMParser().parseFromString(await reply.text().catch(() => ""), "text/html");
    if (!page.querySelector("main")) continue;
    const live = page.querySelector("main[data-live]");
    for (const id of ["live", "tools"]) replace(id, page.getElementById(id));
    if (!live) return;
  }
}

fitTables();
if (document.querySelector("main[data-live]")) follow();
