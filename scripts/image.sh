#!/usr/bin/env bash
# Packs programs, and this host's libraries for them, as an image that `docker load`,
# `ctr images import` and `kind load image-archive` take. Equal files give an equal archive.
set -euo pipefail
(($# >= 3)) || { echo "usage: image.sh OUT.tar NAME:TAG ENTRYPOINT [FILE...]" >&2; exit 2; }
out=$1 name=$2
shift 2

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022
install -d -m 1777 "$work/root/tmp"
chmod 755 "$work/root"
for file; do
  install -D -m 755 "$file" "$work/root/usr/local/bin/${file##*/}"
  # ldd fails on a static program, which needs nothing.
  for library in $(ldd "$file" 2>/dev/null | grep -o '/[^ ]*' || true); do
    install -D -m 755 "$library" "$work/root$library"
  done
done

pack() { tar --sort=name --owner=0 --group=0 --numeric-owner --mtime=@0 "$@"; }
pack -C "$work/root" -cf "$work/layer.tar" .
cat >"$work/config.json" <<JSON
{
  "os": "linux",
  "architecture": "$(go env GOHOSTARCH)",
  "config": {"Env": ["PATH=/usr/local/bin"], "Entrypoint": ["/usr/local/bin/${1##*/}"]},
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$work/layer.tar" | cut -d' ' -f1)"]}
}
JSON
echo "[{\"Config\": \"config.json\", \"Layers\": [\"layer.tar\"], \"RepoTags\": [\"$name\"]}]" >"$work/manifest.json"
pack -C "$work" -cf "$out" manifest.json config.json layer.tar
