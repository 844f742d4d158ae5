#!/bin/sh
useradd --create-home old
groupadd stale
printf '# mine\nssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB old\n' | tee /out/only >/out/keys
