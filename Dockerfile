FROM python:3.11-slim AS build
RUN python -m venv /opt/bursar
WORKDIR /source
COPY requirements/image.txt requirements/
RUN /opt/bursar/bin/pip install --no-cache-dir -r requirements/image.txt
COPY pyproject.toml README.md LICENSE ./
COPY crds crds
COPY manifests manifests
COPY operator operator
RUN /opt/bursar/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim
# kopf looks up the name of the user it runs as.
RUN useradd --uid 65532 --no-create-home bursar
COPY --from=build /opt/bursar /opt/bursar
ENV PATH=/opt/bursar/bin:$PATH PYTHONUNBUFFERED=1
USER 65532
ENTRYPOINT ["bursar"]
CMD ["run"]
