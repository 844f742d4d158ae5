common: "common to {{ own }}"
