// Gives the engine a head start: it can wake and read a conversation while the user is still typing.
import { isOnGateway } from "./conversation.js";
import { IDENTITY } from "./identity.js";

// No text of the user's can be taken for it.
const THROW_AWAY = `<opening ${crypto.randomUUID()}>`;
const TYPING_EVERY_MS = 5000;
const GATEWAY_TIMEOUT_MS = 10000;

/** Whether this is the request that `HeadStart` had Oh My Pi build. */
export function isOpening(payload) {
  const content = (payload.messages ?? payload.input)?.at?.(-1)?.content;
  const text = typeof content === "string" ? content : content?.at?.(-1)?.text;
  return Boolean(text?.endsWith(THROW_AWAY));
}

export class HeadStart {
  #conversation;
  /** All that the prompt's head depended on when the gateway was last shown it. */
  #shown;
  #opening;
  #draft = "";
  #typingToldAt = -Infinity;

  constructor(conversation) {
    this.#conversation = conversation;
  }

  /** Look at what the user is doing, and tell the gateway if that is news. */
  async look() {
    const { context, isSubAgent, model } = this.#conversation;
    const hasUser = !isSubAgent && !["print", "json"].includes(context.mode);
    if (!hasUser || !isOnGateway(model) || !context.isIdle() || this.#opening) return;
    const draft = context.ui.getEditorText?.() ?? "";
    // What starts with a slash, an exclamation mark or a dollar is a command, and goes to no model.
    const isTyping = draft !== this.#draft && /^\s*[^\s/!$]/.test(draft);
    this.#draft = draft;
    const isNewSession = this.#shown?.session !== this.#conversation.id;
    if (isNewSession || (isTyping && this.#shown.head && this.#shown.head !== this.#head())) await this.#open();
    if (isTyping) await this.#tellTyping();
  }

  /** A real turn shows the gateway all that an opening would. */
  turnBegins() {
    this.#shown = { session: this.#conversation.id };
    this.#typingToldAt = -Infinity;
    this.#opening?.abort();
  }

  /** Send the request that `#open` had Oh My Pi build. Its own sending is stopped, since no reply comes. */
  async sendOpening(payload) {
    const [key, route] = payload.messages ? ["messages", "chat/completions"] : ["input", "responses"];
    const opening = {
      ...payload,
      // Before the last message stands a note of Oh My Pi's on side questions, which no real turn has.
      [key]: payload[key].toSpliced(-2, 1),
      [IDENTITY]: { ...payload[IDENTITY], kind: "main", opening: true },
    };
    const isWanted = this.#opening && !this.#opening.signal.aborted;
    this.#opening?.abort();
    if (isWanted) await this.#post(route, opening);
    return opening;
  }

  /** The tools of MCP servers, for one, arrive some time after the start. */
  #head() {
    const { omp, context, selector } = this.#conversation;
    return JSON.stringify([selector, omp.getThinkingLevel(), omp.getActiveTools(), context.getSystemPrompt()]);
  }

  /** Only a request that Oh My Pi builds has the very tools and system prompt that the first turn will have. */
  async #open() {
    const { context, session, id } = this.#conversation;
    this.#shown = { session: id, head: this.#head() };
    const asker = [context, session].find((each) => each?.runEphemeralTurn);
    if (!asker) return;
    this.#opening = new AbortController();
    try {
      // A reply comes only from a version that sends this request past our hook.
      const onTextDelta = () => this.#opening?.abort();
      await asker.runEphemeralTurn({ promptText: THROW_AWAY, signal: this.#opening.signal, onTextDelta });
    } catch {
      // It always ends aborted.
    } finally {
      this.#opening = undefined;
    }
  }

  async #tellTyping() {
    if (performance.now() - this.#typingToldAt < TYPING_EVERY_MS) return;
    this.#typingToldAt = performance.now();
    await this.#post("warm", { session: this.#conversation.id });
  }

  /** A head start that fails costs nothing, and the turn itself will show what is wrong. */
  async #post(route, body) {
    const { context, model } = this.#conversation;
    if (!isOnGateway(model)) return;
    const key = await context.modelRegistry.getApiKey(model);
    const response = await fetch(`${model.baseUrl}/${route}`, {
      method: "POST",
      headers: { authorization: `Bearer ${key}`, "content-type": "application/json", "user-agent": "omp" },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(GATEWAY_TIMEOUT_MS),
    }).catch(() => undefined);
    await response?.body?.cancel();
  }
}
