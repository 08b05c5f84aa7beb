// Keeps a local conversation away from every other provider.
//
// Oh My Pi hands pictures, titles, summaries, sub-agents and failed turns to any model that it has a key for.
// Its settings cannot stop that for one conversation alone, nor for a provider whose name we do not know. But
// each of those jobs first asks one registry for the key. So while a conversation is local, the registry has no
// key for any other provider, and Oh My Pi does what it does for a user without one: it uses the conversation's
// own model, or leaves the job out. Choosing a model by hand asks for no key, so it works as ever.
import { isLocalRequest } from "./conversation.js";
import { PROVIDER, setup, wrap } from "./setup.js";

const isElsewhere = (provider) => provider !== PROVIDER && !setup.harmless_providers.includes(provider);

export function keepLocal(conversation) {
  if (!withholdKeys(conversation.context.modelRegistry)) {
    conversation.tell(
      "NInfer Tray cannot keep this version of Oh My Pi away from other providers. " +
        "Use `ninfer-tray omp run`, and update NInfer Tray.",
      "warning",
    );
  }
  refuseAutomaticSwitches(conversation);
}

function withholdKeys(registry) {
  const isWithheld = (provider, sessionId) => isElsewhere(provider) && isLocalRequest(sessionId);

  // A job asks this while it chooses among models.
  const guardsChoices = wrap(registry, "getApiKey", async (getApiKey, model, sessionId, ...rest) =>
    isWithheld(model.provider, sessionId) ? undefined : getApiKey(model, sessionId, ...rest),
  );

  // A request calls what this returns just before it is sent. It throws, because some providers need no key.
  const guardsRequests = wrap(registry, "resolver", (resolver, target, session, ...rest) => {
    const resolve = resolver(target, session, ...rest);
    const provider = target.provider ?? target;
    const sessionId = session?.sessionId ?? session;
    const isForListOfModels = !target.provider && !sessionId;
    if (isForListOfModels) return resolve;
    return async (...values) => {
      if (!isWithheld(provider, sessionId)) return resolve(...values);
      throw new Error("This conversation is local, so NInfer Tray sends none of it to another provider.");
    };
  });
  return guardsChoices && guardsRequests;
}

/** Plan mode and the hand-over after a first edit move the conversation itself, and ask for no key first. */
function refuseAutomaticSwitches(conversation) {
  const wouldLeave = (model) => model && isElsewhere(model.provider) && conversation.isLocal;
  const explain = ({ provider, id }) =>
    conversation.tell(`This conversation stays local. To move it to ${provider}/${id}, use /model.`, "warning");

  wrap(conversation.session, "resolveRoleModelWithThinking", (resolveRole, ...values) => {
    const role = resolveRole(...values);
    if (!wouldLeave(role?.model)) return role;
    explain(role.model);
    return { ...role, model: undefined };
  });
  wrap(conversation.session, "setModelTemporary", async (setModel, model, level, options) => {
    if (options?.ephemeral && wouldLeave(model)) return explain(model);
    return setModel(model, level, options);
  });
}
