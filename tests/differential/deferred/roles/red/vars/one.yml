red_shade: light
