import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { dialog } from "../../state/store";
import { IconButton } from "../Icon";

export function closeDialog() {
  dialog.value = undefined;
}

interface Props {
  title: string;
  onSubmit?: () => void;
  children: ComponentChildren;
}

export function Modal({ title, onSubmit, children }: Props) {
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const modal = element.current;
    modal?.showModal();
    const first = modal?.querySelector<HTMLElement>("form :is(input, textarea, button):enabled");
    first?.focus();
    if (first instanceof HTMLInputElement) first.select();
    // Closing it, and not only removing it, gives the focus back.
    return () => modal?.close();
  }, []);
  const submit = (event: Event) => {
    event.preventDefault();
    onSubmit?.();
  };
  return (
    <dialog
      ref={element}
      aria-labelledby="dialog-title"
      onCancel={closeDialog}
      onPointerDown={({ target }) => target === element.current && closeDialog()}
    >
      <div class="heading">
        <h2 id="dialog-title">{title}</h2>
        <IconButton name="close" label="Close" onClick={closeDialog} />
      </div>
      <form spellcheck={false} autocomplete="off" onSubmit={submit}>
        {children}
      </form>
    </dialog>
  );
}
