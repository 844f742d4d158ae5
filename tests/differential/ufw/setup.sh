#!/bin/sh
ufw allow 8080/tcp
ufw allow 9090/tcp
