#!/usr/bin/env bash
# Builds the image `stream-nb`: build.sh [docker|buildah]. By default, with Docker if an engine answers.
set -euo pipefail
cd "$(dirname "$0")/.."
arguments=(--file docker/Dockerfile --tag stream-nb .)

builder=${1:-$(docker info >/dev/null 2>&1 && echo docker || echo buildah)}
if [[ $builder == docker ]]; then
    exec docker build "${arguments[@]}"
fi
if ((EUID)) || ! hash buildah debootstrap 2>/dev/null; then
    echo "There is no Docker engine. Start one, or run this as root on Debian," \
        "after: apt-get install buildah debootstrap" >&2
    exit 1
fi

# These need no daemon, no overlay file system and no image registry.
export BUILDAH_ISOLATION=chroot STORAGE_DRIVER=vfs
base=localhost/stream-nb-base
if ! buildah inspect --type image $base >/dev/null 2>&1; then
    root=$(mktemp --directory)
    trap 'rm -rf --one-file-system "$root"' EXIT
    chmod 755 "$root"
    debootstrap --variant=minbase --include=ca-certificates,python3-venv,python-is-python3 \
        bookworm "$root"
    rm "$root"/var/cache/apt/archives/*.deb
    container=$(buildah from scratch)
    buildah add --quiet "$container" "$root" /
    buildah commit --quiet --rm "$container" $base
fi

# pip trusts what this machine trusts, during the build only. The OCI format has no health check.
certificates=/etc/ssl/certs/ca-certificates.crt
buildah build --pull-never --build-arg BASE=$base --format docker \
    --ignorefile docker/Dockerfile.dockerignore --volume $certificates:$certificates:ro \
    "${arguments[@]}"
