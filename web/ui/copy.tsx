import { useEffect, useRef, useState } from 'preact/hooks';
import { Button } from './button.tsx';

/** A command, or any other text that is meant to be pasted elsewhere. */
export function Command({ text, label = 'Copy the command' }: { text: string; label?: string }) {
  const code = useRef<HTMLElement>(null);
  const [copied, setCopied] = useState(false);
  useEffect(() => {
    if (!copied) return;
    const timer = setTimeout(() => setCopied(false), 1500);
    return () => clearTimeout(timer);
  }, [copied]);

  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      setCopied(true);
    } catch {
      // A page on plain HTTP has no clipboard.
      if (code.current) getSelection()?.selectAllChildren(code.current);
    }
  }
  return (
    <div class="command">
      <code ref={code}>{text}</code>
      <Button variant="quiet" icon={copied ? 'check' : 'copy'} label={label} onClick={copy} />
      <output class="visually-hidden">{copied && 'Copied'}</output>
    </div>
  );
}
