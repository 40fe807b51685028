// The same random requests go to the embedded store and to a real kube-apiserver, and have to end the same way.
// TENDER_SEED picks other requests.
import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { createApiServer } from '../../src/apiserver/apiserver.ts';
import { crdOf } from '../../src/kinds/crd.ts';
import { listen } from '../../src/net/listen.ts';
import { COMPARED_KINDS, operationsOn } from '../support/api-operations.ts';
import { startKubeApiServer } from '../support/kube-apiserver.ts';
import { testRuntime } from '../support/runtime.ts';

const SEED = Number(process.env.TENDER_SEED ?? 1);
const [ROUNDS, OPERATIONS] = [12, 60];
const WATCHED = ['', 'x=1'];

let kube;
beforeAll(async () => {
  kube = await startKubeApiServer();
  await kube.apply(...COMPARED_KINDS.map((kind) => crdOf(kind)));
}, 300_000);
afterAll(() => kube?.stop());

/** One server's objects of a kind in one namespace. What it returns has no value that a server picks for itself. */
function clientOf({ url, agent, request, keepsTimes }, kind, namespace) {
  const base = `${url}/apis/${kind.apiVersion}/namespaces/${namespace}/${kind.plural}`;
  /** By name, the metadata that objects have had, in order. */
  const history = new Map();

  /** Kubernetes sometimes makes a version in which only the time of a field manager is new. */
  const isIdle = (before, after) => keepsTimes && isDeepStrictEqual(before, after);

  async function send(method, path, query, body?, type = 'application/json') {
    const search = new URLSearchParams(JSON.parse(JSON.stringify(query)));
    const outgoing = request(`${base}${path}?${search}`, {
      method,
      agent,
      headers: { 'content-type': type },
    });
    const text = body ? JSON.stringify(body) : '';
    return (
      await once(outgoing.setHeader('content-length', Buffer.byteLength(text)).end(text), 'response')
    )[0];
  }
  async function call(...args) {
    const response = await send(...args);
    return { code: response.statusCode, reply: await json(response) };
  }

  /** Our CRDs leave a new object with no status, which its readers fill in. */
  function plain({ metadata, spec, status = kind.schema.shape.status.parse(undefined) }) {
    const { name, uid, generation, labels, annotations, finalizers, managedFields } = metadata;
    const owners = managedFields?.map(({ manager, operation, subresource = '', fieldsV1 }) => [
      `${manager} ${operation} ${subresource}`,
      fieldsV1,
    ]);
    return {
      name,
      incarnation: [...new Set(history.get(name)?.map((past) => past.uid))].indexOf(uid),
      generation,
      deleting: Boolean(metadata.deletionTimestamp),
      labels: labels ?? {},
      annotations,
      finalizers: finalizers?.toSorted(),
      owners: Object.fromEntries(owners ?? []),
      spec,
      status: { ...status, conditions: status.conditions?.toSorted((a, b) => a.type.localeCompare(b.type)) },
    };
  }

  /** What is stored under a name, and how many versions of it there have been. */
  async function stored(name) {
    const { code, reply } = await call('GET', `/${name}`, {});
    if (code !== 200) return code;
    const past = history.get(name) ?? [];
    const now = { ...reply.metadata, content: { ...plain(reply), incarnation: reply.metadata.uid } };
    const isSame =
      past.at(-1)?.resourceVersion === now.resourceVersion || isIdle(past.at(-1)?.content, now.content);
    history.set(name, [...(isSame ? past.slice(0, -1) : past), now]);
    return { ...plain(reply), versions: history.get(name).length };
  }

  async function list(query) {
    const pages = [];
    for (let token; pages.length === 0 || token;) {
      const { code, reply } = await call('GET', '', { ...query, continue: token });
      if (code !== 200) return { code, reason: reply.reason };
      pages.push(reply.items.map(plain));
      token = reply.metadata.continue;
    }
    return { code: 200, items: pages.flat(), fits: pages.every(({ length }) => !(length > query.limit)) };
  }

  function requestFor({ verb, name, manager, dryRun, force, status, version, uid, body }) {
    const past = history.get(name) ?? [];
    const guards = {
      resourceVersion: version && (past.at(version === 'latest' ? -1 : -2)?.resourceVersion ?? '1'),
      uid: uid && ((uid === 'latest' && past.at(-1)?.uid) || 'another'),
    };
    // Someone always owns this. Kubernetes stops tracking an object in which nobody owns anything.
    const annotations = { [manager]: 'was here' };
    // Kubernetes ignores the metadata in a write of the status, but credits the writer with its changes.
    const { labels, finalizers, annotations: kept } = past.at(-1) ?? {};
    const unchanged = verb === 'replace' && { labels, finalizers, annotations: kept };
    const metadata = { name, ...(status ? unchanged : { annotations, ...body?.metadata }), ...guards };
    const object = { apiVersion: kind.apiVersion, kind: kind.kind, ...body, metadata };
    const [item, query] = [
      `/${name}${status ? '/status' : ''}`,
      { fieldManager: manager, dryRun: dryRun ? 'All' : undefined },
    ];
    return {
      get: ['GET', item, {}],
      create: ['POST', '', query, object],
      replace: ['PUT', item, query, object],
      merge: [
        'PATCH',
        item,
        query,
        { ...body, metadata: { ...body?.metadata, ...guards } },
        'application/merge-patch+json',
      ],
      jsonPatch: ['PATCH', item, query, body, 'application/json-patch+json'],
      apply: ['PATCH', item, { ...query, force }, object, 'application/apply-patch+yaml'],
      delete: ['DELETE', item, {}, { preconditions: guards, dryRun: dryRun ? ['All'] : undefined }],
    }[verb];
  }

  async function perform(operation) {
    if (operation.verb === 'list') return list(operation.query);
    const { code, reply } = await call(...requestFor(operation));
    const after = await stored(operation.name);
    // As its controller would, so that every object that is written to has a status.
    if (after.owners && !Object.keys(after.owners).some((owner) => owner.endsWith(' status'))) {
      const body = { status: { observedGeneration: 1 } };
      await perform({ verb: 'apply', name: operation.name, manager: 'controller', status: true, body });
    }
    // A uid that does not match is a Conflict to every caller of a Store. In a patch Kubernetes calls it Invalid.
    if (reply.details?.causes?.some(({ field }) => field === 'metadata.uid'))
      return { code: 409, reason: 'Conflict', conflicts: 0, after };
    if (code >= 300) {
      const conflicts = reply.details?.causes?.filter(
        ({ reason }) => reason === 'FieldManagerConflict',
      ).length;
      return { code, reason: reply.reason, conflicts: conflicts ?? 0, after, said: reply.message };
    }
    // What a server says of an object that has just gone is left open.
    const hasGone = operation.verb === 'delete' || (after === 404 && !operation.dryRun);
    return { code, after, reply: hasGone ? undefined : plain(reply) };
  }

  /** Begins a watch. The function that it returns gives the events that came before the object "end". */
  async function watch(labelSelector) {
    const { resourceVersion } = (await call('GET', '', {})).reply.metadata;
    const input = await send('GET', '', { watch: true, resourceVersion, labelSelector });
    return async () => {
      const events = [];
      for await (const line of createInterface({ input }).on('error', () => {})) {
        if (!line) continue;
        const { type, object } = JSON.parse(line);
        if (object.metadata.name === 'end') break;
        const { name } = object.metadata;
        const content = type === 'DELETED' ? undefined : plain(object);
        if (type === 'MODIFIED' && isIdle(events.findLast((event) => event.name === name).content, content))
          continue;
        events.push({ type, name, content });
      }
      input.destroy();
      return events;
    };
  }

  return { perform, watch };
}

