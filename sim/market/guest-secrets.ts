import { backoff, SECOND } from '../../src/host/clock.ts';
import { GUEST_FILES, guestSubject, issuerUri, readGrant } from '../../src/market/workload-identity.ts';
import { guestToken } from '../swaps/guest-token.ts';

const COMMAND = /tender-guest'? '?secrets'? '?([^' ]+)'? '?([^' ]+)/;

/** A model of `tender-guest secrets`, and of the control plane that passes its call on. False if it is refused. */
export async function fetchSecrets(host, guest) {
  const [, url, audience] = COMMAND.exec(guest.setup.userData) ?? [];
  for (let attempt = 0; url && !guest.ended; attempt++) {
    const reply = await throughDaemon(host.process, (process) => relay(process, guest, url, audience));
    if (reply?.status === 200) {
      guest.files = JSON.parse(reply.body);
      host.note(`guest ${guest.id.slice(0, 8)} has its secrets`);
      return true;
    }
    if (reply?.status < 500) return false;
    await host.world.sleep(backoff(attempt, 200, 10 * SECOND));
  }
}

/** Undefined if the call fails, or the process is dead before it ends. */
function throughDaemon(process, call) {
  if (!process?.isReady) return undefined;
  return new Promise((resolve) => {
    process.onDeath(resolve);
    call(process).then(resolve, () => resolve());
  });
}

async function relay({ party, http, host }, guest, url, audience) {
  const { accept, vm } = JSON.parse(
    guest.setup.files.find(({ path }) => path === GUEST_FILES.accept).content,
  );
  const subject = guestSubject({
    bidder: host.did,
    requester: accept.uri.split('/')[2],
    role: vm.value.role,
  });
  const issuer = issuerUri(host.url);
  const { audiences } = await readGrant(party, accept, { subject, issuer });
  if (!audiences.includes(audience)) return { status: 403 };
  const headers = { authorization: guestToken({ issuer, subject, audience }) };
  return http.request(url, { headers, tunnelFrom: host.did });
}
