# For hosts that cannot link static Linux programs, such as macOS. `cargo xtask image` turns to this
# file by itself there, and `docker build .` gives the operator's image anywhere.

FROM rust:1.95-bookworm AS source
WORKDIR /source
COPY . .
# The builds name their target to keep this away from procedural macros, which cannot be static.
ENV RUSTFLAGS="-C target-feature=+crt-static"

FROM source AS build
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    target="$(uname -m)-unknown-linux-gnu" \
    && cargo build --locked --release --target "$target" -p valkey-operator -p valkey-operator-agent -p valkey-operator-backup \
    && cd "target/$target/release" \
    && install -D -t /programs valkey-operator valkey-agent valkey-backup

FROM source AS build-e2e
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    target="$(uname -m)-unknown-linux-gnu" \
    && cargo build --locked --release --target "$target" -p valkey-operator -p valkey-operator-agent -p valkey-operator-backup \
        -p valkey-operator-e2e-tools \
    && cd "target/$target/release" \
    && install -D -t /programs valkey-operator valkey-agent valkey-backup writer faulty-operator trace-receiver

FROM scratch AS e2e-programs
COPY --from=build-e2e /programs/ /

FROM scratch AS operator
COPY --from=build /programs/ /
USER 65532:65532
ENTRYPOINT ["/valkey-operator"]
