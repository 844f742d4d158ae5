kernel: linux
