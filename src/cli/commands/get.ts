import type { Table } from '../../apiserver/table.ts';
import type { Api } from '../../client/api.ts';
import { daemonStatus } from '../../client/daemon.ts';
import { kindNamed } from '../../client/kinds.ts';
import { Objects, type Query } from '../../client/objects.ts';
import { TenderError } from '../../host/errors.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { badInput } from '../failure.ts';
import { columns, type Format, formatOption, note, print, printData } from '../output.ts';
import { objectName } from '../parse.ts';

interface Options {
  allNamespaces?: boolean;
  selector?: string;
  watch?: boolean;
  output?: Format;
}

export const get = command('get', 'List objects of a kind, or show one', {
  'List rentals': 'tender get contracts',
  'Show one in full': 'tender get contract dev -o yaml',
  'Watch what the bidders run': 'tender get vms -w',
})
  .argument('<kind>', 'such as contracts, bids, vms, bidders or events')
  .offer(offers.kinds, offers.labels)
  .argument('[name]')
  .offer(offers.namesOfKind)
  .option('-A, --all-namespaces', 'in every workspace')
  .option('-l, --selector <labels>', 'only those with these labels, such as a=b,c!=d')
  .option('-w, --watch', 'go on to print each change')
  .addOption(formatOption())
  .action(action(show));

export async function show(api: Api, first: string, second: string | undefined, options: Options) {
  const { kind: word, name } = objectName(first, second);
  if (name !== undefined && options.allNamespaces)
    throw badInput('a name cannot be looked up with -A', 'Pick its workspace with -n.');
  const kind = await kindNamed(api, word);
  const objects = new Objects(api, kind);
  const query = { name, labels: options.selector, allWorkspaces: options.allNamespaces };
  const one = name === undefined ? undefined : await objects.get(name);
  if (options.output && options.watch) return watchData(api, objects, query, options.output);
  if (options.output) return printData(one ?? (await objects.list(query)), options.output);

  const widths: number[] = [];
  const printRows = ({ columnDefinitions, rows }: Table) => {
    const lead = (cell: string) => (query.allWorkspaces ? [cell] : []);
    const heading =
      widths.length > 0
        ? []
        : [[...lead('WORKSPACE'), ...columnDefinitions.map((each) => each.name.toUpperCase())]];
    if (rows.length > 0)
      print(
        ...columns(
          [...heading, ...rows.map(({ cells, object }) => [...lead(object.metadata.namespace), ...cells])],
          widths,
        ),
      );
  };
  do {
    const table = await objects.table(query);
    printRows(table);
    if (!options.watch && table.rows.length === 0)
      note(`There are no ${kind.plural}${query.allWorkspaces ? '' : ` in workspace "${api.workspace}"`}.`);
    const changes = options.watch
      ? objects.watch<Table>(query, table.metadata.resourceVersion ?? '', { table: true })
      : [];
    for await (const { object } of changes) printRows(object);
    if (options.watch) await checkStillUp(api);
  } while (options.watch);
}

async function watchData(api: Api, objects: Objects, query: Query, format: Format): Promise<never> {
  const printOne = (object: unknown) => {
    if (format === 'yaml') print('---');
    return printData(object, format);
  };
  for (;;) {
    const { items, metadata } = await objects.list(query);
    for (const object of items) await printOne(object);
    for await (const { object } of objects.watch(query, metadata.resourceVersion)) await printOne(object);
    await checkStillUp(api);
  }
}

/** A watcher that started a daemon would undo "tender down", and take the home from under a service manager. */
async function checkStillUp(api: Api): Promise<void> {
  if (await daemonStatus(api)) return;
  throw new TenderError('NoDaemon', 'the daemon has stopped', { next: 'Start it with: tender up' });
}
