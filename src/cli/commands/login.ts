import { InvalidArgumentError } from 'commander';
import type { Api } from '../../client/api.ts';
import type { Profile } from '../../kinds/names.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import type { LoginOptions } from '../login/options.ts';
import { address, profiles } from '../market-options.ts';
import * as parse from '../parse.ts';

export const login = command('login', 'Sign in with an atproto account, and trade as it on the open market', {
  'In a browser': 'tender login alice.example.com --ingress https://ingress.example.com',
  'On a server that sells': 'tender login alice.example.com --app-password --profile bidder < password.txt',
  'On a network of your own':
    'tender login alice.team.test --plc https://plc.team.test --pds https://pds.team.test --relay https://relay.team.test',
})
  .argument('<handle|did>')
  .option('--app-password', 'use an app password, from a hidden prompt or stdin, and not OAuth')
  .option('--no-browser', 'only print the address at which to sign in')
  .option(
    '--profile <profiles>',
    'requester, bidder or both (default: as before, or requester)',
    memberProfiles,
  )
  .offer(offers.profiles(['requester', 'bidder']))
  .option('--address <host>', 'the name or IP address at which peers reach this host, if they can', address)
  .option('--plc <url>', 'the directory of DIDs (default: https://plc.directory)', server)
  .option('--pds <url>', "a PDS to ask for the handle, in place of DNS and the handle's own server", server)
  .option(
    '--relay <url>',
    "where to find bidders; repeatable (default: Bluesky's relay, unless --plc is given)",
    parse.repeated(server),
  )
  .option(
    '--jetstream <url>',
    "a Jetstream to follow (default: Bluesky's, unless --plc or --relay is given)",
    server,
  )
  .option('--ingress <url>', 'the ingress through which peers reach this host', server)
  .option(
    '--allow-host <host>',
    'a host with a private address that peers may name; repeatable',
    parse.repeated(host),
  )
  .option('--ca <file>', 'authorities to trust for those servers and hosts, as PEM')
  .action(
    action(async (api: Api, who: string, options: LoginOptions) =>
      (await import('../login/login.ts')).logIn(api, who, options),
    ),
  );

function memberProfiles(text: string): Profile[] {
  if (/^(requester|bidder)(,(requester|bidder))?$/.test(text)) return profiles(text);
  throw new InvalidArgumentError('Give requester, bidder, or both with a comma.');
}

function server(text: string): string {
  const url =
    /^(http|ws)s?:\/\/[^/?#@]+\/?$/.test(text) && URL.canParse(text) && new URL(text.replace(/^ws/, 'http'));
  if (url) return url.origin;
  throw new InvalidArgumentError('Give an http(s) URL with no path, such as https://pds.example.com.');
}

function host(text: string): string {
  if (/^[^/?#@]+$/.test(text) && URL.canParse(`any://${text}`)) return text.toLowerCase();
  throw new InvalidArgumentError('Give a name or an address, with or without a port, such as 192.168.1.5.');
}
