level: os-Debian
