import { Hono } from 'hono';
import { shortHash } from '../host/hash.ts';
import { packageVersion } from '../host/package.ts';
import type { Kind } from '../kinds/kind.ts';
import { apiPath } from '../kinds/names.ts';
import { hasStatus, metadataSchema, schemaOf } from '../kinds/openapi.ts';
import { encodeField } from './protobuf.ts';
import { PATCH_TYPES } from './writes.ts';

const TITLE = 'Tender';
const JSON_TYPE = 'application/json';
const OBJECT_META = 'io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta';

const LIST_QUERY = ['labelSelector', 'fieldSelector', 'limit', 'continue', 'watch', 'resourceVersion'];
/** Seeing `fieldValidation`, kubectl leaves the checking to the server. */
const WRITE_QUERY = ['dryRun', 'fieldManager', 'fieldValidation'];

/** OpenAPI v3, from which kubectl explains a kind and learns how to patch it. */
export function openApiRoutes(kinds: readonly Kind[]): Hono {
  const app = new Hono();
  const paths: Record<string, object> = {};
  for (const apiVersion of new Set(kinds.map((kind) => kind.apiVersion))) {
    const text = JSON.stringify(documentOf(kinds.filter((kind) => kind.apiVersion === apiVersion)));
    const [url, hash] = [`/openapi/v3${apiPath(apiVersion)}`, shortHash(text, 32)];
    paths[apiPath(apiVersion).slice(1)] = { serverRelativeURL: `${url}?hash=${hash}` };
    app.get(url, (c) => {
      const caching = c.req.query('hash') === hash ? 'public, immutable, max-age=31536000' : 'no-cache';
      return c.body(text, 200, { 'content-type': JSON_TYPE, 'cache-control': caching });
    });
  }
  // kubectl checks a `List` by itself, against v2. With no schema in that, it leaves each item to the server.
  const v2 = Buffer.concat([encodeField(1, '2.0'), encodeField(2, encodeField(1, TITLE))]);
  return app
    .get('/openapi/v3', (c) => c.json({ paths }))
    .get('/openapi/v2', (c) =>
      c.req.header('accept')?.includes('protobuf')
        ? c.body(v2, 200, { 'content-type': 'application/octet-stream' })
        : c.json({ swagger: '2.0', info: { title: TITLE, version: packageVersion() }, paths: {} }),
    );
}

function documentOf(kinds: Kind[]): object {
  const schemas = kinds.map((kind) => {
    const { properties, ...schema } = schemaOf(kind);
    const metadata = { description: "The object's name, workspace and labels.", allOf: [refTo(OBJECT_META)] };
    const described = { ...schema, properties: { ...properties, metadata } };
    return [schemaNameOf(kind), { ...described, 'x-kubernetes-group-version-kind': [typeOf(kind)] }];
  });
  return {
    openapi: '3.0.0',
    info: { title: TITLE, version: packageVersion() },
    paths: Object.fromEntries(kinds.flatMap(pathsOf)),
    components: { schemas: Object.fromEntries([...schemas, [OBJECT_META, metadataSchema()]]) },
  };
}

function pathsOf(kind: Kind): [string, object][] {
  const object = refTo(schemaNameOf(kind));
  const list = { type: 'object', properties: { items: { type: 'array', items: object } } };
  const content = (types: string[], schema: object) =>
    Object.fromEntries(types.map((type) => [type, { schema }]));
  const operation = (
    action: string,
    query: string[],
    { takes = [] as string[], gives = object as object } = {},
  ) => ({
    parameters: query.map((name) => ({ name, in: 'query', schema: { type: 'string' } })),
    ...(takes.length > 0 && { requestBody: { content: content(takes, action === 'patch' ? {} : object) } }),
    responses: {
      [action === 'post' ? 201 : 200]: { description: 'OK', content: content([JSON_TYPE], gives) },
    },
    'x-kubernetes-action': action,
    'x-kubernetes-group-version-kind': typeOf(kind),
  });
  const listing = { get: operation('list', LIST_QUERY, { gives: list }) };
  const ofOne = {
    get: operation('get', []),
    put: operation('put', WRITE_QUERY, { takes: [JSON_TYPE] }),
    patch: operation('patch', [...WRITE_QUERY, 'force'], { takes: PATCH_TYPES }),
  };
  const everywhere = `/${kind.plural}`;
  const collection = kind.clusterScoped ? everywhere : `/namespaces/{namespace}${everywhere}`;
  const item = `${collection}/{name}`;
  const routes = {
    [everywhere]: listing,
    [collection]: { ...listing, post: operation('post', WRITE_QUERY, { takes: [JSON_TYPE] }) },
    [item]: { ...ofOne, delete: operation('delete', ['dryRun']) },
    ...(hasStatus(kind) && { [`${item}/status`]: ofOne }),
  };
  return Object.entries(routes).map(([route, operations]) => {
    const names = [...route.matchAll(/{(\w+)}/g)].map(([, name]) => name);
    const parameters = names.map((name) => ({
      name,
      in: 'path',
      required: true,
      schema: { type: 'string' },
    }));
    return [apiPath(kind.apiVersion) + route, { ...operations, parameters }];
  });
}

function typeOf({ apiVersion, kind }: Kind) {
  const [version, group = ''] = apiVersion.split('/').toReversed();
  return { group, version, kind };
}

function schemaNameOf(kind: Kind): string {
  const { group, version } = typeOf(kind);
  return [...(group || 'core.api.k8s.io').split('.').toReversed(), version, kind.kind].join('.');
}

function refTo(name: string) {
  return { $ref: `#/components/schemas/${name}` };
}
