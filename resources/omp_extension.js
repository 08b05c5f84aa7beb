// Loaded by `ninfer-tray omp run` alone. It declares the local provider for one run, so that the run needs
// nothing from models.yml, which may be missing, out of date or broken.
// Options: `pinned` selects its model, at the thinking `level`; `bare` is the starter's whole system prompt.
const run = RUN;

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

// The starter model parrots whatever Oh My Pi adds about the date, the machine and the folder.
function withoutExtras(payload, systemPrompt) {
  const isReminder = (part) => part.text?.startsWith("<system-reminder>");
  const messages = payload.messages.map((message) => {
    const { role, content } = message;
    if (role === "system" && content.startsWith?.(systemPrompt)) return { role, content: systemPrompt };
    if (role !== "user") return message;
    if (Array.isArray(content)) return { ...message, content: content.filter((part) => !isReminder(part)) };
    return { ...message, content: content.replace(/^<system-reminder>.*?<\/system-reminder>\s*/s, "") };
  });
  return { ...payload, messages };
}

export default function (omp) {
  omp.registerProvider(run.provider, run.entry);
  if (!run.pinned) return;
  if (run.bare) omp.on("before_provider_request", ({ payload }) => withoutExtras(payload, run.bare));

  // --model is resolved before extensions load, so it can have matched an older entry in models.yml.
  omp.on("session_start", async (_event, context) => {
    const model = context.modelRegistry.find(run.provider, run.entry.models[0].id);
    if (same(context.model, model)) return;
    const level = same(context.model?.thinking, model?.thinking) ? omp.getThinkingLevel() : run.level;
    if (!model || !(await omp.setModel(model))) {
      console.error("Cannot select the local model. Check that `ninfer-tray token` prints a token.");
      process.exit(1);
    }
    if (level) omp.setThinkingLevel(level);
  });
}
