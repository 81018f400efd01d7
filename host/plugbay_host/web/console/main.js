// Shows the console if there is a session, and the login page if not.

import { hasSession, logIn, sessionEvents } from "./core/api.js";
import { preferenceEvents } from "./core/preferences.js";
import { loginPage } from "./pages/login.js";
import { shell } from "./shell.js";

const root = document.getElementById("app");
let shown = new AbortController();

function show(problem) {
  shown.abort();
  shown = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (hasSession()) shell(root, shown.signal);
  else loginPage(root, problem);
}

async function useLoginLink() {
  const code = location.hash.slice("#login=".length);
  history.replaceState(null, "", "/#/");
  await logIn(code).catch((error) => show(error.message));
}

const isLoginLink = () => location.hash.startsWith("#login=");

sessionEvents.addEventListener("change", (event) => show(event.detail));
preferenceEvents.addEventListener("language", () => show());
addEventListener("hashchange", () => isLoginLink() && useLoginLink());
if (isLoginLink()) useLoginLink();
else show();
