"""`label`: the persons of any accounts, with all that accounts share held as a fit has it."""
