# A server of the detector in int8, without torch. To serve your own model, mount its folder at /model.
# docs/deploying.md shows how to run it.

# Setting up the detector needs torch and the network, so it is done here, and only its result is kept.
FROM python:3.11-slim AS build
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PIP_NO_CACHE_DIR=1
COPY . /source
WORKDIR /source
RUN grep == requirements.txt > /source/pins.txt
RUN python -m venv /opt/full \
    && /opt/full/bin/pip install --no-compile --constraint pins.txt --index-url $TORCH_INDEX torch \
    && /opt/full/bin/pip install --no-compile --constraint pins.txt ".[onnx]"
RUN SIXVOTES_CACHE=/cache /opt/full/bin/sixvotes predict --backend onnx-int8 --text "A post" \
    && mv /cache/detector-*-onnx-int8 /model \
    && rm /model/model.safetensors
RUN python -m venv /opt/sixvotes \
    && /opt/sixvotes/bin/pip install --constraint pins.txt --requirement requirements-light.txt \
    && /opt/sixvotes/bin/pip install --no-deps .

FROM python:3.11-slim
COPY --from=build /opt/sixvotes /opt/sixvotes
COPY --from=build /model /model
ENV HF_HUB_OFFLINE=1
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=60s \
    CMD no_proxy=127.0.0.1 python -c "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health')"
# Flags that follow the image's name are added to these.
ENTRYPOINT ["/opt/sixvotes/bin/sixvotes", "serve", "--model", "/model", "--backend", "onnx-int8", "--host", "0.0.0.0"]
