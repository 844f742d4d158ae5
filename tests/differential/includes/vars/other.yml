own: any other
