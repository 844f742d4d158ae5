level: all
