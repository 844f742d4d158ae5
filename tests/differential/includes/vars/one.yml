own: one alone
