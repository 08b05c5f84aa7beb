// Reaching NInfer Tray's gateway: past any proxy, and after a reboot.
import childProcess from "node:child_process";
import net from "node:net";
import { isOurs, setup } from "./setup.js";

/** Add the gateway to NO_PROXY. Bun would send even a request for 127.0.0.1 to the proxy in HTTP_PROXY. */
export function bypassProxies() {
  const names = ["NO_PROXY", "no_proxy"];
  const hosts = names.flatMap((name) => process.env[name]?.split(/[,\s]+/) ?? []).filter(Boolean);
  const list = hosts.includes("*") ? "*" : [...new Set([...hosts, setup.gateway_host])].join(",");
  for (const name of names) process.env[name] = list;
}

/**
 * Start the background service if our model is in use and nothing answers.
 * The key command cannot: on Linux, Oh My Pi waits for all that a key command starts, and then ends it.
 */
export async function startService(model) {
  if (!isOurs(model) || (await answers(new URL(model.baseUrl)))) return;
  const [program, ...words] = setup.token_command;
  await new Promise((done) => {
    const child = childProcess.spawn(program, words, { stdio: "ignore", windowsHide: true });
    child.on("error", done).on("exit", done);
  });
}

function answers({ hostname, port }) {
  return new Promise((done) => {
    const socket = net.connect(Number(port), hostname, () => {
      socket.destroy();
      done(true);
    });
    socket.on("error", () => done(false));
  });
}
