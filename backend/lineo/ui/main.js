// Shows the view that the address names, once the user is logged in.

import { here, remember } from "./address.js";
import { forgetToken, get, keepToken, linked, send, server, token } from "./api.js";
import { h, refill, succession } from "./dom.js";
import { job } from "./job/job.js";
import { empty, failure } from "./parts/states.js";
import { collection } from "./views/collection.js";
import { collections } from "./views/collections.js";
import { jobs } from "./views/jobs.js";
import { login } from "./views/login.js";
import { forgetDraft, submit } from "./views/submit.js";

const [main, nav, account, user] = ["main", "nav", "#account", "#user"].map((each) =>
  document.querySelector(each),
);
const nextSignal = succession(new AbortController().signal);
let loginHasEnded = false;

async function view({ parts: [section = "jobs", id, tab], query }, signal) {
  if (!token()) return login(show, loginHasEnded);
  if (!user.textContent) {
    const [root, me] = await Promise.all([get("", { signal }), get("me", { signal })]);
    server.root = linked(root, "self")[0].href;
    user.textContent = me.name;
  }
  if (section === "jobs") return id ? job(id, tab, signal) : jobs(signal);
  if (section === "collections") return id ? collection(id, signal) : collections(signal);
  if (section === "submit") return submit(query, signal);
  return [
    h("h1", "No such page"),
    empty("The address leads nowhere.", h("a", { href: "#/jobs" }, "See your jobs")),
  ];
}

async function show() {
  admit();
  const [place, signal] = [here(), nextSignal()];
  document.body.classList.add("busy");
  const content = await view(place, signal).catch((error) => [
    h("h1", "This cannot be shown"),
    failure(error, show),
  ]);
  if (signal.aborted) return;
  document.body.classList.remove("busy", "offline");
  nav.hidden = account.hidden = !token();
  for (const link of nav.children)
    link.ariaCurrent = link.hash === `#/${place.parts[0] ?? "jobs"}` ? "page" : null;
  const keptFocus = refill(main, content);
  const heading = main.querySelector("h1");
  document.title = `${heading.textContent} · Lineo`;
  if (keptFocus) return;
  heading.tabIndex = -1;
  (main.querySelector("[data-focus]") ?? heading).focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** For `lineo demo --open`. On a shared server, no link may put a user into another's account. */
function admit() {
  const given = here().query.get("token");
  if (given === null) return;
  remember({ token: null });
  if (location.hostname === "127.0.0.1" && !token()) keepToken(given);
}

function leave(unasked) {
  loginHasEnded = unasked;
  forgetToken();
  user.textContent = "";
  show();
}

account.querySelector("button").addEventListener("click", () => {
  send("DELETE", "credentials/basic", { authorization: `Bearer ${token()}` }).catch(() => {});
  forgetDraft();
  leave(false);
});
addEventListener("loginended", () => token() && leave(true));
addEventListener("hashchange", show);
show();
