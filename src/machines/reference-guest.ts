// What user data that was written for other implementations expects of its guest. It all runs over the guest channel.
import { NSID } from '../market/nsid.ts';
import { GUEST_EVENTS_ROUTE, GUEST_FILES, IDENTITY_ROUTES } from '../market/workload-identity.ts';
import { CONTROL_SOCKET } from './plan.ts';

/** Such user data lists it as the first resolver, and the fence lets no other be reached. */
export const REFERENCE_RESOLVER = '172.30.0.1';

/** It keeps trying while the bidder's daemon is away. A refusal is final, and its reason goes to stderr. */
const CALL = `call() {
  for attempt in $(seq 90); do
    reply=$(curl -s -m 30 -w '%{http_code}' --unix-socket ${CONTROL_SOCKET} "$@") || reply=000
    case $reply in
      *200) printf %s "\${reply%???}"; return ;;
      *4??) echo "$0: \${reply%???}" >&2; return 1 ;;
    esac
    sleep 1
  done
  echo "$0: the bidder does not answer" >&2; return 1
}`;

const LOGIN = `#!/bin/sh
set -eu
[ "$(id -u)" = 0 ] || { echo "$0: run it as root" >&2; exit 1; }
${CALL}
token() {
  reply=$(call -G "$@" http://bidder${IDENTITY_ROUTES.token})
  printf %s "$reply" | jq -r .data.token
}
if [ $# = 2 ] && [ "$1" = token ]; then token --data-urlencode "audience=$2"; exit; fi
[ $# = 0 ] || { echo "usage: $0 [token AUDIENCE]" >&2; exit 2; }
umask 077
mkdir -p "$(dirname ${GUEST_FILES.token})"
token >${GUEST_FILES.token}.$$
mv ${GUEST_FILES.token}.$$ ${GUEST_FILES.token}
`;

const SEND = `#!/bin/sh
set -eu
[ "$(id -u)" = 0 ] || { echo "$0: run it as root" >&2; exit 1; }
${CALL}
case $# in
  2) tag=$1 address=$2 ;;
  0)
    for second in $(seq 90); do [ -s ${GUEST_FILES.address} ] && break; sleep 1; done
    tag= address=$(tr -d '[:space:]' <${GUEST_FILES.address}) ;;
  *) echo "usage: $0 [TAG ADDRESS]" >&2; exit 2 ;;
esac
event=$(jq -c --arg tag "$tag" --arg address "$address" '{
  acceptUri: .accept.uri, acceptCid: .accept.cid,
  record: { "$type": "${NSID.onNetwork}", $tag, $address } }' ${GUEST_FILES.accept})
call -H 'content-type: application/json' -d "$event" http://bidder${GUEST_EVENTS_ROUTE} >/dev/null
`;

const script = (path: string, content: string) => ({ path, content, mode: 0o755 });
const unit = (name: string, content: string) => ({
  path: `/etc/systemd/system/${name}`,
  content,
  mode: 0o644,
});
const oneShot = (description: string, command: string) => `[Unit]
Description=${description}

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=${command}

[Install]
WantedBy=multi-user.target
`;

export const REFERENCE_FILES = [
  script(GUEST_FILES.login, LOGIN),
  script(GUEST_FILES.send, SEND),
  unit('guest-login.service', oneShot('Log in to the bidder', GUEST_FILES.login)),
  unit('guest-onnetwork.service', oneShot("Report this guest's address", GUEST_FILES.send)),
  // Most guests never write the file, and so never run the service.
  unit('guest-onnetwork.path', `[Path]\nPathExists=${GUEST_FILES.address}\n`),
];

export const START_REFERENCE_UNITS = 'systemctl start --no-block guest-login.service guest-onnetwork.path';
