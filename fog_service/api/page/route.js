// Which view the address names: #/history?camera=gate is the view "history", with one parameter.

export function route() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)/s);
  return { view, params: Object.fromEntries(new URLSearchParams(query)) };
}

// Parameters that are empty are left out.
export const queryOf = (params) => `${new URLSearchParams(Object.entries(params).filter(([, value]) => value))}`;

export const linkTo = (view, params = {}) => `#/${view}${queryOf(params) && "?"}${queryOf(params)}`;

export function go(view, params = {}) {
  location.hash = linkTo(view, params);
}

// Asks the page to fetch what it shows again, now.
export const refresh = () => dispatchEvent(new Event("refresh"));
