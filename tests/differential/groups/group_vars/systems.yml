level: systems
