#!/bin/sh
# The checks that run no code of ours but its generators. Run it as `npm run check`.
set -eu
oxlint --deny-warnings
oxfmt --check
tsc
tsc -p web
node scripts/check-imports.mjs

generated() { cat docs/kinds.md docs/commands.md docs/performance.svg $(find src/market/generated -type f | sort) | cksum; }
before=$(generated)
npm run --silent generate
[ "$before" = "$(generated)" ] || { echo "Generated files were stale, and have been written again. Commit them." >&2; exit 1; }
