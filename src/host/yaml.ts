import { type Document, LineCounter, parseDocument } from 'yaml';

type Options = Parameters<typeof parseDocument>[1];

export class YamlFault extends Error {
  readonly line: number;

  constructor(problem: string, { line, col }: { line: number; col: number }) {
    super(`${problem} at line ${line}, column ${col}`);
    this.line = line;
  }
}

/** One YAML document from anyone, and its first fault. */
export function readYaml(text: string, options?: Options): { document: Document; fault?: YamlFault } {
  const lineCounter = new LineCounter();
  // The library's own messages quote the line, which takes quadratic time if each character of it is a fault.
  const document = parseDocument(text, { ...options, lineCounter, prettyErrors: false, logLevel: 'error' });
  const [error] = document.errors;
  return { document, fault: error && new YamlFault(error.message, lineCounter.linePos(error.pos[0])) };
}

export function yamlValue(text: string, options?: Options): unknown {
  const { document, fault } = readYaml(text, options);
  if (fault) throw fault;
  return document.toJS();
}
