import type { ComponentChildren } from 'preact';
import { Link } from '../router.tsx';
import { Icon, type IconName } from './icon.tsx';

interface Look {
  variant?: 'primary' | 'secondary' | 'danger' | 'quiet';
  icon?: IconName;
  /** For a button with only an icon, or whose words do not say what it acts on. */
  label?: string;
  children?: ComponentChildren;
}

interface ButtonProps extends Look {
  type?: 'button' | 'submit';
  /** Shows a spinner and ignores clicks, but keeps the focus. */
  busy?: boolean;
  disabled?: boolean;
  onClick?: () => unknown;
}

const classOf = ({ variant = 'secondary', children }: Look) =>
  `button ${variant}${children ? '' : ' square'}`;

export function Button(props: ButtonProps) {
  const { type = 'button', icon, label, busy, disabled, onClick, children } = props;
  return (
    <button
      type={type}
      class={classOf(props)}
      aria-label={label}
      title={children ? undefined : label}
      aria-busy={busy}
      disabled={disabled}
      onClick={(event) => (busy ? event.preventDefault() : onClick?.())}
    >
      {busy ? <span class="spinner" /> : icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

export function LinkButton(props: Look & { href: string }) {
  return (
    <Link href={props.href} class={classOf(props)} aria-label={props.label}>
      {props.icon && <Icon name={props.icon} />}
      {props.children}
    </Link>
  );
}
