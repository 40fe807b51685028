import { statusOf } from './errors.ts';

/** A response of one JSON value a line. `produce` is aborted when the client goes; its error becomes the last line. */
export function linesResponse(produce: (signal: AbortSignal) => AsyncIterable<unknown>): Response {
  const gone = new AbortController();
  const values = produce(gone.signal);
  const lines = (async function* () {
    // Without a first chunk the client would not get the headers until something happens.
    yield '\n';
    try {
      for await (const value of values) yield `${JSON.stringify(value)}\n`;
    } catch (error) {
      yield `${JSON.stringify({ type: 'ERROR', object: statusOf(error) })}\n`;
    }
  })();
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const { done, value } = await lines.next();
      if (gone.signal.aborted) return;
      if (done) controller.close();
      else controller.enqueue(Buffer.from(value));
    },
    cancel() {
      gone.abort();
      void lines.return();
    },
  });
  return new Response(body, {
    headers: { 'content-type': 'application/json', 'transfer-encoding': 'chunked' },
  });
}
