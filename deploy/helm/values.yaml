image: hansa # your copy of what deploy/Containerfile builds
replicas: 2
# A Secret of yours, with master.key, PGHOST, PGUSER and PGPASSWORD.
secret: hansa
# The namespaces whose pods may connect. The nodes believe their X-Forwarded-For.
ingressNamespace: ingress-nginx
metricsNamespace: monitoring
resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 1Gi}
# hansa.yaml. Changes to all but the node's own settings reach running pods.
settings:
  url: https://sso.example.org
  listen: ":8400"
  behind_proxy: true
  metrics: ":9400"
  master_key: /secret/master.key
  database: {sts: "postgres:///sts", broker: "postgres:///broker"}
  log: {json: true}
  jurisdiction: home
