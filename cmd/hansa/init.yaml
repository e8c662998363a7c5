# Hansa's settings. `hansa check` validates them, and a running server reloads them.
url: {{printf "%q" .URL}}
{{if .TLS}}tls: {cert: cert.pem, key: key.pem}
{{end}}{{if .TokensOnly}}serve: tokens
{{end}}organisation: "{{.Organisation}}"
jurisdiction: "{{.Jurisdiction}}"

# Admins decide on partners, search the audit trail, and see every job.
organisations:
  - {name: "{{.Organisation}}", admins: {group: hansa-admins}}

# People sign in with the accounts from `hansa users add`, and at any providers:
# providers:
#   - {name: corp, type: ldap, url: "ldaps://dc.example.org", bind_dn: hansa@example.org, password_file: ldap.secret}
{{- if not .TokensOnly}}

sites:
  - name: home
    cloud: directory
    jurisdiction: "{{.Jurisdiction}}"
    stores:
      - url: site://home/data/
    prices: {egress: 0, compute: 0, storage: 0} # dollars per GB

# With `credentials` as well, people can use `hansa ls`, `cat` and `cp` from their own machines.
agreements:
  - {site: home, who: {group: analysts}, allow: [read, write, run]}

# These agents run inside the server. For one elsewhere, see `hansa sites enrol`.
agents:
  - site: home
    directories: {data: data}
{{- end}}
