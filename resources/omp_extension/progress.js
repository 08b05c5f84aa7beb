// Says in the working line what a turn waits for, and in the footer how fast the model writes.
// Both are only drawn. Nothing of them is in the transcript or the prompt.
import { isOnGateway } from "./conversation.js";
import { Feed, isBeforeReply } from "./feed.js";
import { setup, shared } from "./setup.js";

const FOOTER_KEY = "ninfer-tray";
// A warm turn has its first token sooner, and the line would only flicker.
const QUIET_MS = 400;

export class Progress {
  #conversation;
  #feed = new Feed(setup.token_command, () => this.#show());
  /** When the request went out whose reply has not begun. */
  #askedAt;
  /** The app's name for the conversation, by which its ended turns are known. */
  #nameInHistory;
  #speed;
  #line;
  #footer;

  constructor(conversation) {
    this.#conversation = conversation;
  }

  /** Have the feed run for as long as a user looks at a conversation on our model. */
  look() {
    const { context, isSubAgent, model } = this.#conversation;
    if (context.mode !== "tui" || isSubAgent) return;
    if (isOnGateway(model)) this.#feed.start();
    else this.close();
    this.#show();
  }

  requestBegins() {
    this.#askedAt = performance.now();
  }

  /** Oh My Pi now writes the working line itself, and the feed would tell of the reply too late. */
  waitEnds() {
    if (this.#askedAt === undefined) return;
    this.#askedAt = undefined;
    this.#show();
  }

  close() {
    this.#feed.stop();
    this.#speed = undefined;
  }

  #show() {
    const { context, id } = this.#conversation;
    const subAgents = [...shared.conversations].filter((each) => each.isSubAgent).map((each) => each.id);
    const turns = this.#feed.turns.filter(({ session }) => session === id || subAgents.includes(session));
    const own = turns.find((turn) => turn.session === id && turn.kind === "main");
    this.#noteSpeed(own, turns);

    const hasWaited = performance.now() - this.#askedAt >= QUIET_MS;
    const line = hasWaited && own && isBeforeReply(own) ? own.sentence : undefined;
    if (line !== this.#line) context.ui.setWorkingMessage(line);
    this.#line = line;

    const footer = own ? this.#speedInWords() : (this.#otherWork(turns) ?? this.#speedInWords());
    if (footer !== this.#footer) context.ui.setStatus(FOOTER_KEY, footer);
    this.#footer = footer;
  }

  /** A short reply ends before the engine has reported a speed, so its record counts too. */
  #noteSpeed(own, turns) {
    this.#nameInHistory = own?.conversation ?? this.#nameInHistory;
    const writing = turns.find((turn) => !isBeforeReply(turn));
    const last = this.#feed.status?.activity?.last_turn;
    const isLastOurs = last?.conversation && last.conversation === this.#nameInHistory;
    if (writing) this.#speed = writing.tok_s ?? this.#speed;
    else if (isLastOurs) this.#speed = last.decode_tok_s ?? this.#speed;
  }

  #speedInWords() {
    return this.#speed ? `${this.#speed.toFixed(this.#speed < 10 ? 1 : 0)} tok/s` : undefined;
  }

  /** What has no working line of its own: a sub-agent's turn, a summary, or a warm-up while the user types. */
  #otherWork(turns) {
    const turn = turns.find(isBeforeReply);
    if (turn) return turn.kind === "sub_agent" ? `Sub-agent: ${turn.sentence}` : turn.sentence;
    return this.#feed.status?.state === "starting" ? "Loading the model" : undefined;
  }
}
