import type { RefObject } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { Tone } from '../../ui/badge.tsx';

interface EditorProps {
  area: RefObject<HTMLTextAreaElement | null>;
  text: string;
  /** By line, from 1. */
  marks: Map<number, Tone>;
  onInput: (text: string) => void;
  onSubmit: () => void;
}

/** A plain text area, so that undo, selection and screen readers work as usual. Numbers and marks are drawn behind it. */
export function Editor({ area, text, marks, onInput, onSubmit }: EditorProps) {
  const [scrolled, setScrolled] = useState(0);
  const length = text.split('\n').length;
  const numbers = useMemo(() => Array.from({ length }, (_, index) => index + 1).join('\n'), [length]);

  function onKeyDown(event: KeyboardEvent) {
    if (event.key !== 'Enter' || event.isComposing) return;
    if (event.ctrlKey || event.metaKey) return onSubmit();
    const before = text.slice(0, area.current?.selectionStart);
    const indent = /^ *(- )?/.exec(before.slice(before.lastIndexOf('\n') + 1))?.[0].length ?? 0;
    // The one way to insert text that can be undone.
    if (document.execCommand('insertText', false, `\n${' '.repeat(indent)}`)) event.preventDefault();
  }

  return (
    <div class="editor">
      <div class="editor-backdrop" aria-hidden="true" style={{ translate: `0 ${-scrolled}px` }}>
        <pre>{numbers}</pre>
        {[...marks].map(([line, tone]) => (
          <mark key={line} class={`tone-${tone}`} style={{ top: `${line - 1}lh` }}>
            {line}
          </mark>
        ))}
      </div>
      <textarea
        ref={area}
        aria-label="Manifest"
        placeholder="Paste YAML here, or drop a file."
        wrap="off"
        spellcheck={false}
        autocapitalize="off"
        autocomplete="off"
        value={text}
        onInput={({ currentTarget }) => onInput(currentTarget.value)}
        onScroll={({ currentTarget }) => setScrolled(currentTarget.scrollTop)}
        onKeyDown={onKeyDown}
      />
    </div>
  );
}

/** Selects a line, and brings it into view. */
export function selectLine(area: HTMLTextAreaElement, line: number): void {
  const lines = area.value.split('\n');
  const start = lines.slice(0, line - 1).reduce((sum, each) => sum + each.length + 1, 0);
  area.focus();
  area.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
  area.scrollTop = (line - 1) * Number.parseFloat(getComputedStyle(area).lineHeight) - area.clientHeight / 2;
}
