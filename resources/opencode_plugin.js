// Made by NInfer Tray. `ninfer-tray agents undo opencode` removes it.
// It gives OpenCode the token for the local model, so that no file holds it, and keeps a proxy away from the
// requests for that model. It keeps a conversation's start the same from day to day, and can show progress.
import { execFile } from "node:child_process";
import { promisify } from "node:util";

const { endpoint, command, progress } = FACTS;
const TOKEN_MILLISECONDS = 5 * 60 * 1000;
let kept = { token: "", until: 0 };

async function token() {
  if (Date.now() > kept.until) {
    const { stdout } = await promisify(execFile)(command[0], command.slice(1), { windowsHide: true });
    kept = { token: stdout.trim(), until: Date.now() + TOKEN_MILLISECONDS };
  }
  return kept.token;
}

// INCLUDE bypass_proxy.js

// INCLUDE opencode_date.js

// INCLUDE omp_extension/feed.js

// INCLUDE opencode_toasts.js

export const NinferTray = async ({ client }) => {
  bypassProxy(new URL(endpoint).hostname);
  // `opencode run` has no screen for a toast.
  const toasts = progress && !process.argv.includes("run") ? new Toasts(client, command) : undefined;
  return {
    ...steadyDateHooks(),
    "chat.headers": async (input, output) => {
      // A project's file can give our provider another address, which must not get the token.
      if (input.model.providerID !== "ninfer" || input.provider?.options?.baseURL !== endpoint) return;
      toasts?.follow(input.sessionID);
      if (!process.env.NINFER_TRAY_TOKEN) output.headers.Authorization = `Bearer ${await token()}`;
    },
  };
};
