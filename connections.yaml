# Airflow's connections, for `podsteps run` and for kind alike. Each is a URL, or a mapping of `url` and
# Airflow's own fields. ${NAME} comes from .env, and ${NAME:-default} may be left unset. A connection with
# an unset variable is omitted, and only the tasks that use it fail.
# podsteps sets PODSTEPS_WAREHOUSE_URL, and the URLs of the local demo services: DEMO_API_URL and DEMO_MAIL_URL.
postgres: ${PODSTEPS_WAREHOUSE_URL}

smtp_default:
  url: ${SMTP_URL:-${DEMO_MAIL_URL}}
  extra:
    from_email: ${MAIL_FROM:-airflow@example.invalid}
    to_email: ${MAIL_TO:-data-team@example.invalid}

demo_api: ${DEMO_API_URL}

# For the real API, put COCKTAIL_API_URL=https://www.thecocktaildb.com/api/json/v1/1/ in .env.
cocktail_api: ${COCKTAIL_API_URL:-${DEMO_API_URL}/api/json/v1/1/}

# The demo shop is a schema of the warehouse's own database.
demo_shop: ${PODSTEPS_WAREHOUSE_URL}

# The demo API also serves an S3 bucket. For AWS itself, omit `url` and `endpoint_url`.
demo_vendor:
  url: ${DEMO_API_URL}
  conn_type: aws
  login: made-up-key-id
  password: made-up-secret-key
  extra:
    endpoint_url: ${DEMO_API_URL}
    region_name: us-east-1

demo_helpdesk:
  url: ${DEMO_API_URL}/helpdesk/
  login: made-up-client
  password: made-up-secret
  extra:
    token_url: oauth/token
