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
