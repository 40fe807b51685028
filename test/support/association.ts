import { importKey } from '../../src/atproto/keys.ts';
import { signOperation } from '../../src/atproto/plc/operation.ts';
import { recordCid } from '../../src/atproto/records.ts';
import { timestamp } from '../../src/host/clock.ts';
import { AGENT_OF } from '../../src/market/association.ts';
import { NSID } from '../../src/market/nsid.ts';

/** Has the DID's document name `principal`, by a PLC operation under the key that the PDS holds. */
export async function claimPrincipal({ http, plcUrl, vault }, did, principal) {
  const last = JSON.parse((await http.request(`${plcUrl}/${did}/log/last`)).body);
  const { sig: _, ...unsigned } = last;
  const operation = await signOperation(
    { ...unsigned, alsoKnownAs: [...last.alsoKnownAs, AGENT_OF + principal], prev: recordCid(last) },
    await importKey(vault.get('rotation-key')),
  );
  const headers = { 'content-type': 'application/json' };
  const reply = await http.request(`${plcUrl}/${did}`, {
    method: 'POST',
    headers,
    body: JSON.stringify(operation),
  });
  if (reply.status !== 200) throw new Error(`the PLC refused: ${reply.body}`);
}

/** Makes the party `principal` an operator of the DID `agent`. */
export async function associate(network, agent, principal, grant = {}) {
  const createdAt = timestamp(network.clock.now());
  await Promise.all([
    claimPrincipal(network, agent, principal.did),
    principal.account.put(NSID.endorsement, agent, { $type: NSID.endorsement, agent }),
    principal.account.put(NSID.association, agent, { $type: NSID.association, agent, createdAt, ...grant }),
  ]);
}
