# One node on PostgreSQL, with a certificate by ACME. Set HANSA_HOST and PGPASSWORD, then:
#
#   docker compose run --rm hansa init
#   docker compose run --rm hansa users add NAME --group hansa-admins
#   docker compose up -d
services:
  hansa:
    build: {context: .., dockerfile: deploy/Containerfile}
    ports: ["443:8443"]
    environment: {PGHOST: postgres, PGUSER: hansa, PGPASSWORD: "${PGPASSWORD:?}"}
    configs: [{source: settings, target: /hansa/hansa.yaml}]
    volumes: ["state:/hansa/state"]
    depends_on: {postgres: {condition: service_healthy}}
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    restart: unless-stopped
  postgres:
    image: postgres:17
    environment: {POSTGRES_USER: hansa, POSTGRES_PASSWORD: "${PGPASSWORD:?}", POSTGRES_DB: sts}
    configs: [{source: databases, target: /docker-entrypoint-initdb.d/broker.sql}]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1], interval: 2s, retries: 30}
    restart: unless-stopped
configs:
  databases: {content: CREATE DATABASE broker;}
  settings:
    content: |
      url: https://${HANSA_HOST:?}
      listen: ":8443"
      tls: {acme: "https://acme-v02.api.letsencrypt.org/directory"}
      database: {sts: "postgres:///sts", broker: "postgres:///broker"}
      jurisdiction: home
      organisations: [{name: home, admins: {group: hansa-admins}}]
volumes:
  state:
  postgres:
