# An image that holds the `clinker` binary, and runs it as a user without privileges:
#   docker build --file Containerfile --tag clinker .
#   docker run --rm --volume "$PWD:/job" --user "$(id -u)" clinker exec plan.bin

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked && strip target/release/clinker

FROM debian:bookworm-slim
RUN apt-get update \
  && apt-get install --yes --no-install-recommends ca-certificates \
  && rm -r /var/lib/apt/lists \
  && useradd --uid 10001 --create-home --home-dir /job clinker
COPY --from=build /source/target/release/clinker /usr/local/bin/
USER 10001
WORKDIR /job
ENTRYPOINT ["clinker"]
