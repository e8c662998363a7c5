# The token service on App Engine, with Cloud SQL. Put master.key here, and run `gcloud app deploy`.
runtime: custom
env: flex
automatic_scaling: {min_num_instances: 2}
beta_settings: {cloud_sql_instances: "PROJECT:REGION:INSTANCE"}
env_variables: {PGHOST: "/cloudsql/PROJECT:REGION:INSTANCE", PGUSER: hansa, PGPASSWORD: PASSWORD}
liveness_check: {path: /healthz}
readiness_check: {path: /readyz}
