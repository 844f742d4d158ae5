blue_shade: dark
