# The same image as `make image`, for those who build with Docker.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package paddock \
 && install -D --target-directory /image/usr/local/bin target/*/release/paddock target/*/release/paddock-agent \
 && install -D --mode 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/paddock"]
