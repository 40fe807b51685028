import { Hono } from 'hono';
import { packageVersion } from '../host/package.ts';
import type { Kind } from '../kinds/kind.ts';
import { API_VERSION, apiPath, GROUP, VERSION } from '../kinds/names.ts';
import { hasStatus, namesOf } from '../kinds/openapi.ts';

/** The release of Kubernetes that the tests compare this server with. */
const MINOR = '34';

/** What a client asks first: which groups, versions and kinds are served. */
export function discoveryRoutes(kinds: readonly Kind[]): Hono {
  const version = { groupVersion: API_VERSION, version: VERSION };
  const group = { name: GROUP, versions: [version], preferredVersion: version };
  const app = new Hono()
    .get('/version', (c) =>
      c.json({ major: '1', minor: MINOR, gitVersion: `v1.${MINOR}.0+tender-${packageVersion()}` }),
    )
    .get('/api', (c) => c.json({ kind: 'APIVersions', versions: ['v1'], serverAddressByClientCIDRs: [] }))
    .get('/apis', (c) => c.json({ apiVersion: 'v1', kind: 'APIGroupList', groups: [group] }))
    .get(`/apis/${GROUP}`, (c) => c.json({ apiVersion: 'v1', kind: 'APIGroup', ...group }));
  for (const groupVersion of ['v1', API_VERSION]) {
    app.get(apiPath(groupVersion), (c) => {
      const resources = kinds.filter(({ apiVersion }) => apiVersion === groupVersion).flatMap(resourcesOf);
      return c.json({ apiVersion: 'v1', kind: 'APIResourceList', groupVersion, resources });
    });
  }
  return app;
}

function resourcesOf(kind: Kind): object[] {
  const { plural, singular, shortNames, categories } = namesOf(kind);
  const namespaced = !kind.clusterScoped;
  const verbs = [
    'create',
    'delete',
    ...(namespaced ? ['deletecollection'] : []),
    'get',
    'list',
    'patch',
    'update',
    'watch',
  ];
  const main = {
    name: plural,
    singularName: singular,
    kind: kind.kind,
    namespaced,
    verbs,
    shortNames,
    categories,
  };
  const status = { name: `${plural}/status`, singularName: '', verbs: ['get', 'patch', 'update'] };
  return hasStatus(kind) ? [main, { ...main, ...status, shortNames: [], categories: [] }] : [main];
}
