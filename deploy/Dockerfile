# Two targets:
#   fog   (the default) a node with its backbone baked in, and no torch
#   full  everything: the server, or a node that uses CUDA or exports its own backbone
FROM python:3.13.12-slim-trixie AS base
RUN useradd --uid 10001 --create-home fogsieve \
    && install -d -o fogsieve -g fogsieve /data /invite
# The official image has no bytecode, and a read-only container would compile at every start.
RUN python -c 'import compileall, re, sysconfig; compileall.compile_dir( \
sysconfig.get_path("stdlib"), quiet=1, rx=re.compile("site-packages|idlelib|test|tkinter|turtle"))'
ENV PATH=/opt/venv/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    FOGSIEVE_DATA=/data \
    FOGSIEVE_LISTEN_ALL=true
HEALTHCHECK --interval=5s --timeout=10s --start-period=2m \
    CMD ["python", "-IS", "/opt/venv/healthcheck.py"]
ENTRYPOINT ["fogsieve"]

FROM base AS tools
RUN pip install --no-cache-dir --root-user-action ignore uv==0.14.0 && uv venv /opt/venv
ENV VIRTUAL_ENV=/opt/venv UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
WORKDIR /src

# Each later stage takes only its own list, and is rebuilt only when that list changes.
FROM tools AS lists
COPY constraints.txt pyproject.toml ./
RUN uv pip compile --quiet --no-deps --no-strip-extras -c constraints.txt pyproject.toml -o all.txt \
    && grep -E '^(torch|torchvision|numpy|pillow)==' constraints.txt > torch.txt

FROM tools AS node-libraries
COPY constraints.txt deploy/trim.py deploy/node/pyproject.toml ./
RUN uv pip install -c constraints.txt -r pyproject.toml --extra tiff && python trim.py

FROM tools AS torch
ARG TORCH_BACKEND=cpu
COPY deploy/install .
COPY --from=lists /src/torch.txt .
RUN sh install -r torch.txt

FROM torch AS all-libraries
COPY constraints.txt .
COPY --from=lists /src/all.txt .
RUN uv pip install -c constraints.txt -r all.txt

# What `fogsieve prepare` does, from its own few files, so that other edits export nothing again.
FROM all-libraries AS export
COPY fogsieve/errors.py fogsieve/feature_space.py fogsieve/
COPY fog_service/features/backbones fog_service/features/backbones
ARG BACKBONE=default
RUN PYTHONPATH=/src python -c 'import os, pathlib; from fog_service.features.backbones import export; \
from fogsieve.feature_space import fleet_backbone as backbone; \
[export(backbone(os.environ["BACKBONE"], None, profile), pathlib.Path("/cache")) for profile in ("lean", "paper")]'

FROM tools AS package
COPY . .
RUN uv pip install --no-deps --prefix /full . \
    && uv pip install --no-deps --prefix /node ./deploy/node \
    && for prefix in /full /node; do install -m 644 deploy/healthcheck.py $prefix; done

FROM all-libraries AS full
ENV FOGSIEVE_CACHE=/data/cache HF_HOME=/data/cache/huggingface TORCH_HOME=/data/cache/torch
USER 10001
COPY --from=package /full /opt/venv
CMD ["server"]

FROM base AS fog
ENV FOGSIEVE_CACHE=/cache
USER 10001
COPY --from=node-libraries /opt/venv /opt/venv
COPY --from=export --chown=10001:10001 /cache /cache
COPY --from=package /node /opt/venv
CMD ["fog"]
