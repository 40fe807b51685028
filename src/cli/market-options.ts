import { isIPv6 } from 'node:net';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { MAX_LOCAL_BIDDERS, MAX_WARM } from '../kinds/local-api.ts';
import {
  ALLOWED_HOST,
  canCombine,
  IROH_MODES,
  MACHINE_BACKENDS,
  type Profile,
  PROFILES,
  TRUST_POLICIES,
} from '../kinds/names.ts';
import { parsePorts } from '../kinds/quantity.ts';
import * as parse from './parse.ts';

// Each flag has the name of its setting in kinds/settings.ts, which is too slow to load for every command.

/** For a repeatable flag, which also takes commas. */
export function profiles(text: string, earlier: Profile[] = []): Profile[] {
  const named = text.split(',').map((word) => PROFILES.find((profile) => profile === word.trim()));
  const all = [...new Set([...earlier, ...named])];
  if (all.includes(undefined) || !canCombine(all as Profile[]))
    throw new InvalidArgumentError(
      'Give local, or any of requester, bidder and network, with commas. gateway goes with any.',
    );
  return all as Profile[];
}

export function address(text: string): string {
  const bare = text.replace(/^\[(.*)\]$/, '$1');
  if (/^([\w-]+\.)*[\w-]+$|^([\da-f]*:){2,7}[\da-f.]*$/i.test(bare)) return bare;
  throw new InvalidArgumentError('Give a host name or an IP address, with no scheme or port.');
}

function allowedHosts(text: string, earlier: string[] = []): string[] {
  if (text === 'none') return [];
  const host = isIPv6(text) ? new URL(`http://[${text.replace(/%.*/, '')}]`).host : text.toLowerCase();
  if (ALLOWED_HOST.test(host)) return [...earlier, host];
  throw new InvalidArgumentError('Give a host, host:port or *.domain with no scheme, or "none".');
}

function url(text: string): string {
  if (/^https?:\/\/./.test(text) && URL.canParse(text)) return text;
  throw new InvalidArgumentError('Give an http(s) URL, or "none".');
}

function portRange(text: string): string {
  if (parsePorts(text)) return text;
  throw new InvalidArgumentError('Give a range of ports, such as 7500-7599.');
}

function orNone<T>(parser: (text: string) => T): (text: string) => T | 'none' {
  return (text) => (text === 'none' ? text : parser(text));
}

const count = (least: number) => parse.whole(least, 100_000);
const choice = (flags: string, text: string, words: readonly string[]) =>
  new Option(flags, text).choices(words);

export function withPlaceOptions(command: Command): Command {
  return command
    .optionsGroup('In an outside market:')
    .option('--address <host>', 'the name or IP address at which peers reach this host', address)
    .option('--ingress <url>', "an ingress to be reached through (default: the market's)", orNone(url))
    .option(
      '--allow-host <host>',
      'the private hosts that peers may name, or "none"; repeatable',
      allowedHosts,
    )
    .addOption(
      choice('--delivery <mode>', 'how records reach peers (default: both)', ['xrpc', 'streams', 'both']),
    )
    .option('--jetstream <url>', 'a Jetstream to follow in place of the firehose', orNone(url))
    .addOption(choice('--iroh <mode>', 'trade with other implementations (default: none)', IROH_MODES))
    .option('--ingress-ports <from-to>', "the ports that a network's ingress gives its members", portRange)
    .option('--move', 'let a network change the addresses that its members know');
}

export function withSaleOptions(command: Command): Command {
  return command
    .optionsGroup('What is sold (each lasts until it is changed):')
    .option('--cpus <count>', 'CPUs for sale', count(1))
    .option('--mem <size>', 'memory for sale', parse.size)
    .option('--disk <size>', 'disk for sale', parse.size)
    .option('--max-guests <count>', 'the most guests that a bidder runs at once', count(0))
    .option(
      '--max-lifetime <time>',
      'the longest that a guest is sold for, or "none"',
      orNone(parse.duration),
    )
    .option('--per-renter <count>', 'the most guests for one renter, or "none"', orNone(count(0)))
    .option('--per-renter-cpus <count>', 'the most CPUs for one renter, or "none"', orNone(count(1)))
    .option('--per-renter-mem <size>', 'the most memory for one renter, or "none"', orNone(parse.size))
    .addOption(choice('--policy <policy>', 'whom to sell to (default: tangled-vouch)', TRUST_POLICIES))
    .addOption(
      choice('--backend <backend>', 'what machines are made of (default: auto)', [
        'auto',
        ...MACHINE_BACKENDS,
      ]),
    )
    .addOption(
      choice('--shared-kernel <who>', "who may run guests and sandboxes on this host's kernel", [
        'operator',
        'trusted',
      ]),
    )
    .option('--warm <count>', 'how many VMs to keep ready (default: 0)', parse.whole(0, MAX_WARM))
    .option(
      '--allow <range>',
      'the private IPv4 ranges that new guests may reach, or "none"; repeatable',
      parse.ranges,
    )
    .option(
      '--bidders <count>',
      'bidders in the local market (default: 1)',
      parse.whole(0, MAX_LOCAL_BIDDERS),
    );
}
