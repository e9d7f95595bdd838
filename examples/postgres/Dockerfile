# PostgreSQL with the sample data built in. Its password is public, so it is only for trying things.
ARG BASE=debian:bookworm-slim
FROM ${BASE}
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends postgresql \
    && rm -r /var/lib/apt/lists/* \
    && ln --symbolic /usr/lib/postgresql/*/bin/* /usr/local/bin/ \
    && install --directory --owner nobody --mode 700 /data

USER 65534
ENV PGDATA=/data PGHOST=/tmp
COPY hotels.sql /
RUN initdb --no-sync --username postgres --encoding UTF8 --locale C --auth-local trust --auth-host reject \
    && echo "host hotels agent all scram-sha-256" >>/data/pg_hba.conf \
    && echo "unix_socket_directories = '/tmp'" >>/data/postgresql.conf \
    && pg_ctl start --options "-c listen_addresses=" \
    && psql --username postgres --set ON_ERROR_STOP=1 --file /hotels.sql \
    && pg_ctl stop
STOPSIGNAL SIGINT
CMD ["postgres", "-c", "listen_addresses=*"]
