"""What a posterior over persons predicts of a query: who is here, and which item comes next."""
