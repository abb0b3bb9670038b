# Airflow on Postgres, and a warehouse that holds the demo portal. docs/deployment.md says how to use it.
#
#   docker compose up --build --wait   the UI is at http://127.0.0.1:8080, and the API at port 8000
#   docker compose run tests           the DAG's integrity tests

x-covisit: &covisit
  image: covisit:0.1.0
  pull_policy: never # `secrets` builds it, and no registry has it
  init: true
  volumes:
    - .:/opt/covisit:ro
    # At one path everywhere, because the metastore records where each table's files are.
    - state:/var/lib/covisit
    - secrets:/run/covisit

x-airflow: &airflow
  <<: *covisit
  environment:
    COVISIT_HOME: /var/lib/covisit
    COVISIT_CONFIG: /opt/covisit/plugins/covisit/demo/portal.yaml
    AIRFLOW_CONN_COVISIT_HIVE: >-
      hiveserver2://covisit@warehouse:10000?auth_mechanism=CUSTOM&password_file=/var/lib/covisit/warehouse/password
    AIRFLOW_CONN_COVISIT_SPARK: >-
      spark-connect://covisit@warehouse:15002?use_ssl=false&password_file=/var/lib/covisit/warehouse/password
    AIRFLOW_HOME: /var/lib/covisit/airflow
    AIRFLOW__CORE__DAGS_FOLDER: /opt/covisit/dags
    AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
    AIRFLOW__CORE__EXECUTOR: LocalExecutor
    AIRFLOW__CORE__PARALLELISM: "4"
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin # a name and a role; Airflow makes up the password
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /run/covisit/login.json
    AIRFLOW__API_AUTH__JWT_SECRET_CMD: cat /run/covisit/jwt
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN_CMD: >-
      sh -c 'printf %s postgresql+psycopg2://airflow:$$(cat /run/covisit/postgres)@postgres:5432/airflow'

x-probe: &probe
  interval: 10s
  timeout: 30s
  start_period: 5m

services:
  # The only one that builds the image: several builds of one tag race. So every other service waits for it.
  secrets:
    <<: *covisit
    build: .
    command:
      - sh
      - -ec
      - |
        umask 077
        for name in postgres jwt api; do
          test -s /run/covisit/$$name || python -c 'import secrets; print(secrets.token_hex(32))' > /run/covisit/$$name
        done

  postgres:
    image: postgres:15.18-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_DB: airflow
      POSTGRES_PASSWORD_FILE: /run/covisit/postgres
    volumes:
      - postgres:/var/lib/postgresql/data
      - secrets:/run/covisit:ro
    healthcheck:
      <<: *probe
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, airflow]
    depends_on:
      secrets: {condition: service_completed_successfully}

  # It makes up its password, and keeps it in the home. It has no TLS, so its ports are not published.
  warehouse:
    <<: *covisit
    restart: unless-stopped
    command: covisit warehouse --host 0.0.0.0 --hive-port 10000 --spark-port 15002 --demo
    environment:
      COVISIT_HOME: /var/lib/covisit
    healthcheck:
      <<: *probe
      test: [CMD, test, -e, /var/lib/covisit/run/warehouse.ready]
    depends_on:
      secrets: {condition: service_completed_successfully}

  migrate:
    <<: *airflow
    command: airflow db migrate
    depends_on:
      postgres: {condition: service_healthy}

  api-server:
    <<: *airflow
    restart: unless-stopped
    command: airflow api-server --host 0.0.0.0 --port 8080
    ports:
      - 127.0.0.1:8080:8080
    healthcheck:
      <<: *probe
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/api/v2/monitor/health"]
    depends_on:
      migrate: {condition: service_completed_successfully}

  dag-processor:
    <<: *airflow
    restart: unless-stopped
    command: airflow dag-processor
    healthcheck:
      <<: *probe
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]
    depends_on:
      migrate: {condition: service_completed_successfully}

  scheduler:
    <<: *airflow
    restart: unless-stopped
    command: airflow scheduler --skip-serve-logs
    healthcheck:
      <<: *probe
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]
    depends_on:
      api-server: {condition: service_healthy}
      warehouse: {condition: service_healthy}

  # Callers send the token that `docker compose exec api cat /run/covisit/api` prints.
  api:
    <<: *airflow
    restart: unless-stopped
    command: sh -c 'COVISIT_API_TOKEN=$$(cat /run/covisit/api) exec covisit api --host 0.0.0.0 --port 8000'
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      <<: *probe
      # Any answer will do: /healthz gives 503 until the first lists are published.
      test: [CMD, curl, --silent, "http://127.0.0.1:8000/healthz"]
    depends_on:
      secrets: {condition: service_completed_successfully}

  tests:
    <<: *covisit
    profiles: [tests]
    command: pytest -p no:cacheprovider tests/dags/test_integrity.py
    depends_on:
      secrets: {condition: service_completed_successfully}

volumes:
  postgres:
  secrets:
  state:
