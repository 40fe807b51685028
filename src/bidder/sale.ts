import type { StrongRef } from '../atproto/records.ts';
import type { Bid } from '../kinds/bid.ts';
import { ComputeVM } from '../kinds/compute-vm.ts';
import { usesStreams } from '../kinds/delivery.ts';
import { flavor as knownFlavor } from '../kinds/fields.ts';
import { ownedBy } from '../kinds/kind.ts';
import { writtenSize } from '../kinds/quantity.ts';
import { MAX_SANDBOX_SECONDS } from '../kinds/sandbox.ts';
import { NSID } from '../market/nsid.ts';
import { read } from '../market/read.ts';
import { linkTo, refOf } from '../market/refs.ts';
import { readRfp } from '../market/rfp.ts';
import type { Receipt } from '../market/shapes.ts';
import { GUEST_EVENTS_ROUTE, GUEST_FILES } from '../market/workload-identity.ts';
import { unlessExists } from '../store/store.ts';
import { requestedSize } from './capacity.ts';
import { type BidderOptions, metadataFor } from './context.ts';
import { VM_FINALIZER } from './vm-controller.ts';

/** Puts what the guest needs in the vault, then asks for the guest. A repeat changes nothing. */
export async function orderMachine(
  options: BidderOptions,
  bid: Bid,
  receipt: Receipt,
  manager: string,
): Promise<void> {
  const { party, secrets, backends, object, issuer, runtime } = options;
  const { name } = bid.metadata;
  // A requester that cannot be told of a refusal takes its accept back and then looks for a receipt. As we
  // publish the receipt and then look for the accept, at least one of us sees what the other did.
  if (usesStreams(object.spec)) await read(party, NSID.accept, receipt.value.accept);
  const { vm } = await readRfp(party, bid.spec.rfp);
  // A reservation that names no backend was made when there was only one.
  const { backend = 'namespace', flavor = knownFlavor.optional().parse(vm.value.flavor) } = bid.status;
  const kind = backends.find((each) => each.name === backend)?.machines.kind.kind ?? backend;
  const { net = false, timeoutSeconds = Infinity } = vm.value;
  const limits =
    backend === 'deno'
      ? { sandbox: { net, timeoutSeconds: Math.min(timeoutSeconds, MAX_SANDBOX_SECONDS) } }
      : { allow: object.spec.network?.allow };
  const { rfp, bid: offer, accept, submitEvent } = receipt.value;

  const acceptFile = {
    $type: NSID.accept,
    accept: linkTo(accept),
    rfp: linkTo(rfp),
    bid: linkTo(offer),
    bid_config: await configOf(options, offer),
    vm,
    guest_onnetwork_url: issuer + GUEST_EVENTS_ROUTE,
  };
  const files = [
    { path: GUEST_FILES.accept, content: JSON.stringify(acceptFile), mode: 0o600 },
    { path: GUEST_FILES.url, content: `${issuer}\n`, mode: 0o600 },
  ];
  const vault = { path: guestSecretsPath(name), key: 'userData' };
  await Promise.all([
    secrets.put(vault, vm.value.user_data ?? ''),
    secrets.put({ ...vault, key: 'files' }, JSON.stringify(files)),
  ]);

  const draft = {
    metadata: { ...metadataFor(object, name), ownerReferences: [ownedBy(bid)], finalizers: [VM_FINALIZER] },
    spec: {
      backendRef: { kind, name },
      vm: { ...writtenSize(requestedSize(vm.value)), role: vm.value.role, flavor },
      owner: { handle: object.metadata.name, did: party.did },
      requester: { did: bid.spec.requesterDid },
      userData: { vault },
      ...limits,
      contract: { accept: refOf(accept), receipt: refOf(receipt), submitEventUrl: submitEvent },
    },
  };
  await runtime.store.create(ComputeVM, draft, { manager }).catch(unlessExists);
}

export function guestSecretsPath(name: string): string {
  return `guests/${name}/user-data`;
}

async function configOf({ party }: BidderOptions, offer: StrongRef) {
  const { config } = (await read(party, NSID.bid, offer)).value;
  return config && read(party, NSID.wifConfig, config);
}
