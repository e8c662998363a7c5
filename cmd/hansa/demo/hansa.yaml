# The demo's settings. The server reloads them, so try changing a price.
url: %q
organisation: league
jurisdiction: eu

organisations:
  - {name: league, admins: {group: analysts}} # so that the demo's one person sees all of the portal

sites:
  - name: lubeck
    cloud: directory
    region: eu-central
    jurisdiction: eu
    stores:
      - {url: "site://lubeck/data/", export: {raw: [norway, uk]}}
    prices: {egress: 0.09, compute: 0.004, storage: 0.02} # dollars per GB, made up for the demo
  - name: bergen
    cloud: directory
    region: no-west
    jurisdiction: norway
    stores:
      - {url: "site://bergen/data/", export: {raw: [eu, uk]}}
      - {url: "site://bergen/results/"}
    prices: {egress: 0.05, compute: 0.002, storage: 0.02}
  - name: london
    cloud: directory
    region: uk-south
    jurisdiction: uk
    stores:
      - {url: "site://london/data/", export: {raw: [eu, norway]}}
    prices: {egress: 0.12, compute: 0.005, storage: 0.02}

agreements:
  - {site: lubeck, who: {group: analysts}, allow: [read, run, credentials]}
  - {site: bergen, who: {group: analysts}, allow: [read, write, run, credentials]}
  - {site: london, who: {group: analysts}, allow: [read, run, credentials]}

agents:
  - {site: lubeck, directories: {data: lubeck}}
  - {site: bergen, directories: {data: bergen, results: results}}
  - {site: london, directories: {data: london}}
