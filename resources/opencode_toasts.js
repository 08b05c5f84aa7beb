// Says in a toast what a turn waits for, once it has waited long enough for the user to wonder.
const TOAST_EVERY_MS = 1000;
const LOOKS_BEFORE_A_TOAST = 2;
const IDLE_LOOKS_BEFORE_STOP = 600;

class Toasts {
  #client;
  #feed;
  #sessions = new Set();
  #timer;
  /** How many looks in a row have found a turn of ours waiting, and how many none at all. */
  #waitingLooks = 0;
  #idleLooks = 0;

  constructor(client, tokenCommand) {
    this.#client = client;
    this.#feed = new Feed(tokenCommand, () => {});
  }

  /** A request of this session is about to go out. */
  follow(sessionId) {
    this.#sessions.add(sessionId);
    this.#idleLooks = 0;
    this.#feed.start();
    this.#timer ??= setInterval(() => this.#look().catch(() => {}), TOAST_EVERY_MS).unref();
  }

  async #look() {
    const turns = this.#feed.turns.filter(({ session }) => this.#sessions.has(session));
    const waiting = turns.find((turn) => ["main", "sub_agent"].includes(turn.kind) && isBeforeReply(turn));
    this.#waitingLooks = waiting ? this.#waitingLooks + 1 : 0;
    this.#idleLooks = turns.length ? 0 : this.#idleLooks + 1;
    if (this.#idleLooks >= IDLE_LOOKS_BEFORE_STOP) this.#stop();
    if (this.#waitingLooks < LOOKS_BEFORE_A_TOAST) return;
    // Each toast takes the place of the one before.
    const toast = { title: "NInfer Tray", message: waiting.sentence, variant: "info", duration: 1.5 * TOAST_EVERY_MS };
    await this.#client.tui.showToast({ body: toast });
  }

  #stop() {
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.#feed.stop();
  }
}
