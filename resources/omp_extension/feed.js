// Follows `ninfer-tray status --json --watch`: one process, which prints a line for each change.
// It ends by itself when its pipe closes, so it does not outlive an agent that is killed.
// Our plugin for OpenCode has a copy of this module, which must therefore import no other.
import childProcess from "node:child_process";
import readline from "node:readline";

const RESTART_AFTER_MS = 30000;

/** Whether the agent has nothing of the turn's reply to show yet. */
export const isBeforeReply = (turn) => ["waiting", "loading", "reading"].includes(turn.stage);

export class Feed {
  /** The latest status. Undefined while the feed does not run. */
  status;
  #command;
  #onChange;
  #child;
  #startedAt = -Infinity;

  constructor(tokenCommand, onChange) {
    this.#command = [...tokenCommand.slice(0, -1), "status", "--json", "--watch"];
    this.#onChange = onChange;
  }

  /** The turns that run or wait, of all clients. */
  get turns() {
    return this.status?.activity?.requests ?? [];
  }

  /** Start it unless it runs. One that has failed, as in an upgrade, is not tried again at once. */
  start() {
    if (this.#child || performance.now() - this.#startedAt < RESTART_AFTER_MS) return;
    this.#startedAt = performance.now();
    const [program, ...words] = this.#command;
    const child = childProcess.spawn(program, words, { stdio: ["ignore", "pipe", "ignore"], windowsHide: true });
    this.#child = child;
    const forget = () => {
      if (this.#child !== child) return;
      this.#child = undefined;
      this.#take("null");
    };
    child.on("error", forget).on("close", forget).unref();
    child.stdout.unref?.();
    readline.createInterface({ input: child.stdout }).on("line", (line) => this.#child === child && this.#take(line));
  }

  stop() {
    this.#child?.kill();
    this.#child = undefined;
    this.#startedAt = -Infinity;
    this.status = undefined;
  }

  #take(line) {
    try {
      this.status = JSON.parse(line) ?? undefined;
      this.#onChange();
    } catch {
      // An error here would end the agent, for the sake of a line that is only shown.
    }
  }
}
