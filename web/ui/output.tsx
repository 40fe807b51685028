/** Text as a program wrote it. It takes the focus, so that the keyboard can scroll it. */
export function Output({ text }: { text: string }) {
  return (
    // oxlint-disable-next-line jsx-a11y/no-noninteractive-tabindex
    <pre class="output" tabIndex={0}>
      {text}
    </pre>
  );
}
