ARG GO_IMAGE=docker.io/library/golang:1.26

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/txco/txco/cmd.release=$VERSION" -o /out/usr/local/bin/txco .
RUN mkdir -p /out/etc/ssl/certs /out/var/lib \
    && cp /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/ \
    && echo 'txco:x:65532:65532::/var/lib/txco:/sbin/nologin' >/out/etc/passwd \
    && echo 'txco:x:65532:' >/out/etc/group \
    && install -d -m 1777 /out/tmp \
    && install -d -m 0700 -o 65532 -g 65532 /out/var/lib/txco

# Time zones are compiled into the binary.
FROM scratch
COPY --from=build /out/ /
ENV PATH=/usr/local/bin TXCO_DATA_DIR=/var/lib/txco
USER 65532:65532
VOLUME /var/lib/txco
EXPOSE 5050
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["txco", "health"]
ENTRYPOINT ["txco"]
CMD ["serve"]
