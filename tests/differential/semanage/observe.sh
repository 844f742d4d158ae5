#!/bin/sh
semanage port -E
semanage fcontext -E
