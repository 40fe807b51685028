type Write = (fields: Record<string, unknown>, message: string) => void;

/** The part of pino that Tender uses. Keep a message constant, and put what varies in fields. */
export interface Log {
  debug: Write;
  info: Write;
  warn: Write;
  error: Write;
  child(fields: Record<string, unknown>): Log;
}
