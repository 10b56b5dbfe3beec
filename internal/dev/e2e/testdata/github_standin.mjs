// Loaded before the GitHub server when that runs outside a box, so that it reaches only the stand-in.
const send = globalThis.fetch;
globalThis.fetch = (url, options) => {
  const { pathname, search } = new URL(url);
  return send(process.env.STAND_IN + pathname + search, options);
};
