base_default: base
