import type { ComponentChildren } from 'preact';
import { useId } from 'preact/hooks';

interface FieldProps {
  label: string;
  value: string;
  onInput: (value: string) => void;
  hint?: ComponentChildren;
  error?: string;
  placeholder?: string;
  required?: boolean;
  type?: 'text' | 'password';
  inputMode?: 'numeric';
  autocomplete?: string;
  /** Makes it a text area for code, this many lines high. */
  rows?: number;
  /** Makes it a choice: the label of each value. */
  options?: Record<string, string>;
}

export function Field(props: FieldProps) {
  const { label, value, onInput, hint, error, placeholder, required, rows, options, inputMode } = props;
  const id = useId();
  const note = error ?? hint;
  const control = {
    id,
    value,
    required,
    class: 'input',
    'aria-invalid': error !== undefined,
    'aria-describedby': note ? `${id}-note` : undefined,
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) => onInput(currentTarget.value),
  };
  const text = {
    ...control,
    placeholder,
    spellcheck: false,
    autocapitalize: 'off' as const,
    autocomplete: props.autocomplete ?? 'off',
  };
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {options ? (
        <select {...control}>
          {Object.entries(options).map(([option, words]) => (
            <option key={option} value={option}>
              {words}
            </option>
          ))}
        </select>
      ) : rows ? (
        <textarea {...text} rows={rows} />
      ) : props.type === 'password' ? (
        <input {...text} type="password" />
      ) : (
        <input {...text} type="text" inputMode={inputMode} />
      )}
      {note && (
        <p id={`${id}-note`} class={error ? 'small field-error' : 'small muted'}>
          {note}
        </p>
      )}
    </div>
  );
}
