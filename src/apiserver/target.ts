import type { Key, Kind } from '../kinds/kind.ts';
import { apiPath } from '../kinds/names.ts';
import { hasStatus } from '../kinds/openapi.ts';

/** What a path is about. With no name it is a collection, and with no namespace that of every workspace. */
export interface Target extends Key {
  kind: Kind;
  subresource?: 'status';
}

const PATH =
  /^(?<root>\/api\/[^/]+|\/apis\/[^/]+\/[^/]+)(\/namespaces\/(?<namespace>[^/]+)(?!\/status$))?\/(?<plural>[^/]+)(\/(?<name>[^/]+)(?<status>\/status)?)?$/;

/** One expression serves every kind. A router would take a tenth of the daemon's start to compile a route for each. */
export function targetFinder(kinds: readonly Kind[]): (path: string) => Target | undefined {
  const byPath = new Map(kinds.map((kind) => [`${apiPath(kind.apiVersion)}/${kind.plural}`, kind]));
  return (path) => {
    const { root, namespace = '', plural, name = '', status } = PATH.exec(path)?.groups ?? {};
    const kind = byPath.get(`${root}/${plural}`);
    if (!kind || (status && !hasStatus(kind))) return undefined;
    if (kind.clusterScoped ? namespace : name && !namespace) return undefined;
    return { kind, namespace, name, subresource: status ? 'status' : undefined };
  };
}
