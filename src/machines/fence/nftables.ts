import { CLOSED, type FenceRules, GUEST_NETWORK } from './rules.ts';

/** The interface that slirp4netns makes. */
export const UPLINK = 'eth0';

/** The words after `nft` that add a range to those refused. The range goes between the two. */
export const DENY_LATER = ['add rule inet fence later ip daddr', 'goto refuse'] as const;

/** The fence of a network namespace. It judges whatever leaves by the uplink, whether made there or forwarded. */
export function nftRules({ allow, deny }: FenceRules, forwards: boolean): string {
  const to = (ranges: string[], verdict: string) =>
    ranges.length > 0 ? `ip daddr { ${ranges.join(', ')} } ${verdict}` : '';
  const hook = (name: string) =>
    `chain ${name} { type filter hook ${name} priority 0; oifname "${UPLINK}" goto judge; }`;
  const masquerade = `chain postrouting { type nat hook postrouting priority 100; oifname "${UPLINK}" masquerade; }`;
  return `table inet fence {
  chain refuse {
    meta l4proto tcp reject with tcp reset
    reject
  }
  chain later { }
  chain judge {
    meta nfproto != ipv4 drop
    ip hdrlength != 5 drop
    ip daddr ${GUEST_NETWORK.dns} meta l4proto { tcp, udp } th dport 53 accept
    meta l4proto != tcp goto refuse
    ${to(CLOSED, 'goto refuse')}
    ${to(allow, 'accept')}
    ${to(deny, 'goto refuse')}
    tcp flags & syn == syn jump later
  }
  ${hook('output')}
  ${hook('forward')}
  ${forwards ? masquerade : ''}
}
`;
}
