level: lab
