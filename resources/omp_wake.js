// Written by `ninfer-tray omp connect`, and removed by `ninfer-tray omp undo`.
// Starts NInfer Tray's background runner if its model is in use and nothing answers, as after a reboot.
// The key command cannot: on Linux, Oh My Pi waits for all that a key command starts, and then ends it.
import { spawn } from "node:child_process";
import { connect } from "node:net";

const [program, ...words] = COMMAND;

const answers = ({ hostname, port }) =>
  new Promise((done) => {
    const socket = connect(Number(port), hostname, () => (socket.destroy(), done(true)));
    socket.on("error", () => done(false));
  });

async function wake(_event, { model }) {
  if (model?.provider !== "ninfer" || (await answers(new URL(model.baseUrl)))) return;
  await new Promise((done) => {
    spawn(program, words, { stdio: "ignore", windowsHide: true }).on("error", done).on("exit", done);
  });
}

export default function (omp) {
  omp.on("session_start", wake);
  omp.on("input", wake);
}
