import { InvalidArgumentError } from 'commander';
import type { Api } from '../../client/api.ts';
import type { Address, Exposed } from '../../kinds/address.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { badInput } from '../failure.ts';
import { columns, type Format, formatOption, note, print, printData } from '../output.ts';
import * as parse from '../parse.ts';
import { during } from '../progress.ts';

type Port = Omit<Exposed, 'target'>;

export const expose = command(
  'expose',
  "Give a machine's port, or a cluster's Service, an HTTP address on the gateway",
  {
    "A machine's web server": 'tender expose dev 8080',
    "An entry's, at an address that outlasts its machines": 'tender expose shop/front 80',
    'A Service': 'tender expose cluster/demo service/web:80',
    'List the addresses': 'tender expose',
    'Take one back': 'tender expose dev 8080 --remove',
  },
)
  .argument('[target]', 'a contract, INFRA/ENTRY or cluster/NAME')
  .offer(offers.machines, offers.clusterLabels)
  .argument('[port]', 'a port, or for a cluster service/NAME[.NAMESPACE]:PORT. With none, it lists', portOf)
  .option('--remove', 'take the address back, and end its connections')
  .option('--gateway <url>', "act on what your account has at somebody else's gateway")
  .addOption(formatOption())
  .action(action(run));

function portOf(text: string): Port {
  if (/^\d+$/.test(text)) return { port: parse.port(text) };
  const [, service, port] = /^(?:service|svc)\/([^:]+):(\d+)$/.exec(text) ?? [];
  if (service && port) return { service, port: parse.port(port) };
  throw new InvalidArgumentError('Give a port, such as 8080, or a Service, such as service/web:80.');
}

async function run(
  api: Api,
  target: string | undefined,
  port: Port | undefined,
  { remove, gateway, output }: { remove?: boolean; gateway?: string; output?: Format },
) {
  const search = gateway === undefined ? '' : `?${new URLSearchParams({ gateway })}`;
  const path = (...more: string[]) => api.local('addresses', ...more) + search;
  if (target === undefined || !port) {
    if (remove) throw badInput('--remove needs a target and a port', 'See what there is with: tender expose');
    const { items } = await during('asking the gateway', () => api.json<{ items: Address[] }>(path()));
    const shown = items.filter((each) => each.target === (target ?? each.target));
    return output ? printData({ items: shown }, output) : list(shown, target);
  }
  const call = { method: 'POST', body: { target, ...port } satisfies Exposed };
  if (remove) {
    await during('asking the gateway', () => api.json(path('remove'), call));
    return output ? printData(call.body, output) : print(`removed ${target} ${portText(port)}`);
  }
  const address = await during('asking the gateway', () => api.json<Address>(path(), call));
  if (output) return printData(address, output);
  print(address.url ?? '');
  note('Anyone who has this address, and can reach the gateway, can use it.');
}

function list(items: Address[], target?: string): void {
  if (items.length === 0) {
    const example = `${target ?? 'NAME'} ${target?.startsWith('cluster/') ? 'service/NAME:PORT' : 'PORT'}`;
    return note(
      `${target ? `"${target}" has no address` : 'Nothing is exposed'}. Try: tender expose ${example}`,
    );
  }
  const rows = items.map((each) => [each.target, portText(each), each.url ?? '(no gateway serves it)']);
  print(...columns([['TARGET', 'PORT', 'ADDRESS'], ...rows]));
}

function portText({ service, port }: Port): string {
  return service ? `service/${service}:${port}` : String(port);
}
