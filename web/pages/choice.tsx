interface ChoiceProps<Option> {
  label: string;
  options: readonly Option[];
  value: Option;
  onChange: (value: Option) => void;
}

/** One of a few views, side by side. */
export function Choice<Option extends { label: string }>({
  label,
  options,
  value,
  onChange,
}: ChoiceProps<Option>) {
  return (
    <fieldset class="choice" aria-label={label}>
      {options.map((option) => (
        <button
          key={option.label}
          type="button"
          aria-pressed={option === value}
          onClick={() => onChange(option)}
        >
          {option.label}
        </button>
      ))}
    </fieldset>
  );
}
