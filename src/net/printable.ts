/** A peer's words end up on a terminal. Undefined for what is not text. */
export function printable(text: unknown): string | undefined {
  return typeof text === 'string' ? text.slice(0, 1000).replace(/\p{Cc}/gu, ' ') : undefined;
}
