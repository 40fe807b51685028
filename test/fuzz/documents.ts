// YAML and JSON that people write.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import fc from 'fast-check';
import { parse, stringify } from 'yaml';
import { Home } from '../../src/host/home.ts';
import { readSettings } from '../../src/kinds/config-file.ts';
import type { Resource } from '../../src/kinds/kind.ts';
import { API_VERSION } from '../../src/kinds/names.ts';
import { parseBundle } from '../../src/kinds/secret-bundle.ts';
import { validate } from '../../src/kinds/validate.ts';
import { parseDocuments } from '../../src/kinds/yaml-documents.ts';
import { needsCloudInit, planSetup } from '../../src/machines/user-data.ts';
import { parseManifests } from '../../src/manifests/read.ts';
import { readKubeconfig } from '../../src/store/kubeconfig.ts';
import { inFolder, must, orRefused, target } from './harness.ts';
import { damagedJson, damagedText, jsonObject } from './inputs.ts';

const EXAMPLES = ['infra', 'ephemeral-infra', 'sandbox'].map((name) =>
  readFileSync(new URL(`../../examples/${name}.yaml`, import.meta.url), 'utf8'),
);
const head = (kind: string) => ({
  apiVersion: API_VERSION,
  kind,
  metadata: { name: 'a', labels: { b: 'c' } },
});
const CLUSTER = {
  ...head('Cluster'),
  spec: { minNodes: 0, maxNodes: 2, nodeSizes: [{ cpus: 2, mem: '4G', disk: '20G' }] },
};
const OBJECTS = [
  ...EXAMPLES.flatMap((text) => parseDocuments('example', text).map(({ value }) => value)),
  { ...head('ComputeContract'), spec: { cpus: 1, mem: '1G', ttlSeconds: 60, userData: '#!/bin/sh' } },
  CLUSTER,
  { kind: 'List', items: [CLUSTER] },
];
const STAMPS = { uid: 'u', resourceVersion: '1', generation: 1, creationTimestamp: '2026-01-02T03:04:05Z' };
const ALIASES = 'a: &a {b: [1, "two"], ? c : ~}\nd:\n  <<: *a\n  e: |\n    text\n---\n- &b [x]\n- [*b, *b]\n';

const CLOUD_CONFIG = {
  hostname: 'box',
  bootcmd: ['true'],
  write_files: [{ path: 'etc/a', content: 'aGk=', encoding: 'b64', permissions: '0600', defer: true }],
  ssh_authorized_keys: ['ssh-ed25519 AAAA'],
  runcmd: [['chmod', '0755', 'y'], 'echo hi'],
};

const KUBECONFIG = {
  'current-context': 'c',
  contexts: [{ name: 'c', context: { cluster: 'k', user: 'u' } }],
  clusters: [{ name: 'k', cluster: { server: 'https://k.example:6443' } }],
  users: [{ name: 'u', user: { token: 'TOKEN', 'as-groups': ['g'] } }],
};

const SETTINGS = { profile: ['local'], idleSeconds: 60, allowHost: 'a.example,b.example', allow: 'none' };

const textsOf = (sample: unknown) => fc.oneof(damagedJson([sample]), damagedText([stringify(sample)]));

function withoutNullFields(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(withoutNullFields);
  const fields = Object.entries(value).filter(([, field]) => field !== null);
  return Object.fromEntries(fields.map(([name, field]) => [name, withoutNullFields(field)]));
}

export const documents = [
  target(
    'YAML documents',
    damagedText([ALIASES, ...EXAMPLES]),
    (text) => {
      for (const { place, depth } of orRefused(['Invalid'], () => parseDocuments('f', text)) ?? [])
        must(/^f:[1-9]\d*$/.test(place) && depth <= 50);
    },
    3,
  ),

  target(
    'YAML against JSON and the library',
    jsonObject,
    (value) => {
      const read = (text: string) => parseDocuments('f', text)[0]?.value;
      assert.deepEqual(read(JSON.stringify(value)), withoutNullFields(value));
      const text = stringify(value, { defaultStringType: 'QUOTE_DOUBLE' });
      assert.deepEqual(read(text), withoutNullFields(parse(text)));
    },
    3,
  ),

  target(
    'manifests',
    fc.oneof(damagedJson(OBJECTS), damagedText(EXAMPLES)),
    (text) => {
      const read = () => parseManifests([{ name: 'f', text }], { workspace: 'default', pinned: false });
      // The store takes whatever the command line lets through.
      for (const { kind, body } of orRefused(['Invalid'], read) ?? []) {
        const object = body as Resource;
        validate(kind, { ...object, metadata: { ...object.metadata, ...STAMPS } });
      }
    },
    3,
  ),

  target(
    'user data',
    fc.oneof(
      textsOf(CLOUD_CONFIG).map((text) => `#cloud-config\n${text}`),
      damagedText(['#!/bin/sh\necho hi\n', `#cloud-config\n${ALIASES}`]),
    ),
    (userData) => {
      const { hostname, steps, warnings } = planSetup({ hostname: 'guest', userData });
      assert.match(hostname, /^[a-z0-9.-]{1,63}$/i);
      must(warnings.length <= 21 && warnings.every((warning) => /^[ -~]{1,200}$/.test(warning)));
      for (const step of steps)
        if (step.kind === 'write') must(step.path === posix.resolve('/', step.path) && step.mode <= 0o7777);
      if (warnings.some((warning) => warning.endsWith('not supported'))) must(needsCloudInit(userData));
    },
    3,
  ),

  target(
    'secret bundles',
    damagedJson([
      [
        { path: '/root/token', value: 'x', mode: '0644' },
        { path: '/a/b', value: 'aGk=', encoding: 'base64' },
      ],
    ]),
    (text) => {
      const files = orRefused(['Invalid'], () => parseBundle(text));
      if (!files) return;
      assert.deepEqual(parseBundle(JSON.stringify(files)), files);
      for (const { path, mode } of files)
        must(path === posix.resolve('/', path) && /^0[0246]00$/.test(mode ?? ''));
    },
  ),

  target(
    'kubeconfigs',
    textsOf(KUBECONFIG),
    (text) =>
      inFolder((folder) => {
        const kubeconfig = join(folder, 'config');
        writeFileSync(kubeconfig, text);
        const config = orRefused(['BadKubeconfig'], () => readKubeconfig({ kubeconfig }));
        if (text === stringify(KUBECONFIG)) assert.equal(config?.user.token, 'TOKEN');
        if (!config) return;
        const { clusters } = parse(text, { merge: true, logLevel: 'error' }) as typeof KUBECONFIG;
        must(clusters.some(({ cluster }) => cluster?.server === config.cluster.server));
      }),
    3,
  ),

  target(
    'settings',
    textsOf(SETTINGS),
    (text) =>
      inFolder((folder) => {
        const home = new Home(folder);
        writeFileSync(home.path('config.yaml'), text);
        const settings = orRefused(['Invalid'], () => readSettings(home, {}));
        if (settings) must(Number.isFinite(settings.idleSeconds));
      }),
    3,
  ),
];
