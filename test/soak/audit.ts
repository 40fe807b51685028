// What is left on the hosts. It asks the kernel and reads the databases itself, wherever the daemons could be mistaken.
import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { decode } from '@atcute/cbor';
import { DAEMON_GROUP } from '../../src/machines/common/cgroups.ts';
import { parseMountinfo } from '../../src/machines/common/mount-table.ts';
import { NSID } from '../../src/market/nsid.ts';
import { checkout } from '../support/tender.ts';
import { SECRET } from './rentals.ts';
import { attempt } from './site.ts';

/** The phases in which an object may stay. */
const FINISHED = {
  computecontracts: ['Released', 'Failed'],
  bids: ['Declined', 'Lapsed', 'Refused', 'Ended'],
  statesyncs: ['Acked'],
  computevms: [],
  namespacevms: [],
  infras: [],
};

const QUERY = `const db = new (require(process.argv[1]))(process.argv[2], { timeout: 10000 });
console.log(JSON.stringify(db.prepare(process.argv[3]).all()));`;

/** Takes note of how the hosts are with nothing rented. Each function then lists what is wrong, a line for each. */
export async function makeAudit(sites) {
  const all = Object.values(sites);
  const before = new Map();
  for (const site of all) before.set(site, { mounts: mountsOf(site), secrets: await secretsOf(site) });
  const onEach = async (look) => {
    const found = await Promise.all(
      all.map(async (site) => (await look(site)).map((line) => `${site.name}: ${line}`)),
    );
    return found.flat();
  };
  const added = (now, then) => now.filter((each) => !then.includes(each));

  return {
    /** Cheap enough to repeat while things settle. */
    leftovers: () =>
      onEach(async (site) => [
        ...remainsOn(site),
        ...added(mountsOf(site), before.get(site).mounts).map((point) => `mount ${point}`),
        ...(await openObjects(site)),
      ]),
    secrets: () =>
      onEach(async (site) => [
        ...added(await secretsOf(site), before.get(site).secrets).map((path) => `secret ${path}`),
        ...(await site.exec(['grep', '-rlF', '--devices=skip', SECRET, site.disk])).stdout
          .split('\n')
          .filter(Boolean)
          .map((file) => `secret in the clear in ${file}`),
      ]),
    records: () => auditRecords(sites.market),
    usage: () => auditUsage(sites),
  };
}

function remainsOn(site) {
  const daemon = site.daemon();
  const loops = readdirSync('/sys/block').filter((name) =>
    attempt(() => readFileSync(`/sys/block/${name}/loop/backing_file`, 'utf8'))?.includes(
      basename(site.home),
    ),
  );
  const groups = site.cgroups.flatMap((parent) =>
    readdirSync(parent, { withFileTypes: true })
      .filter((entry) => entry.isDirectory() && entry.name !== DAEMON_GROUP)
      .map(({ name }) => join(parent, name)),
  );
  return [
    ...(daemon ? [] : ['no daemon']),
    ...site
      .processes()
      .filter(({ pid }) => pid !== daemon?.pid)
      .map(({ pid, command }) => `process ${pid} ${command.slice(0, 80)}`),
    ...site.list(join(site.home, 'machines')).map((id) => `folder ${id}`),
    ...loops.map((name) => `loop device ${name}`),
    ...groups.map((path) => `cgroup ${path}`),
  ];
}

/** A guest's own mounts are in its namespace, which ends with its last process. These are those of the host. */
function mountsOf(site) {
  return parseMountinfo(site.read('/proc/1/mountinfo')).map(({ point }) => point);
}

async function openObjects(site) {
  const open = [];
  for (const [plural, finished] of Object.entries(FINISHED)) {
    for (const { kind, metadata, status } of (await site.objects(plural).list({ allWorkspaces: true }))
      .items) {
      if (finished.includes(status.phase) && !metadata.deletionTimestamp) continue;
      open.push(
        `${kind} ${metadata.name} is ${status.phase} (${status.message ?? status.reason ?? 'no reason'})`,
      );
    }
  }
  // Reservations are counted in the seller's memory, apart from its Bids.
  const metrics = await site.metrics();
  return [
    ...open,
    ...(metrics.match(/^tender_bidder_sold_\S+ (?!0$).*$/gm) ?? []).map((line) => `reserved ${line}`),
  ];
}

async function query(site, database, sql) {
  const libsql = join(checkout, 'node_modules/libsql');
  const { code, stdout, stderr } = await site.exec([process.execPath, '-e', QUERY, libsql, database, sql]);
  if (code !== 0) throw new Error(`cannot read ${database}: ${stderr}`);
  return JSON.parse(stdout);
}

async function secretsOf(site) {
  const rows = await query(
    site,
    join(site.home, 'vault/secrets.db'),
    'SELECT workspace, path, key FROM secrets',
  );
  return rows.map(({ workspace, path, key }) => `${workspace}/${path}#${key}`);
}

/** In the repos: one receipt at most for a request, one termination for each receipt, and no grant of secrets. */
async function auditRecords(market) {
  const file = join(market.home, 'components/default/Pds-network/pds.db');
  const wanted = [NSID.receipt, NSID.event, NSID.rbac].map((name) => `'${name}'`);
  const sql = `SELECT did, collection, rkey, hex(bytes) AS hex FROM records WHERE collection IN (${wanted})`;
  const records = (await query(market, file, sql)).map(({ did, collection, rkey, hex }) => ({
    collection,
    uri: `at://${did}/${collection}/${rkey}`,
    value: decode(new Uint8Array(Buffer.from(hex, 'hex'))),
  }));
  const of = (name) => records.filter(({ collection }) => collection === name);
  const receipts = of(NSID.receipt);
  const terminations = of(NSID.event).filter(({ value }) =>
    value.payload.uri.includes(`/${NSID.terminated}/`),
  );
  const problems = [
    ...receipts.flatMap(({ uri, value: { rfp } }) => {
      const ends = terminations.filter(({ value }) => value.receipt.uri === uri).length;
      const twins = receipts.filter(({ value }) => value.rfp.uri === rfp.uri).length;
      return [
        ...(ends === 1 ? [] : [`${ends} terminations for ${uri}`]),
        ...(twins === 1 ? [] : [`${twins} receipts for ${rfp.uri}`]),
      ];
    }),
    ...of(NSID.rbac).map(({ uri }) => `grant ${uri}`),
  ];
  return { receipts: receipts.length, terminations: terminations.length, problems };
}

async function auditUsage({ seller, renter }) {
  const words = `usage --until ${new Date().toISOString()} -o json`;
  const total = async (site, wanted) =>
    JSON.parse(await site.ok(words)).accounts.find(({ side }) => side === wanted).total;
  const [rented, sold] = await Promise.all([total(renter, 'rented'), total(seller, 'sold')]);
  // The sides add in different orders.
  const differing = Object.keys(rented).filter((figure) => !(Math.abs(rented[figure] - sold[figure]) < 1e-9));
  const problems = [
    ...differing.map((figure) => `${figure}: the renter has ${rented[figure]}, the seller ${sold[figure]}`),
    ...(rented.running === 0 ? [] : [`${rented.running} still counted as running`]),
  ];
  return { rented, problems };
}
