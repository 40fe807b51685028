import { render } from 'preact';
import { takeKey } from './data/api.ts';
import { App } from './shell/app.tsx';
import { applyTheme } from './shell/theme.tsx';

takeKey();
// A new link that is opened in this tab changes only the fragment.
addEventListener('hashchange', () => takeKey() && location.reload());
applyTheme();
render(<App />, document.body.appendChild(document.createElement('div')));
