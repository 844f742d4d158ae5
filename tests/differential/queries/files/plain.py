open("/out/once", "a").write("ran\n")
