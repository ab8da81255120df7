#!/usr/bin/env bash
# Packs programs, and this host's libraries for them, as an image.
# With IMAGE_ARCH set to another architecture, the libraries come from Debian's libc6-arm64-cross or the like.
set -euo pipefail
(($# >= 3)) || { echo "usage: image.sh OUT.tar NAME:TAG ENTRYPOINT [FILE...]" >&2; exit 2; }
out=$1 name=$2
shift 2
host=$(go env GOHOSTARCH)
arch=${IMAGE_ARCH:-$host}

die() { echo "image: $*" >&2; exit 1; }

# The machine is the number in an ELF header.
case $arch in
  amd64) machine=62 cross=/usr/x86_64-linux-gnu/lib ;;
  arm64) machine=183 cross=/usr/aarch64-linux-gnu/lib ;;
  *) die "IMAGE_ARCH is $arch; want amd64 or arm64" ;;
esac

add_host_libraries() {
  # ldd fails on a static program, which needs nothing.
  for library in $(ldd "$1" 2>/dev/null | grep -o '/[^ ]*' || true); do
    install -D -m 755 "$library" "$work/root$library"
  done
}

# ldd cannot read another architecture's program. Its headers name the loader by its path, and libraries by their names.
add_cross_libraries() {
  headers=$(LC_ALL=C readelf --program-headers --dynamic "$1") || die "cannot read $1; install binutils"
  sed -nE 's,.*interpreter: (.*)]$,\1,p; s,.*Shared library: \[(.*)]$,/lib/\1,p' <<<"$headers" | while read -r library; do
    [[ -f $cross/${library##*/} ]] || die "$1 needs $cross/${library##*/}; install libc6-$arch-cross"
    install -D -m 755 "$cross/${library##*/}" "$work/root$library"
  done
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022
install -d -m 1777 "$work/root/tmp"
chmod 755 "$work/root"
for file; do
  install -D -m 755 "$file" "$work/root/usr/local/bin/${file##*/}"
  cmp -s -n 4 "$file" <(printf '\177ELF') || continue
  (($(od -An -tu1 -j18 -N1 "$file") == machine)) || die "$file is not built for $arch"
  if [[ $arch == "$host" ]]; then add_host_libraries "$file"; else add_cross_libraries "$file"; fi
done

"$(dirname "$0")/pack-image.sh" "$out" "$name" "$arch" "$work/root" "/usr/local/bin/${1##*/}"
