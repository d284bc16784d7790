FROM python:3.13-slim AS build
WORKDIR /source
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python -m venv --without-pip /opt/tillwatch
# The pinned dependencies first, so that a change to the source reuses their layer.
COPY requirements/run.txt requirements/run.txt
RUN python -m pip --python /opt/tillwatch/bin/python install --no-deps --requirement requirements/run.txt
COPY . .
RUN python -m pip --python /opt/tillwatch/bin/python install --no-deps .

FROM python:3.13-slim
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin tillwatch
COPY --from=build /opt/tillwatch /opt/tillwatch
# Commands sign the audit trail with USER, also where a platform runs the image under an id of its own.
ENV PATH=/opt/tillwatch/bin:$PATH USER=tillwatch
# By number, so that Kubernetes can see that it is not root.
USER 10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["tillwatch"]
CMD ["serve", "--host", "0.0.0.0"]
