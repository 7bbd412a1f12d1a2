FROM python:3.11-slim

# Kernels are cached for one kind of processor, by default the builder's own. Naming a family lets the image run
# anywhere in it without compiling: x86-64-v3 is any with AVX2. On Arm, build with --build-arg CPU=generic.
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES="" NUMBA_CACHE_DIR=/opt/corate/kernels
ENV PATH=/opt/corate/bin:$PATH

ARG EXTRAS=serve,postgres,excel
COPY pyproject.toml README.md /opt/corate/source/
COPY src /opt/corate/source/src
RUN python -m venv /opt/corate
RUN pip install --no-cache-dir "/opt/corate/source[$EXTRAS]"
RUN corate compile

# The store, its key and the models go beside the source or under the home folder, so one volume keeps them all.
RUN useradd --uid 10001 --home-dir /data corate && install -d -o corate -g corate /data
ENV HOME=/data
USER 10001
WORKDIR /data
VOLUME /data

EXPOSE 8000
ENTRYPOINT ["corate"]
CMD ["serve", "demo-shop", "--host", "0.0.0.0"]
