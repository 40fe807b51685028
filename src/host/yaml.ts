import { type Document, LineCounter, parseDocument } from 'yaml';

/** One YAML document from anyone, and its first fault. */
export function readYaml(
  text: string,
  options?: Parameters<typeof parseDocument>[1],
): { document: Document; fault?: { message: string; line: number; col: number } } {
  const lineCounter = new LineCounter();
  // The library's own messages quote the line, which takes quadratic time if each character of it is a fault.
  const document = parseDocument(text, { ...options, lineCounter, prettyErrors: false, logLevel: 'error' });
  const [error] = document.errors;
  return { document, fault: error && { message: error.message, ...lineCounter.linePos(error.pos[0]) } };
}
