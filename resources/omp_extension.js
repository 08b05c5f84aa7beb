// Loaded by `ninfer-tray omp run` alone. It declares the local provider for one run, so that the run needs
// nothing from models.yml, which may be missing, out of date or broken.
const run = RUN;

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

export default function (omp) {
  omp.registerProvider(run.provider, run.entry);
  if (!run.pinned) return;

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
