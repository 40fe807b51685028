// What the guest of another implementation must be told to do, as lines of `runcmd`. Tender's guests skip them.
import { shellWords } from '../host/shell.ts';
import { GUEST_FILES, UNLESS_TENDER } from '../market/workload-identity.ts';

/** The sums are of the archives in its makers' release. docs/interop.md says where they are from. */
const DUMBPIPE = {
  version: 'v0.40.1',
  x86_64: '66aee1e249890ee63678dfc8f18ce3671e691673c83bbd72bf9a54c4d32da85c',
  aarch64: '1529c49598ac15d9413bf7f29a09c04cf2f5dc3af1b9080a1b50855a77846c47',
};

// Neither script may name systemd's control command: a Tender bidder takes that word as a need for its full image.

/** Its arguments are the URL and the audience. The token and the secrets are never in a command's arguments. */
const FETCH_SECRETS = String.raw`set -euo pipefail
for try in $(seq 60); do
  files=$(${GUEST_FILES.login} token "$2" | sed 's/^/Authorization: Bearer /' | curl -fsS -m 30 -H @- "$1") && break
  [ "$try" != 60 ]; sleep 2
done
printf %s "$files" | jq -c '.[]' | while read -r file; do
  field() { printf %s "$file" | jq -j "$1"; }
  path=$(field .path); mkdir -p "$(dirname "$path")"; draft=$(mktemp -p "$(dirname "$path")")
  field .value | if [ "$(field .encoding)" = base64 ]; then base64 -di; else cat; fi >"$draft"
  chmod "$(field '.mode // "0600"')" "$draft"; mv -T "$draft" "$path"
done`;

/** Its arguments are root's keys. They go first, since cloud-init may have listed them with a command that refuses. */
const REPORT_ADDRESS = String.raw`set -euo pipefail; umask 077
mkdir -p /root/.ssh /var/lib/tender-dumbpipe; cd /var/lib/tender-dumbpipe
touch /root/.ssh/authorized_keys; printf '%s\n' "$@" | cat - /root/.ssh/authorized_keys >keys; mv keys /root/.ssh/authorized_keys
if ! program=$(command -v dumbpipe); then
  case $(uname -m) in x86_64) sum=${DUMBPIPE.x86_64} ;; *) sum=${DUMBPIPE.aarch64} ;; esac
  curl -fsSL --retry 5 -o archive https://github.com/n0-computer/dumbpipe/releases/download/${DUMBPIPE.version}/dumbpipe-${DUMBPIPE.version}-linux-$(uname -m).tar.gz
  echo "$sum  archive" | sha256sum -c; tar -xzf archive; program=$PWD/dumbpipe
fi
echo "IROH_SECRET=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')" >env; : >log
systemd-run --unit tender-dumbpipe -p Restart=always -p "EnvironmentFile=$PWD/env" -p "StandardError=append:$PWD/log" "$program" listen-tcp --host 127.0.0.1:22
for try in $(seq 120); do ticket=$(grep -Eom1 'endpoint[a-z2-7]{55,}' log) && break; [ "$try" != 120 ]; sleep 0.5; done
echo "iroh://$ticket" >${GUEST_FILES.address}
${GUEST_FILES.send}`;

/** It goes first. If it fails, no other command runs and no address is reported. */
export function foreignFetch(url: string, audience: string): string {
  return `${UNLESS_TENDER}${bash(FETCH_SECRETS, url, audience)} || exit 1`;
}

/** It goes last, so that a guest is ready only once its user data has run. */
export function foreignReport(sshKeys: string[]): string {
  return UNLESS_TENDER + bash(REPORT_ADDRESS, ...sshKeys);
}

function bash(script: string, ...args: string[]): string {
  return shellWords('bash', '-c', script, 'tender', ...args);
}
