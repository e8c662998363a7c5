# Hansa's settings. `hansa check` validates them, and a running server reloads them.
url: %q
%sorganisation: home
jurisdiction: home

# Admins decide on partners, search the audit trail, and see every job.
organisations:
  - {name: home, admins: {group: hansa-admins}}

# People sign in with the accounts from `hansa users add`, and at any providers:
# providers:
#   - {name: corp, type: ldap, url: "ldaps://dc.example.org", bind_dn: hansa@example.org, password_file: ldap.secret}

sites:
  - name: home
    cloud: directory
    jurisdiction: home
    stores:
      - url: site://home/data/
    prices: {egress: 0, compute: 0, storage: 0} # dollars per GB

agreements:
  - {site: home, who: {group: analysts}, allow: [read, write, run]}

# These agents run inside the server. For one elsewhere, see `hansa sites enrol`.
agents:
  - site: home
    directories: {data: data}
