shade: light
