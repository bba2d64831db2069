// Keeps an open page current, so that a number on the screen is never one that has been replaced.
// Every page works without it.
"use strict";

const regions = () => [...document.querySelectorAll("[data-live]")];
const lastSent = new Map(regions().map((region) => [region.id, region.outerHTML]));

function replaceRegions(page) {
  const focused = document.activeElement;
  const opened = [...document.querySelectorAll("details[open]")].map((details) => details.id);
  for (const region of regions()) {
    const fresh = page.getElementById(region.id);
    if (fresh.outerHTML === lastSent.get(region.id) || region.querySelector("form[data-edited]")) continue;
    lastSent.set(region.id, fresh.outerHTML);
    region.replaceWith(fresh);
    if (fresh.dataset.announce) document.getElementById("announcement").textContent = fresh.dataset.announce;
  }
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  if (!focused.isConnected) {
    const same = document.getElementById(focused.id) ?? [...document.links].find((a) => a.href === focused.href);
    same?.focus({ preventScroll: true });
  }
  document.body.dataset.version = page.body.dataset.version;
}

async function refresh() {
  const url = new URL(location.href);
  url.searchParams.set("poll", document.body.dataset.version);
  let answered = true;
  try {
    const reply = await fetch(url, { redirect: "manual", signal: AbortSignal.timeout(30000) });
    // Signed out, or the case is gone: the page itself will say which.
    if (reply.type === "opaqueredirect" || reply.status === 404) location.replace(location.pathname + location.search);
    else if (reply.status === 200) replaceRegions(new DOMParser().parseFromString(await reply.text(), "text/html"));
    else answered = reply.ok;
  } catch {
    answered = false;
  }
  document.getElementById("offline").hidden = answered;
}

async function watch() {
  for (;;) {
    await new Promise((wake) => {
      setTimeout(wake, document.querySelector("#identity .queued") ? 400 : 3000);
      document.onvisibilitychange = wake;
    });
    await refresh();
  }
}

document.addEventListener("input", (event) => {
  if (event.target.form?.method === "post") event.target.form.dataset.edited = "";
});
watch();
