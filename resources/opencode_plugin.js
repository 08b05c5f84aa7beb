// Made by NInfer Tray. `ninfer-tray agents undo opencode` removes it.
// It gives OpenCode the token for the local model, so that no file holds it,
// and it keeps a proxy away from the requests for that model.
import { execFile } from "node:child_process";
import { promisify } from "node:util";

const { endpoint, command } = FACTS;
const TOKEN_MILLISECONDS = 5 * 60 * 1000;
let kept = { token: "", until: 0 };

async function token() {
  if (Date.now() > kept.until) {
    const { stdout } = await promisify(execFile)(command[0], command.slice(1), { windowsHide: true });
    kept = { token: stdout.trim(), until: Date.now() + TOKEN_MILLISECONDS };
  }
  return kept.token;
}

BYPASS_PROXY

export const NinferTray = async () => {
  bypassProxy(new URL(endpoint).hostname);
  return {
    "chat.headers": async (input, output) => {
      // A project's file can give our provider another address, which must not get the token.
      if (input.model.providerID !== "ninfer" || input.provider?.options?.baseURL !== endpoint) return;
      if (!process.env.NINFER_TRAY_TOKEN) output.headers.Authorization = `Bearer ${await token()}`;
    },
  };
};
