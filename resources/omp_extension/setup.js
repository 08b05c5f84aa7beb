// What the app tells the extension. agents/omp/extension.py fills it in, and describes each field.

export const PROVIDER = "ninfer";
export const setup = SETUP;

// Oh My Pi can load this file more than once, and each sub-agent starts it again. They all share this.
export const shared = (globalThis[Symbol.for("ninfer-tray")] ??= {
  conversations: new Set(),
  wrapped: new WeakMap(),
  isRun: false,
});

export const isOurs = (model) => model?.provider === PROVIDER;
export const namesOurs = (selector) => typeof selector === "string" && selector.startsWith(`${PROVIDER}/`);

/** The model's id in a role such as "ninfer/qwen3.8-27b:low, other/model". */
export function modelIdIn(role) {
  const first = role.split(",")[0].trim();
  return first.slice(`${PROVIDER}/`.length).replace(/:(off|minimal|low|medium|high|xhigh|max|auto)$/, "");
}

/** Put `around(original, ...arguments)` in the place of a method, once. False if there is no such method. */
export function wrap(object, name, around) {
  if (typeof object?.[name] !== "function") return false;
  const names = shared.wrapped.get(object) ?? new Set();
  if (names.has(name)) return true;
  const original = object[name];
  const wrapper = (...values) => around(original.bind(object), ...values);
  object[name] = Object.assign(wrapper, { preconnect: original.preconnect });
  shared.wrapped.set(object, names.add(name));
  return true;
}
