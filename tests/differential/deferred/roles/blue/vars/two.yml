shade: dark
