export const IROH_SCHEME = 'iroh://';

/** The shortest holds a key and no address. */
const TICKET = /^endpoint[a-z2-7]{55,2040}$/;

/** The ticket in an address, where the scheme is optional. Only its form is checked, which needs no iroh. */
export function ticketIn(address: string): string | undefined {
  const ticket = address.startsWith(IROH_SCHEME) ? address.slice(IROH_SCHEME.length) : address;
  return TICKET.test(ticket) ? ticket : undefined;
}
