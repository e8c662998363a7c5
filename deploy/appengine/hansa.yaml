url: https://sso.example.org
listen: ":8080"
behind_proxy: true
serve: tokens
master_key: master.key
database: {sts: "postgres:///sts"}
log: {json: true}
jurisdiction: home
