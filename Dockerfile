# One image for both programs, toolbox-operator and toolbox-mcp. The base needs Python 3.11 to 3.14.
ARG BASE=python:3.14-slim-trixie

FROM ${BASE} AS wheel
ARG PIP_CERT
COPY requirements/build.txt /requirements.txt
RUN python3 -m venv /builder && /builder/bin/pip install --no-cache-dir --requirement /requirements.txt
WORKDIR /source
COPY . .
# Only the installed files are handed on, with commands that name the final image's Python.
RUN /builder/bin/hatchling build --target wheel \
    && /builder/bin/python -m installer --prefix /opt/toolbox --destdir /installed \
       --compile-bytecode 0 dist/*.whl \
    && sed -i '1c #!/opt/toolbox/bin/python' /installed/opt/toolbox/bin/*

FROM ${BASE}
ARG PIP_CERT
# Slim bases ship no bytecode, and a pod with a read-only root would compile it again at every start.
RUN python3 -m compileall -q -x site-packages "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
# "delegated" adds Google's Toolbox binary, which serves the source types that have no native driver.
# "duckdb" adds DuckDB.
ARG VARIANT=standard
COPY requirements/${VARIANT}.txt /opt/toolbox/requirements.txt
RUN python3 -m venv /opt/toolbox \
    && /opt/toolbox/bin/pip install --no-cache-dir --no-deps --requirement /opt/toolbox/requirements.txt \
    && /opt/toolbox/bin/pip uninstall --yes pip setuptools
COPY --from=wheel /installed /

# Libraries ask for a user name and a home, and the user id, which a cluster may choose, has neither.
ENV PATH=/opt/toolbox/bin:${PATH} PYTHONUNBUFFERED=1 USER=toolbox HOME=/nonexistent
USER 65532:65532
CMD ["toolbox-operator", "--help"]
