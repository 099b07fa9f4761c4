// The login form.

import { get, keepToken } from "../api.js";
import { fill, h } from "../dom.js";
import { field } from "../parts/controls.js";
import { folded } from "../parts/lists.js";
import { failure, notice } from "../parts/states.js";

export function login(done, hasEnded) {
  const problem = h("div", hasEnded && notice("warning", "Your login has ended. Please log in again."));
  const input = (name, attributes) => h("input", { name, required: true, ...attributes });

  const form = (tokenFor, verb, ...fields) =>
    h("form.stack", { onsubmit: (event) => attempt(event, tokenFor) }, fields, h("button.primary", verb));

  async function attempt(event, tokenFor) {
    event.preventDefault();
    try {
      keepToken(await tokenFor(Object.fromEntries(new FormData(event.target))));
      done();
    } catch (error) {
      fill(problem, failure(error));
    }
  }

  return h(
    "section.card.login",
    h("h1", "Log in"),
    h(
      "p.faint",
      "The first account is admin. Its password is LINEO_PASSWORD, or was shown at the first start.",
    ),
    problem,
    form(
      byPassword,
      "Log in",
      field(
        "User name",
        input("username", { autocomplete: "username", autocapitalize: "none", "data-focus": true }),
      ),
      field("Password", input("password", { type: "password", autocomplete: "current-password" })),
    ),
    folded(
      "No password on this server?",
      h("p.faint", "Log in with the Python client, and paste its ", h("code", "connection.auth.bearer"), "."),
      form(
        byToken,
        "Use this token",
        field("Token", input("token", { autocomplete: "off", pattern: " *[!-~]+ *" })),
      ),
    ),
  );
}

async function byPassword({ username, password }) {
  const encoded = btoa(String.fromCodePoint(...new TextEncoder().encode(`${username}:${password}`)));
  return `basic//${(await get("credentials/basic", { authorization: `Basic ${encoded}` })).access_token}`;
}

async function byToken({ token }) {
  await get("me", { authorization: `Bearer ${token.trim()}` });
  return token.trim();
}
