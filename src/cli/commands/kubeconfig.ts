import type { Api } from '../../client/api.ts';
import {
  type Grant,
  type KubectlCredential,
  LOCAL_API,
  MAX_KUBECONFIG_SECONDS,
} from '../../kinds/local-api.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { badInput } from '../failure.ts';
import { columns, type Format, formatOption, note, print, printData } from '../output.ts';
import * as parse from '../parse.ts';

const PATH = `${LOCAL_API}/kubeconfigs`;
const DEFAULT_TTL = 30 * 86_400;

export const kubeconfig = command('kubeconfig', "Print a new kubeconfig for Tender's own objects", {
  'Make one': '(umask 077; tender kubeconfig > tender.kubeconfig)',
  'Use it': 'kubectl --kubeconfig tender.kubeconfig get contracts',
})
  .option('--ttl <time>', 'how long it works (default: 30d)', parse.duration)
  .action(action(issue))
  .addCommand(
    command('list', 'List the kubeconfigs that still work', { 'See their ids': 'tender kubeconfig list' })
      .addOption(formatOption())
      .action(action(list)),
  )
  .addCommand(
    command('revoke', 'End kubeconfigs, and their watches', {
      'Revoke one': 'tender kubeconfig revoke 3f9a01c7be',
    })
      .argument('[id...]')
      .offer(offers.ownKubeconfigs)
      .option('--all', 'revoke every one')
      .action(action(revoke)),
  );

async function issue(api: Api, { ttl = DEFAULT_TTL }) {
  if (ttl > MAX_KUBECONFIG_SECONDS)
    throw badInput('a kubeconfig lasts a year at most', 'Give a shorter --ttl.');
  const call = { method: 'POST', body: { ttlSeconds: ttl } };
  const { id, expiresAt, server, ca, token } = await api.json<KubectlCredential>(PATH, call);
  const name = 'tender';
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [
      { name, cluster: { server, 'certificate-authority-data': Buffer.from(ca).toString('base64') } },
    ],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name, namespace: api.workspace } }],
    'current-context': name,
  };
  await printData(config, 'yaml');
  note(`This kubeconfig works until ${expiresAt}. To end it sooner: tender kubeconfig revoke ${id}`);
}

async function list(api: Api, { output }: { output?: Format }) {
  const grants = await api.json<{ items: Grant[] }>(PATH);
  if (output) return printData(grants, output);
  if (grants.items.length === 0) return note('There are no kubeconfigs.');
  const rows = grants.items.map(({ id, issuedAt, expiresAt }) => [id, issuedAt, expiresAt]);
  print(...columns([['ID', 'ISSUED', 'EXPIRES'], ...rows]));
}

async function revoke(api: Api, given: string[], { all = false }) {
  if (all === given.length > 0)
    throw badInput('give either ids or --all', 'To see the ids: tender kubeconfig list');
  for (const id of all ? (await api.json<{ items: Grant[] }>(PATH)).items.map((grant) => grant.id) : given) {
    await api.json(`${PATH}/${encodeURIComponent(id)}`, { method: 'DELETE' });
    print(`revoked ${id}`);
  }
}
