# Each stage has the user, paths and entry point of the official image that it is named after.
FROM fogsieve-stand-in AS python

FROM python AS programs
RUN mkdir /etc/postgresql-common \
    && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.conf \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        -o Dpkg::Options::=--force-confold -o Dpkg::Options::=--force-unsafe-io \
        busybox haproxy postgresql-17 prometheus \
    && ln -s /usr/bin/busybox /usr/local/bin/wget \
    && install -d -o nobody /prometheus

FROM programs AS prometheus
USER nobody
WORKDIR /prometheus
ENTRYPOINT ["/bin/prometheus"]

FROM programs AS haproxy
USER haproxy
STOPSIGNAL SIGUSR1
CMD ["haproxy", "-W", "-db", "-f", "/usr/local/etc/haproxy/haproxy.cfg"]

FROM programs AS postgres
ENV PATH=/usr/lib/postgresql/17/bin:$PATH PGDATA=/var/lib/postgresql/data
RUN install -d -o postgres -m 700 $PGDATA
COPY postgres /usr/local/bin/start-postgres
USER postgres
STOPSIGNAL SIGINT
CMD ["start-postgres"]

# Debian has no Grafana. This only answers the health check, so that the Compose file can come up.
FROM programs AS grafana
RUN mkdir -p /srv/api && touch /srv/api/health
USER 472
STOPSIGNAL SIGKILL
CMD ["busybox", "httpd", "-f", "-p", "3000", "-h", "/srv"]
