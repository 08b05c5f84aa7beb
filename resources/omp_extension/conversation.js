// One session of Oh My Pi, the user's or a sub-agent's, and whether it is a local one.
import { gatewayUrl } from "./served.js";
import { isOurs, namesOurs, shared } from "./setup.js";

// The role that Oh My Pi records for a change of model which it made by itself.
const AUTOMATIC = "fallback";

export class Conversation {
  /** Set while Oh My Pi has put another provider's model in the place of ours, unasked. */
  substitute = undefined;
  /** Set from the moment that the user resumes another session until its model has been looked at. */
  hasSwitched = false;
  /** Whether the requests of its own loop can be told from the others. */
  marksTurns = false;

  constructor(omp, context) {
    this.omp = omp;
    this.context = context;
    const agents = omp.pi?.AgentRegistry?.global?.().list?.() ?? [];
    const agent = agents.find((each) => each.session?.sessionManager === context.sessionManager);
    /** Oh My Pi's own object, which is no part of its promise to extensions. It may be missing. */
    this.session = agent?.session;
    this.isSubAgent = (context.agent ?? agent)?.kind === "sub";
    this.hasLocalParent = this.isSubAgent && hasLocalConversation();
  }

  get id() {
    return this.context.sessionManager.getSessionId();
  }

  get model() {
    return this.context.model;
  }

  get selector() {
    return `${this.model?.provider}/${this.model?.id}`;
  }

  get folder() {
    return this.context.sessionManager.getCwd?.() ?? this.context.cwd;
  }

  get settings() {
    return this.session?.settings ?? this.omp.pi?.settings;
  }

  get entries() {
    return this.context.sessionManager.getBranch();
  }

  /** Whether the model that the user chose for it is ours. A stand-by that Oh My Pi switched to does not count. */
  get isLocal() {
    if (this.hasLocalParent) return true;
    if (this.hasSwitched && namesOurs(this.resumedModel)) return true;
    const { selector } = this;
    if (this.substitute === selector) return true;
    const changes = this.entries.filter((entry) => entry.type === "model_change");
    const last = changes.at(-1);
    if (last?.role !== AUTOMATIC || last.model !== selector) return isOurs(this.model);
    return namesOurs(changes.findLast((change) => change.role !== AUTOMATIC)?.model);
  }

  /** The selector of the model that it was last left on. Undefined until a model has replied. */
  get resumedModel() {
    let selector;
    let hasReply = false;
    let isOnStandBy = false;
    for (const { type, role, model, message } of this.entries) {
      if (type === "model_change") {
        isOnStandBy = role === AUTOMATIC;
        if (!isOnStandBy) selector = model;
      } else if (message?.role === "assistant") {
        hasReply = true;
        // A model that --model named leaves no other trace.
        if (!isOnStandBy) selector = `${message.provider}/${message.model}`;
      }
    }
    return hasReply ? selector : undefined;
  }

  owns(sessionId) {
    return [this.id, this.session?.sessionId].some((id) => id && sessionId?.startsWith?.(id));
  }

  /** Show a line to the user, with or without a terminal interface. */
  tell(text, level = "info") {
    if (this.context.hasUI) this.context.ui.notify(text, level);
    else if (level !== "info") console.error(text);
  }
}

/** The user may have pointed our provider at an engine itself, which would refuse the gateway's own field. */
export const isOnGateway = (model) => isOurs(model) && model.baseUrl === gatewayUrl();

function hasLocalConversation() {
  return [...shared.conversations].some((each) => !each.isSubAgent && each.isLocal);
}

/** Whether a request belongs to a local conversation. Titles and the like have ids of their own. */
export function isLocalRequest(sessionId) {
  const owner = [...shared.conversations].find((each) => each.owns(sessionId));
  return owner ? owner.isLocal : hasLocalConversation();
}
