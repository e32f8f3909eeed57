#!/usr/bin/env bash
# Usage: download.sh OWNER/MODEL FILE... Fetches the files into the folder MODEL, once. Exits with 77 if it cannot.
set -euo pipefail
for file in "${@:2}"; do
  [[ ! -f ${1#*/}/$file ]] || continue
  curl --silent --show-error --fail --location --max-time 300 --create-dirs --output "${1#*/}/part" \
    "https://huggingface.co/$1/resolve/main/$file" || exit 77
  mv "${1#*/}/part" "${1#*/}/$file"
done
