// Keeps a conversation on the model that NInfer Tray serves.
//
// Oh My Pi reads its models once. An open session would go on naming the old model, which makes the app load it
// again and undoes the user's choice. So each conversation looks at what is served before it sends anything.
import { belongsOnServedModel } from "./arrival.js";
import { readServed } from "./served.js";
import { isOurs, modelIdIn, namesOurs, PROVIDER, setup } from "./setup.js";

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

// `omp run` starts from the entry that it was given, and takes the file's once that changes.
const servedAtLoad = readServed();

/** Declare our provider, so that nothing is needed from models.yml, which may be missing, stale or broken. */
export function declareProvider(omp, served = readServed()) {
  const { run } = setup;
  if (run && (!served || same(served, servedAtLoad))) return omp.registerProvider(PROVIDER, run.entry);
  if (!served) return;
  const entry = served.entries[run?.stateful ?? "auto"];
  omp.registerProvider(PROVIDER, run ? { ...entry, apiKey: run.entry.apiKey } : entry);
}

export class Follower {
  #conversation;
  #served = servedAtLoad;
  #declares = Boolean(setup.run);
  #queue = Promise.resolve();

  constructor(conversation) {
    this.#conversation = conversation;
    if (conversation.isSubAgent) this.#served = readServed();
  }

  /** Put a conversation that was just opened or resumed on our model, if that is where it belongs. */
  async arrive({ isStart }) {
    const conversation = this.#conversation;
    conversation.substitute = undefined;
    if (conversation.isSubAgent) return;
    // --model is resolved before extensions load, so it can have matched an older entry in models.yml.
    if (isStart && setup.run?.pinned) return this.#insistOn(setup.run.entry.models[0].id);
    if (belongsOnServedModel(conversation, { isStart })) await this.#insistOn(readServed()?.model);
  }

  /** Take over any change of the served model, its context or its inputs. */
  follow() {
    this.#queue = this.#queue.catch(() => {}).then(async () => {
      await this.#takeChanges();
      if (!this.#conversation.hasSwitched) return;
      await this.arrive({ isStart: false });
      this.#conversation.hasSwitched = false;
    });
    return this.#queue;
  }

  async #takeChanges() {
    const before = this.#served;
    const served = readServed();
    if (!served || same(served, before)) return;
    this.#served = served;
    const conversation = this.#conversation;
    if (this.#declares) declareProvider(conversation.omp, served);
    else await conversation.context.modelRegistry.refresh("offline");

    const isNewChoice = before !== undefined && before.model !== served.model;
    if (isNewChoice) this.#moveRoles(before.model, served.model);
    const old = conversation.model;
    if (!isOurs(old)) return;
    const model = (isNewChoice ? undefined : this.#find(old.id)) ?? this.#findOrDeclare(served.model);
    if (!model || !(await this.#select(model))) return;
    if (model.id !== old.id || model.contextWindow !== old.contextWindow) {
      const context = model.contextWindow.toLocaleString("en-US");
      conversation.tell(`NInfer Tray now serves ${model.name}, with ${context} tokens of context.`);
    }
  }

  /** A role that still named the old model would have it loaded again, for a title or a sub-agent. */
  #moveRoles(oldId, newId) {
    const { settings } = this.#conversation;
    for (const [name, role] of Object.entries(settings?.getModelRoles?.() ?? {})) {
      if (!namesOurs(role) || modelIdIn(role) !== oldId) continue;
      const moved = `${PROVIDER}/${newId}${role.slice(`${PROVIDER}/${oldId}`.length)}`;
      settings.overrideModelRoles?.({ [name]: moved });
    }
  }

  /** Select this model of ours. Failing that, see that the model which Oh My Pi picked gets nothing. */
  async #insistOn(id) {
    const conversation = this.#conversation;
    const model = id && this.#findOrDeclare(id);
    if (model && (await this.#select(model))) return;
    const problem = "Cannot select the local model. Check that `ninfer-tray token` prints a token.";
    if (setup.run) {
      console.error(problem);
      process.exit(1);
    }
    if (isOurs(conversation.model)) return;
    conversation.substitute = conversation.selector;
    conversation.tell(`${problem} Nothing is sent until you choose another model with /model.`, "error");
  }

  #find(id) {
    const model = this.#conversation.context.modelRegistry.find(PROVIDER, id);
    return model?.id === id ? model : undefined;
  }

  #findOrDeclare(id) {
    if (!this.#find(id)) {
      this.#declares = true;
      declareProvider(this.#conversation.omp);
    }
    return this.#find(id);
  }

  /** Oh My Pi does not save this as the user's default. The thinking level stays where the model has it too. */
  async #select(model) {
    const { omp, model: old } = this.#conversation;
    if (!same(old, model) && !(await omp.setModel(model))) return false;
    // Oh My Pi can have put the new entry in the place of a stale one itself, and kept a level that it refuses.
    const fits = ["off", ...(model.thinking?.efforts ?? [])].includes(omp.getThinkingLevel());
    const keepsLevel = fits && isOurs(old) && same(old.thinking, model.thinking);
    const level = setup.run?.level ?? this.#served?.level;
    if (!keepsLevel && level) omp.setThinkingLevel(level);
    return true;
  }
}
