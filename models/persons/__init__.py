"""What the models of persons share."""
