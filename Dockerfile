# For machines that cannot link static Linux programs for the nodes, such as a Mac. The xtask turns to
# this file by itself there, and `docker build .` gives the operator's image anywhere.

# It cross-compiles, because the compiler is many times slower in an emulator.
FROM --platform=$BUILDPLATFORM rust:1.95.0-bookworm AS build
# Or rust-toolchain.toml would have clippy and rustfmt downloaded after every change.
ENV RUSTUP_TOOLCHAIN=$RUST_VERSION
ENV CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=x86_64-linux-gnu-gcc \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc

ARG TARGETARCH
RUN case "$TARGETARCH" in \
        amd64) echo x86_64-unknown-linux-gnu ;; \
        arm64) echo aarch64-unknown-linux-gnu ;; \
        *) echo "the operator is built for amd64 and arm64, and not for $TARGETARCH" >&2; exit 1 ;; \
    esac >/rust-target \
    && if [ "$TARGETARCH" != "$(dpkg --print-architecture)" ]; then \
        apt-get update \
        && apt-get install --yes --no-install-recommends "crossbuild-essential-$TARGETARCH" \
        && rustup target add "$(cat /rust-target)"; \
    fi

WORKDIR /source
COPY . .
ARG PROFILE=release
ARG SELECTION="--package valkey-operator --package valkey-operator-agent --package valkey-operator-backup"
ARG PROGRAMS="valkey-operator valkey-agent valkey-backup"
# Naming the target keeps the flag away from procedural macros, which cannot be static.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    RUSTFLAGS="-C target-feature=+crt-static" \
        cargo build --locked --profile "$PROFILE" --target "$(cat /rust-target)" $SELECTION \
    && if [ "$PROFILE" = dev ]; then folder=debug; else folder=$PROFILE; fi \
    && cd "target/$(cat /rust-target)/$folder" \
    && install -D -t /programs $PROGRAMS

FROM scratch
COPY --from=build /programs/ /
USER 65532:65532
ENTRYPOINT ["/valkey-operator"]
