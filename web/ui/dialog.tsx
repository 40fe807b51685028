import type { ComponentChildren } from 'preact';
import { useId, useLayoutEffect, useRef } from 'preact/hooks';
import { useAction } from '../data/action.ts';
import { Button } from './button.tsx';
import { ErrorState } from './states.tsx';

interface DialogProps {
  title: string;
  /** The words on the button that submits. */
  action: string;
  danger?: boolean;
  /** The dialog shows what this throws. It closes when this resolves, unless to `false`. */
  onSubmit: () => Promise<unknown>;
  onClose: () => void;
  children: ComponentChildren;
}

/** A modal form, open for as long as it is rendered. The focus starts in its first field, or else on Cancel. */
export function Dialog({ title, action, danger, onSubmit, onClose, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  const submit = useAction(async () => (await onSubmit()) === false || onClose());
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    // Closing gives the focus back to what opened it, which removing does not.
    return () => element?.close();
  }, []);
  useLayoutEffect(() => {
    if (!submit.busy) dialog.current?.querySelector<HTMLElement>('[aria-invalid="true"]')?.focus();
  }, [submit.busy]);
  return (
    <dialog
      ref={dialog}
      class="dialog"
      aria-labelledby={id}
      onClose={({ currentTarget }) => currentTarget.isConnected && onClose()}
    >
      <form
        onSubmit={(event) => {
          event.preventDefault();
          void submit.run();
        }}
      >
        <div class="stack dialog-body">
          <h2 id={id} class="wrap">
            {title}
          </h2>
          {children}
          {submit.error !== undefined && <ErrorState error={submit.error} />}
        </div>
        <footer class="row">
          <Button onClick={onClose}>Cancel</Button>
          <Button type="submit" variant={danger ? 'danger' : 'primary'} busy={submit.busy}>
            {action}
          </Button>
        </footer>
      </form>
    </dialog>
  );
}
