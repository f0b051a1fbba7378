# The cria command, for every supported GPU. docs/install.md says how to use it.

FROM nvidia/cuda:13.0.1-devel-ubuntu24.04 AS build
WORKDIR /cria
# In a layer of their own, which a change to the sources leaves cached.
COPY tools/dev/install_packages.sh tools/dev/packages.txt tools/dev/
RUN (echo make && cat tools/dev/packages.txt) | tools/dev/install_packages.sh /dev/stdin
COPY . .
RUN make package CMAKE_ARGS=-DCRIA_CUDA=ON && mkdir /packages && mv build-package/*.deb /packages

FROM nvidia/cuda:13.0.1-runtime-ubuntu24.04
# Ubuntu's images drop /usr/share/doc, where the licences are.
RUN --mount=from=build,source=/packages,target=/packages \
    apt-get update && \
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      -o 'DPkg::Options::=--path-include=/usr/share/doc/cria*' ca-certificates /packages/*.deb && \
    rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home cria && install --directory --owner cria --group cria /cache

# A number, since Kubernetes's runAsNonRoot cannot check a name.
USER 10001
ENV HF_HOME=/cache
VOLUME /cache
EXPOSE 8000
ENTRYPOINT ["cria"]
CMD ["--help"]
