export function Logo() {
  return (
    <svg class="logo" viewBox="0 0 24 24" aria-hidden="true">
      <rect width="24" height="24" rx="6" />
      <path d="M6.5 7.5h11M12 7.5v10M16.5 17.5h1" />
    </svg>
  );
}