test.for(COMPARED_KINDS)('random requests about $plural end as they do in Kubernetes', async (kind) => {
  const listener = await listen({ host: '127.0.0.1', port: 0 });
  listener.serve(createApiServer(testRuntime(), [kind]));
  const servers = [
    { url: listener.url, request: http.request, agent: new http.Agent({ keepAlive: true }) },
    {
      url: kube.url,
      request: https.request,
      keepsTimes: true,
      agent: new https.Agent({ ...kube.tls, keepAlive: true }),
    },
  ];
  onTestFinished(() => {
    for (const { agent } of servers) agent.destroy();
    return listener.close();
  });

  const seen = new Set();
  const operations = fc.sample(operationsOn(kind), {
    seed: SEED,
    numRuns: ROUNDS * OPERATIONS,
    unbiased: true,
  });
  for (let round = 0; round < ROUNDS; round++) {
    const namespace = `${kind.plural}-${round}`;
    await kube.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
    const clients = servers.map((server) => clientOf(server, kind, namespace));
    const watches = await Promise.all(
      WATCHED.map((labels) => Promise.all(clients.map(({ watch }) => watch(labels)))),
    );
    let sound;
    for (const operation of operations.splice(0, OPERATIONS)) {
      const [{ said: weSaid, ...ours }, { said, ...theirs }] = await Promise.all(
        clients.map(({ perform }) => perform(operation)),
      );
      const story = `seed ${SEED}, round ${round}: ${JSON.stringify(operation)}\nours: ${weSaid}\ntheirs: ${said}\n`;
      expect(ours, story).toEqual(theirs);
      seen.add(`${operation.verb} ${ours.code}${ours.conflicts ? ' conflict' : ''}`);
      if (ours.reply) sound = ours.reply.spec;
    }
    const end = {
      verb: 'create',
      name: 'end',
      manager: 'ann',
      body: { metadata: { labels: { x: '1' } }, spec: sound },
    };
    for (const { perform } of clients) expect(await perform(end)).toMatchObject({ code: 201 });
    for (const pair of watches) {
      const [ours, theirs] = await Promise.all(pair.map((events) => events()));
      expect(ours, `seed ${SEED}, the watch of round ${round}`).toEqual(theirs);
    }
  }
  // Agreement would mean little if the requests all failed, or none did.
  const wanted =
    'create 201,create 409,create 422,replace 200,replace 409,merge 200,merge 404,merge 409,merge 422,jsonPatch 200,jsonPatch 422,apply 200,apply 201,apply 409 conflict,delete 200,delete 409,list 200';
  expect([...seen]).toEqual(expect.arrayContaining(wanted.split(',')));
});
