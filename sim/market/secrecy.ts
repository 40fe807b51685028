import { firstFault, nameOf } from './ledger.ts';

const MARK = 'hush-hush';

/** A bundle whose value can be recognised anywhere, and says which place in the vault it is for. */
export function bundleFor(path) {
  return [{ path: '/root/token', value: `${MARK} ${path}` }];
}

/** A secret may be in its requester's vault, in a tunnel, and in the guest of a contract that names it. */
export function checkSecrecy({ world, requester, bidders, ledger }) {
  let leak;
  const scan = (where, text) => {
    if ([MARK, 'PRIVATE KEY', ...ledger.secrets].some((secret) => text.includes(secret)))
      leak ??= `one is in ${where}`;
  };
  world.network.taps.push((text) => scan('a message outside a tunnel', text));
  for (const host of [requester, ...bidders]) {
    host.disk.listeners.push(({ object: { kind, metadata, spec, status, message } }) =>
      scan(`${kind}/${metadata.name}`, JSON.stringify([metadata.annotations, spec, status, message])),
    );
    host.onLog.push((fields, message) => scan(`the log of ${host.name}`, JSON.stringify([fields, message])));
  }
  for (const bidder of bidders) bidder.onSecret.push((value) => scan(`the vault of ${bidder.name}`, value));

  world.always(
    'no secret outside the vault and its guest',
    () =>
      leak ??
      firstFault(ledger.running, (machine) => {
        const own = `${MARK} ${machine.contract.secretsPath}`;
        const isForeign = ({ value }) => value.startsWith(MARK) && value !== own;
        return machine.guest.files?.some(isForeign) && `${nameOf(machine)} has another's`;
      }),
  );
}
