// Whether a conversation that was just opened belongs on our model, whichever model Oh My Pi gave it.
//
// When Oh My Pi cannot find the model that it was told to use, it takes another provider's and says nothing.
import fs from "node:fs";
import path from "node:path";
import { isOurs, modelIdIn, namesOurs, PROVIDER } from "./setup.js";

const MODEL_OPTIONS = /^--(model|models|provider)(=|$)/;
const OUR_DEFAULT_ROLE = new RegExp(`\\bdefault["']?:\\s*["']?${PROVIDER}/`);

export function belongsOnServedModel(conversation, { isStart }) {
  if (isStart && process.argv.some((word) => MODEL_OPTIONS.test(word))) return false;
  const { model, resumedModel } = conversation;
  const { modelRegistry } = conversation.context;
  const role = conversation.settings?.getModelRole?.("default");

  if (namesOurs(resumedModel)) {
    const isOnDefault = isOurs(model) && namesOurs(role) && modelIdIn(role) === model.id;
    return !isOnDefault;
  }
  if (resumedModel) {
    // Oh My Pi resumes a conversation even on a provider that has since been turned off, as by local only.
    const isTurnedOn = () => modelRegistry.getAvailable().some((each) => each.provider === model?.provider);
    return namesOurs(role) && !isTurnedOn();
  }
  if (!isStart) return false;
  if (!role) return !isOurs(model) && hadOurDefaultInABrokenFile(conversation.omp.pi.getAgentDir());
  return namesOurs(role) && !modelRegistry.find(PROVIDER, modelIdIn(role));
}

/** Oh My Pi moves a config.yml that has a mistake out of the way, and goes on without any. */
function hadOurDefaultInABrokenFile(folder) {
  const broken = fs.readdirSync(folder).filter((name) => /^config\.ya?ml\.broken-/.test(name));
  const latest = broken.sort().at(-1);
  return latest !== undefined && OUR_DEFAULT_ROLE.test(fs.readFileSync(path.join(folder, latest), "utf8"));
}
