/** The known word that was most likely meant, if any is near. */
export function nearest(word: string, known: string[]): string | undefined {
  const typed = plain(word.slice(0, 100));
  const scored = known.map((candidate) => {
    const [short = '', long = ''] = [typed, plain(candidate)].toSorted((a, b) => a.length - b.length);
    const edits = distance(short, long);
    const isNear =
      (edits <= Math.max(1, Math.floor(long.length / 3)) && edits < long.length) ||
      (short.length >= 3 && long.includes(short));
    return { candidate, edits, isNear };
  });
  return scored.filter(({ isNear }) => isNear).toSorted((a, b) => a.edits - b.edits)[0]?.candidate;
}

/** "Did you mean", or else all that there are to choose from. */
export function suggestion(word: string, known: string[], noun: string): string {
  const meant = nearest(word, known);
  return meant ? `Did you mean "${meant}"?` : `The ${noun} are: ${known.join(', ')}.`;
}

/** The next step after a name that was not found, led by the one that was likely meant. */
export function didYouMean(word: string, known: string[], next?: string): string | undefined {
  const meant = nearest(word, known);
  return meant && meant !== word ? [`Did you mean "${meant}"?`, next].join(' ').trim() : next;
}

function plain(word: string): string {
  return word.toLowerCase().replace(/[-_ ]/g, '');
}

/** Insertions, deletions, changes and swaps of neighbours. */
function distance(a: string, b: string): number {
  const rows: number[][] = [];
  const at = (i: number, j: number) => rows[i]?.[j] ?? Infinity;
  for (let i = 0; i <= a.length; i++) {
    const row: number[] = (rows[i] = [i]);
    for (let j = 1; j <= b.length; j++) {
      const changed = at(i - 1, j - 1) + (a[i - 1] === b[j - 1] ? 0 : 1);
      const swapped = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? at(i - 2, j - 2) + 1 : Infinity;
      row[j] = Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, changed, swapped);
    }
  }
  return at(a.length, b.length);
}
