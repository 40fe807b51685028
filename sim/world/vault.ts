/** A host's secrets as one process sees them. */
export function vaultOf(process) {
  const health = { outage: undefined, steadySince: 0 };
  const opened = new Map();
  return {
    health,
    workspace(name) {
      if (!opened.has(name)) opened.set(name, secretsOf(process, `${name}/`, health));
      return opened.get(name);
    },
    workspaces: () =>
      process.read(() => [...new Set([...process.host.secrets.keys()].map((place) => place.split('/')[0]))]),
    close() {},
  };
}

function secretsOf(process, root, health) {
  const { host } = process;
  const listeners = new Set();
  const valueAt = ({ path, key = 'value' }) => host.secrets.get(root + path)?.[key];
  const below = (prefix) =>
    [...host.secrets.keys()]
      .filter((place) => `${place}/`.startsWith(root + prefix.replace(/([^/])$/, '$1/')))
      .map((place) => place.slice(root.length))
      .toSorted();

  function set({ path, key = 'value' }, value) {
    host.secrets.set(root + path, { ...host.secrets.get(root + path), [key]: value });
    host.note(`vault put ${path}`);
    for (const listener of host.onSecret) listener(value);
    for (const listener of listeners) listener(path);
    return value;
  }

  function remove(path) {
    if (host.secrets.delete(root + path)) host.note(`vault removed ${path}`);
  }

  return {
    health,
    get: (ref) => process.read(() => valueAt(ref)),
    put: (ref, value) => process.effect(`vault put ${ref.path}`, () => void set(ref, value)),
    async ensure(ref, make) {
      const known = await process.read(() => valueAt(ref));
      if (known !== undefined) return known;
      const made = await make();
      return process.effect(`vault put ${ref.path}`, () => valueAt(ref) ?? set(ref, made));
    },
    remove: (path) => process.effect(`vault remove ${path}`, () => remove(path)),
    removeAll: (prefix) => process.effect(`vault remove ${prefix}`, () => below(prefix).forEach(remove)),
    list: (prefix = '') =>
      process.read(() =>
        below(prefix).flatMap((path) =>
          Object.keys(host.secrets.get(root + path)).map((key) => ({ path, key })),
        ),
      ),
    watch(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
  };
}
