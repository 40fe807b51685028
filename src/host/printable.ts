/** Much of what is shown comes from peers, who must not be able to steer a terminal or forge a line. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, ' ');
}

/** A peer's words, cut short and made safe to print. Undefined for what is not text. */
export function peerText(text: string, most?: number): string;
export function peerText(text: unknown): string | undefined;
export function peerText(text: unknown, most = 500): string | undefined {
  return typeof text === 'string' ? printable(text.slice(0, most)) : undefined;
}
