"""Files and frames as named columns, before any meaning is given to them."""
